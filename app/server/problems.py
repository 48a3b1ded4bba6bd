"""Every refusal as a status and `{"error": "what happened, and what to do"}`."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jace.agent_core.errors import HostLost, JaceError, NoModel, SessionClosed, SessionError
from jace.agent_core.events.data import encode
from jace.agent_core.text.language import tr


class Json(Response):
    """A JSON response that takes events and other plain data, and text that is not valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return encode(content)


def problem(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return Json({"error": text}, status, headers)


async def explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            return problem(404, "There is no such route. /openapi.json lists them.")
        case HTTPException(status_code=405):
            return problem(405, f"This route takes no {request.method}. /openapi.json lists the routes.", error.headers)
        case HTTPException(status_code=400, __cause__=ValueError() | RecursionError()):
            return problem(400, "The body is not valid JSON: it is not UTF-8, or a number or a nesting is too large.")
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return problem(400, " ".join(map(_fault, error.errors()[:8])))
        case SessionError() | NoModel() | HostLost() | SessionClosed():
            return problem(409, error.local)
        case JaceError():
            return problem(400, error.local)
    return problem(
        500, tr("Jace hit a fault of its own ({kind}). The debug log has the details.", kind=type(error).__name__)
    )


EXPLAINED = (HTTPException, RequestValidationError, JaceError, Exception)


def _fault(fault: Mapping[str, Any]) -> str:
    """One validation error in words, without the value, which may be a key."""
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON: {fault['ctx']['error']}."
    if name := ".".join(map(str, fault["loc"][1:])):
        return f"{name}: {fault['msg']}."
    return "The body must be a JSON object."
