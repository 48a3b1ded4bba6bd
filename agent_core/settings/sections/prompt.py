"""The prompt."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Prompt(Section):
    """What you type: history, pastes, completion, @mentions and !commands."""

    history_entries: int = Field(default=1000, ge=0, description="Prompts kept for each project. 0 saves none.")
    history_characters: int = Field(default=2_000_000, ge=1, description="The most that one project's history holds.")
    fold_lines: int = Field(default=10, ge=1, description="A paste with more lines than this is folded.")
    fold_characters: int = Field(default=1000, ge=1, description="A paste with more characters than this is folded.")
    completions: int = Field(default=50, ge=1, description="The most paths that completion offers at once.")
    indexed_files: int = Field(default=500_000, ge=1, description="The most files that completion looks through.")
    attach_file_characters: int = Field(default=30_000, ge=500, description="The most that one @path attaches.")
    attach_characters: int = Field(default=100_000, ge=500, description="The most that one message attaches.")
    shell_timeout: float = Field(default=3600, gt=0, description="Seconds that a !command may run.")
