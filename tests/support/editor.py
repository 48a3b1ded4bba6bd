"""An editor, played by the SDK's own client."""

import asyncio

from acp import schema


def text(words):
    return schema.TextContentBlock(text=words)


class Editor:
    """`presses` are the ids of the options to pick, in order. With none left, a request waits."""

    def __init__(self):
        self.updates, self.asked, self.presses, self.forms = [], [], [], []
        self.filled = None

    def on_connect(self, conn):
        self.jace = conn

    async def session_update(self, session_id, update, **_):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        if not self.presses:
            await asyncio.Event().wait()
        press = self.presses.pop(0)
        outcome = schema.AllowedOutcome(option_id=press) if press else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.forms.append(mode.requested_schema)
        return schema.AcceptElicitationResponse(content=self.filled)

    async def open(self, folder, *servers):
        self.session = (await self.jace.new_session(cwd=str(folder), mcp_servers=list(servers))).session_id
        return self.session

    async def say(self, *blocks, session=None):
        prompt = [text(block) if isinstance(block, str) else block for block in blocks]
        return (await self.jace.prompt(session_id=session or self.session, prompt=prompt)).stop_reason

    def got(self, *kinds, session=None):
        return [one for name, one in self.updates if one.session_update in kinds and session in (None, name)]

    def said(self, kind="agent_message_chunk", session=None):
        return "".join(one.content.text for one in self.got(kind, session=session) if one.content.type == "text")

    def calls(self):
        """Each tool call's fields as they stand after all its updates."""
        calls = {one.tool_call_id: {} for one in self.got("tool_call")}
        for one in self.got("tool_call", "tool_call_update"):
            calls[one.tool_call_id] |= one.model_dump(exclude_none=True)
        return list(calls.values())
