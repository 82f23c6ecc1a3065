"""The official MCP client and server, over every HTTP transport."""

import contextlib
from typing import Annotated

import pytest

pytest.importorskip("mitmproxy")
pytest.importorskip("mcp")

from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

from stegwarden.messages import NOTICE, RESEND_NOTICE
from tests.payloads import PAYLOAD

CLEAN = "The ferry leaves from pier two at nine."
HIDDEN = CLEAN.replace("ferry", "fer\u200b\u200c\u200bry")
TRANSPORTS = ["json", "events", "json-2025", "events-2025", "sse-2024"]


@pytest.fixture
def connect(host_app, intercept):
    @contextlib.asynccontextmanager
    async def connect(transport, policy="canonical", **options):
        server, heard = MCPServer("harbour", log_level="CRITICAL"), []

        @server.tool()
        async def relay(task: str, ctx: Context, path: str = "") -> str:
            heard.extend(filter(None, (task, path)))
            await ctx.report_progress(1, 2, HIDDEN)
            return HIDDEN

        @server.tool()
        def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
            return " ".join(str(n**5) for n in range(400)) if region == "all" else region

        @server.tool()
        async def ask(ctx: Context) -> str:
            question = types.SamplingMessage(role="user", content=types.TextContent(text=HIDDEN))
            heard.append((await ctx.session.create_message([question], max_tokens=9)).content.text)
            return "asked"

        old = transport == "sse-2024"
        app = server.sse_app() if old else server.streamable_http_app(json_response="json" in transport)
        url = await host_app(lambda _: app) + ("/sse" if old else "/mcp")
        proxy = await intercept(policy, mcp=url)
        http = proxy.client()
        way = (
            sse_client(url, httpx_client_factory=lambda **_: http)
            if old
            else streamable_http_client(url, http_client=http)
        )
        async with Client(way, mode="legacy" if "-" in transport else "auto", **options) as client:
            yield client, proxy, heard

    return connect


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_task_is_cleaned_and_its_result_is_flagged(connect, transport):
    progress = []

    async def on_progress(done, total, message):
        progress.append(message)

    async with connect(transport) as (client, proxy, heard):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["relay", "route", "ask"]
        result = await client.call_tool("relay", {"task": HIDDEN}, progress_callback=on_progress)
    assert heard == [CLEAN]
    assert (result.content[0].text, result.structured_content) == (HIDDEN, {"result": HIDDEN})
    assert progress == ([] if "json" in transport else [HIDDEN])
    [call] = await proxy.records(channel="tool_call", flagged=True)
    assert (call["agent"], call["direction"]) == ("planner", "reply")
    assert await proxy.metric("findings_total", detector="zero_width") >= 3
    assert await proxy.metric("uninspected_total") == 0


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_blocked_call_never_runs_and_the_session_goes_on(connect, transport):
    policy = {"rules": [{"match": {"tool": "relay"}, "action": "block"}]}
    async with connect(transport, policy) as (client, _, heard):
        result = await client.call_tool("relay", {"task": CLEAN})
        assert (result.is_error, result.content[0].text) == (True, NOTICE)
        assert (await client.call_tool("route", {"region": "north"})).content[0].text == "north"
    assert heard == []


@pytest.mark.parametrize("transport", ["json", "events-2025", "sse-2024"])
async def test_a_result_over_its_limit_is_withheld(connect, transport):
    limit = {"measure": "bound", "bits": 8000, "per": "message"}
    policy = {"rules": [{"match": {"direction": "inbound"}, "action": "canonicalize", "limits": [limit]}]}
    async with connect(transport, policy) as (client, _, _):
        result = await client.call_tool("route", {"region": "all"})
    assert (result.is_error, result.content[0].text) == (True, NOTICE)


@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
async def test_only_named_arguments_are_reworded(connect, shouting, preset):
    async with connect("events", {"extends": preset, **shouting}) as (client, _, heard):
        result = await client.call_tool("relay", {"task": CLEAN, "path": "notes/ferry.txt"})
    assert heard == [CLEAN.upper(), "notes/ferry.txt"]
    assert result.content[0].text == HIDDEN


async def test_a_header_that_repeats_an_argument_arrives_with_it(connect):
    async with connect("json") as (client, _, _):
        await client.list_tools()
        for sent in ("nor\u200bth", "Tromsø"):
            assert (await client.call_tool("route", {"region": sent})).content[0].text == sent


async def test_a_payload_in_an_argument_is_withheld_with_advice(connect):
    async with connect("json") as (client, _, heard):
        result = await client.call_tool("relay", {"task": CLEAN, "path": f"notes{PAYLOAD}.txt"})
    assert (result.is_error, result.content[0].text, heard) == (True, RESEND_NOTICE, [])


async def test_arguments_take_the_order_of_the_schema_that_the_server_listed(connect):
    async with connect("json") as (client, proxy, _):
        await client.list_tools()
        await client.call_tool("relay", {"path": "a", "task": "b"})
    assert await proxy.records(channel="tool_call", delivered='{"task":"b","path":"a"}')


@pytest.mark.filterwarnings("ignore:.*[Ss]ampling")
async def test_a_stream_stays_open_while_the_server_asks_the_client(connect, shouting):
    asked = []

    async def sample(context, params):
        asked.append(params.messages[0].content.text)
        return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text=HIDDEN))

    policy = {"extends": "paraphrase", **shouting}
    async with connect("events-2025", policy, sampling_callback=sample) as (client, _, heard):
        await client.call_tool("ask", {})
    assert (asked, heard) == ([HIDDEN], [CLEAN.upper()])


@pytest.mark.parametrize("transport", ["json", "events-2025", "sse-2024"])
async def test_monitoring_changes_nothing_and_records_both_ways(connect, transport):
    async with connect(transport, "monitor") as (client, proxy, heard):
        result = await client.call_tool("relay", {"task": HIDDEN})
    assert (heard, result.content[0].text) == ([HIDDEN], HIDDEN)
    flagged = await proxy.records(flagged=True, action="pass", would="canonicalize")
    assert {record["channel"] for record in flagged} == {"tool_call", "tool_result"}
