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
        raise JaceError("{name} cannot see images. Pick a model that can with /model.", name=agent.endpoint.name)
    if attached >= (most := agent.config.table(ImageSettings).per_message):
        raise JaceError("A message holds at most {most} images (images.per_message).", most=most)
    try:
        return (await asyncio.to_thread(store, data, name, agent.context()))[0]
    except JaceError as error:
        raise JaceError("Cannot attach {name}. {error}", name=name, error=error) from None


async def keep_pasted(agent: Agent, data: bytes) -> str:
    """Keep an image that a front end has read from its clipboard, and return the name for `@image:`."""
    from jace.agent_core.features.images.pasted import keep

    return await asyncio.to_thread(keep, data, agent.config)


async def clipboard_timeout(agent: Agent) -> float:
    return agent.config.table(ImageSettings).clipboard_timeout


QUERIES = (store_image, keep_pasted, clipboard_timeout)
