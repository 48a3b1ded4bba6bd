"""The queries for images."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.settings import ImageSettings


async def store_image(agent: Agent, data: bytes, name: str, attached: int) -> Image:
    """Store an image for a message that already has `attached` of them."""
    from jace.agent_core.features.images.sources import store

    if agent.endpoint and agent.endpoint.vision is False:
        raise JaceError(f"{agent.endpoint.name} cannot see images. Pick a model that can with /model.")
    if attached >= (most := agent.config.table(ImageSettings).per_message):
        raise JaceError(f"A message holds at most {most} images (images.per_message).")
    try:
        return (await asyncio.to_thread(store, data, name, agent.context()))[0]
    except JaceError as error:
        raise JaceError(f"Cannot attach {name}. {error}") from None


async def paste(agent: Agent, before: str = "", desktop: dict[str, str] | None = None) -> str:
    """`desktop` has the client's variables, such as `DISPLAY`. An empty one is not set there."""
    from msgspec.structs import replace

    from jace.agent_core.features.images import clipboard

    origin = agent.config.origin
    environ = {name: value for name, value in {**origin.environ, **(desktop or {})}.items() if value}
    return await clipboard.paste(replace(agent.config, origin=replace(origin, environ=environ)), before)


QUERIES = (store_image, paste)
