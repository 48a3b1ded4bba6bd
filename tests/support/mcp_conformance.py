"""The client that the MCP conformance suite runs: a real agent, with this script as its user and its browser."""

import asyncio
import json
import os
import sys
import urllib.request
from pathlib import Path

from jace.agent_core import Agent
from jace.agent_core.events import Notice, QuestionAsked
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.mcp.feature import McpServers

KEYS = {
    "client_id": "clientId",
    "client_secret": "clientSecret",
    "private_key_pem": "privateKey",
    "signing_algorithm": "algorithm",
    "idp_token_endpoint": "idpEndpoint",
    "idp_client_id": "idpClientId",
    "idp_id_token": "idToken",
}


def entry(url):
    scenario, given = (
        os.environ["MCP_CONFORMANCE_SCENARIO"],
        json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")),
    )
    oauth = {KEYS[name]: value for name, value in given.items() if name in KEYS}
    if "client-credentials" in scenario:
        oauth["grant"] = "client_credentials"
    if "cross-app" in scenario:
        oauth["grant"] = "cross_app"
    if "cimd" in scenario:
        oauth |= {"clientMetadataUrl": "https://conformance-test.local/client-metadata.json", "callbackPort": 0}
    return {"url": url, "oauth": oauth}


async def be_the_user(agent):
    async for event in agent.events():
        if isinstance(event, QuestionAsked):
            agent.answer(event.id, Answer(choice="yes"))
        elif isinstance(event, Notice):
            print(event.text, file=sys.stderr)
            if event.text.startswith("Sign in"):
                await asyncio.to_thread(lambda url: urllib.request.urlopen(url).close(), event.text.split()[-1])


async def main(url):
    home = Path.home() / ".jace"
    home.mkdir(exist_ok=True)
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"tested": entry(url)}}))
    async with Agent(".", answers="ask") as agent:
        user = asyncio.create_task(be_the_user(agent))
        feature = agent.feature(McpServers)
        await feature.servers["tested"].settled()
        for tool in feature.tools_of(feature.servers["tested"]):
            arguments = dict.fromkeys(tool.schema.parameters.get("required", ()), 2)
            print((await agent.call(tool.name, arguments)).text, file=sys.stderr)
        user.cancel()


asyncio.run(main(sys.argv[-1]))
