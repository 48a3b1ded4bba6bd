"""What may run without asking."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.sections.base import Section

PermissionMode = Literal["ask", "edits", "auto", "read-only"]


class Permissions(Section):
    """What may run without asking."""

    mode: PermissionMode = Field(default="ask", description="ask, edits (file edits run freely), auto or read-only.")
    allow: tuple[str, ...] = Field(
        default=(), description="Rules for calls that need no approval.", examples=[["execute_command(pytest *)"]]
    )
    deny: tuple[str, ...] = Field(
        default=(), description="Rules for calls that are refused. Deny wins.", examples=[["edit_file(vendor/**)"]]
    )
    add_dirs: tuple[str, ...] = Field(
        default=(), description="Folders outside the project that tools may use.", examples=[["~/notes"]]
    )
    audit_shown: int = Field(default=10, ge=1, description="The calls that /audit shows.")
    audit_characters: int = Field(default=2_000, ge=20, description="The most of one argument that the audit keeps.")
