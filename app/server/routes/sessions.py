"""`/api/sessions` and `/api/transcripts`: what is stored."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query

from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN
from jace.agent_core.storage.listing import list_sessions
from jace.app.host.registry import live_sessions
from jace.app.server.problems import Json
from jace.app.server.records import Record
from jace.app.server.shapes import Message, Session, Teammate
from jace.app.server.threads import AllThreads

router = APIRouter(prefix="/api", tags=["sessions"])


async def _record(id: str, threads: AllThreads) -> Record:
    """The stored session in the path. A thread without a turn has no folder yet, and reads as empty."""
    if thread := await threads.find(id):
        return Record(Path((await thread.session.state()).blobs).parent)
    return Record((await threads.stored(id)).usable())


ThisRecord = Annotated[Record, Depends(_record)]


@router.get("/sessions")
async def sessions(threads: AllThreads, q: Annotated[str, Query(description="Words to find.")] = "") -> list[Session]:
    """Lists this project's sessions, newest first."""
    listed, _ = await asyncio.to_thread(list_sessions, threads.store, q)
    doing: dict[str, str] = {state.session_id: state.activity for state in (await threads.states()).values()}
    with suppress(JaceError):
        live = await asyncio.to_thread(live_sessions, threads.config.origin.default_home)
        doing = {entry.id: entry.status for entry in live} | doing
    return [
        Session(
            id=each.stored.id,
            session_id=each.stored.id,
            title=each.label,
            updated_at=each.stored.used,
            turns=each.outline.turns,
            cost=each.outline.cost or None,
            running=doing.get(each.stored.id, "idle") != "idle",
            waiting=doing.get(each.stored.id) == "waiting",
        )
        for each in listed
    ]


@router.get("/sessions/{id}/messages", response_model_exclude_none=True)
def messages(record: ThisRecord, agent_id: Annotated[str, Query(alias="agentId")] = MAIN) -> list[Message]:
    """Returns the whole conversation, or a teammate's. Each compaction stands where it happened."""
    return record.messages(record.conversation(agent_id))


@router.get("/sessions/{id}/teammates")
def teammates(record: ThisRecord) -> list[Teammate]:
    """Lists every agent that has worked beside the main one."""
    return record.teammates()


@router.delete("/sessions/{id}")
async def delete_session(id: str, threads: AllThreads) -> dict[str, str | bool]:
    """Deletes the session after cancelling its turn, and returns `{sessionId, deleted}`."""
    await threads.delete(id)
    return {"sessionId": id, "deleted": True}


@router.get("/transcripts/{id}", response_model=list[Message], response_model_exclude_none=True)
async def transcript(
    id: str, threads: AllThreads, events: Annotated[bool, Query(description="Events in place of messages.")] = False
) -> list[Message] | Json:
    """Returns what a compaction replaced, starting with the compaction before it.
    The id is a `transcriptFile`, or a session's id for its last compaction.
    """
    session_id, _, number = id.partition(".")
    record = await _record(session_id, threads)
    if (found := await asyncio.to_thread(record.transcript, number)) is None:
        raise HTTPException(404, "That session has no such compaction. Give a `transcriptFile`.")
    return Json(found) if events else record.messages(found)
