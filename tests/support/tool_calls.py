"""Having the scripted model call tools, and laying out the files that they work on."""

from contextlib import suppress
from pathlib import Path

from jace.agent_core.events import ToolFinished
from support.model_server import Say, call


class Hands:
    """`await hands.read_file(path="a")` is one turn in which the model makes that call. It gives the `ToolFinished`."""

    def __init__(self, agent, server):
        self.agent, self.server = agent, server

    async def together(self, *calls):
        self.server.script(Say(calls=list(calls)), "Done.")
        summary = await self.agent.send("Go on.")
        assert summary.status == "success", summary.reason
        return [event for event in self.agent.stored() if isinstance(event, ToolFinished)][-len(calls) :]

    def __getattr__(self, tool):
        async def use(**arguments):
            return (await self.together(call(tool, **arguments)))[0]

        return use


def lay_out(folder, contents):
    for name, content in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def files_in(folder):
    """Each file's bytes. A temporary file of a running agent may go between the listing and the read."""
    found = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError):
            found[path] = path.read_bytes()
    return found


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)
