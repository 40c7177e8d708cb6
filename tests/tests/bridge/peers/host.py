"""python host.py legacy|auto TARGET: uses a server through the bridge, and prints what it saw."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters, types


async def elicit(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "octocat"})


async def call(client: Client, tool: str, arguments: dict[str, str]) -> str:
    content = (await client.call_tool(tool, arguments)).content[0]
    assert isinstance(content, types.TextContent)
    return content.text


async def main(mode: str, target: str) -> None:
    bridge = StdioServerParameters(
        command=os.environ["BROKERCTL"],
        args=["mcp", target],
        env={"BROKER_HOME": os.environ["BROKER_HOME"]},
    )
    async with Client(bridge, mode=mode, elicitation_callback=elicit) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        seen = {
            "revision": client.protocol_version,
            "tools": tools,
            "echo": await call(client, "echo", {"text": "héllo"}),
            "greet": await call(client, "greet", {}) if "greet" in tools else None,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
