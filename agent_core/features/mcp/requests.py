"""Answers what a server asks of Jace: the project's folders, a form, or a reply from the model."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import mcp_types as types
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Spent
from jace.agent_core.events.forms import Field
from jace.agent_core.events.messages import Message, Request
from jace.agent_core.events.questions import Answer, Confirm, Form, Question
from jace.agent_core.features.mcp.oauth import open_browser
from jace.agent_core.features.mcp.results import read_content
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import tr

T = TypeVar("T")
_USER_REJECTED = -1


class Requests:
    def __init__(self, server: Server) -> None:
        self._server, self._runner = server, server.runner
        self._open = TaskSet()

    def withdraw(self) -> None:
        """Drop the requests of a cancelled call, so that nobody need answer a question or pay for a reply."""
        self._open.cancel()

    async def roots(self, context: object) -> types.ListRootsResult:
        roots = [{"uri": folder.as_uri(), "name": folder.name} for folder in self._runner.policy.folders]
        return types.ListRootsResult.model_validate({"roots": roots})

    async def elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        name = self._server.name
        if isinstance(params, types.ElicitRequestURLParams):
            if not params.url.lower().startswith(("http://", "https://")):
                return types.ElicitResult(action="decline")
            text = f"{params.message}\n\n{params.url}"
            answer = await self._ask(
                Confirm(
                    topic="page",
                    title=tr("The MCP server {name} opens a page. Go on?", name=name),
                    text=text,
                    personal=True,
                )
            )
            if answer.choice == "yes":
                open_browser(params.url)
                return types.ElicitResult(action="accept")
        else:
            schema = params.requested_schema
            required = schema.get("required") or ()
            fields = tuple(_field(key, one, key in required) for key, one in schema.get("properties", {}).items())
            answer = await self._ask(
                Form(title=tr("The MCP server {name} asks", name=name), text=params.message, fields=fields)
            )
            if answer.choice == "yes":
                values = {field.name: (answer.data or {}).get(field.name, field.default) for field in fields}
                return types.ElicitResult(action="accept", content={k: v for k, v in values.items() if v is not None})
        return types.ElicitResult(action="decline" if answer.by == "user" else "cancel")

    async def sample(
        self, context: object, params: types.CreateMessageRequestParams
    ) -> types.CreateMessageResult | types.ErrorData:
        """Get a reply for the server. The model sees only what the server sends, never the conversation."""
        name, runner = self._server.name, self._runner
        messages = []
        for message in params.messages:
            blocks = message.content if isinstance(message.content, list) else [message.content]
            content = await read_content(blocks, name, runner.context())
            messages.append(Message(role=message.role, text=content.text, images=content.images))
        cap = min(params.max_tokens, runner.model.endpoint.max_output or params.max_tokens)
        request = Request(system=params.system_prompt or "", messages=tuple(messages), output_cap=max(cap, 1))
        lines = [f"system: {request.system}"] if request.system else []
        lines += [f"{m.role}: {m.text}" for m in messages]
        title = tr("Let the MCP server {name} use the model, at your cost?", name=name)
        if (await self._ask(Confirm(topic="sampling", title=title, text="\n".join(lines)))).choice != "yes":
            return types.ErrorData(code=_USER_REJECTED, message="The user did not approve the sampling request.")
        try:
            reply = await self._unless_withdrawn(runner.model.complete(request, self._bill))
        except JaceError as error:
            self._server.tell(
                tr("The request of the MCP server {name} to the model failed. {error}", name=name, error=error),
                warning=True,
            )
            reply = None
        if reply is None:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="The model gave no reply.")
        return types.CreateMessageResult(
            role="assistant",
            content=types.TextContent(text=reply.text),
            model=reply.model or runner.model.endpoint.model,
            stop_reason="maxTokens" if reply.finish == "length" else "endTurn",
        )

    def _bill(self, event: Event) -> Event:
        """Publish only the cost of the reply, which streams to nobody."""
        if not isinstance(event, Spent):
            return event
        return self._runner.bus.publish(replace(event, purpose="sampling", agent_id=f"mcp:{self._server.name}"))

    async def _ask(self, question: Question) -> Answer:
        answer = await self._unless_withdrawn(self._runner.asker.ask(question, self._runner.bus.publish))
        return answer or Answer(choice="no", by="nobody")

    async def _unless_withdrawn(self, work: Coroutine[Any, Any, T]) -> T | None:
        task = self._open.start(work)
        try:
            with self._server.timeouts.paused():
                await asyncio.wait([task])
            return None if task.cancelled() else task.result()
        finally:
            task.cancel()


def _field(name: str, schema: dict[str, Any], required: bool) -> Field:
    kind = schema.get("type")
    listing = schema.get("items") or schema
    values = [str(value) for value in listing.get("enum", ())]
    options = dict(zip(values, values, strict=True)) | dict(zip(values, listing.get("enumNames", ()), strict=False))
    for option in (*listing.get("oneOf", ()), *listing.get("anyOf", ())):
        if "const" in option:
            options[str(option["const"])] = str(option.get("title", option["const"]))
    return Field(
        name=name,
        label=str(schema.get("title") or name),
        kind=kind if kind in ("number", "integer", "boolean", "array") else "string",
        description=str(schema.get("description") or ""),
        required=required,
        default=schema.get("default"),
        options=options,
        least=next((schema[key] for key in ("minimum", "minLength", "minItems") if key in schema), None),
        most=next((schema[key] for key in ("maximum", "maxLength", "maxItems") if key in schema), None),
        format=str(schema.get("format") or ""),
    )
