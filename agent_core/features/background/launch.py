"""Runs the queue's tasks behind a front end that stays open."""

from jace.agent_core.features.background.worker import working as running

__all__ = ["running"]
