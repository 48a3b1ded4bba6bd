"""The playground's files and its Markdown, and the health check."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from jace.app.server.markdown import html
from jace.app.server.problems import Json

_FILES = {path.name: path for path in (Path(__file__).parent.parent / "static").iterdir()}
# Not from the system's table: Windows may call a script plain text, which a browser refuses to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter()


@router.head("/health", include_in_schema=False)
@router.head("/actuator/health", include_in_schema=False)
@router.get("/health", openapi_extra={"security": []})
@router.get("/actuator/health", openapi_extra={"security": []})
async def health() -> dict[str, str]:
    return {"status": "UP"}


@router.head("/", include_in_schema=False)
@router.get("/", include_in_schema=False)
async def index() -> FileResponse:
    return await static("index.html")


@router.get("/static/{name}", include_in_schema=False)
async def static(name: str) -> FileResponse:
    if not (path := _FILES.get(name)):
        raise HTTPException(404)
    return FileResponse(path, media_type=_TYPES.get(path.suffix))


@router.post("/page/markdown", include_in_schema=False)
def render(texts: list[str]) -> Json:
    return Json([html(text) for text in texts])
