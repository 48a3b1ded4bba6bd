"""The project's own rules, from AGENTS.md and similar files."""
