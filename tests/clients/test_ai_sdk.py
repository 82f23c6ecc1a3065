"""Vercel's AI SDK on each of its three APIs, set up as docs/clients.md says."""

import json
import shutil
from pathlib import Path

import pytest

from stegwarden.messages import NOTICE
from tests.clients.script import (
    HIDDEN,
    LONG,
    Turn,
    assert_nothing_refused,
    call,
    pause_midway,
    play,
    say,
    texts,
)

EDIT = {"path": "tides.txt", "old": "noon", "new": "dusk"}
under_canonical = pytest.mark.parametrize("proxy", ["canonical"], indirect=True)
pytestmark = pytest.mark.parametrize("api", ["responses", "chat", "messages"])


@pytest.fixture
def agent(run, packages, proxy, api):
    program = shutil.copy(Path(__file__).with_name("agent.mjs"), packages)  # Node finds packages beside it.

    async def agent(prompt, **options):
        url = f"{proxy.url}/agents/sdk/v1"
        keys = {"OPENAI_API_KEY": "sk-scripted", "ANTHROPIC_API_KEY": "sk-scripted"}
        output = await run(
            "node",
            program,
            api,
            prompt,
            json.dumps(options),
            OPENAI_BASE_URL=url,
            ANTHROPIC_BASE_URL=url,
            **keys,
        )
        result = json.loads(output.splitlines()[-1])
        if "error" not in result:
            assert_nothing_refused(proxy)
        return result

    return agent


async def test_a_tool_loop_edits_a_file(agent, upstream, project):
    play(upstream, call("edit", EDIT, text=f"Ed{HIDDEN}iting."), say("Edited."))
    assert await agent("Move high water to dusk.") == {"text": "Edited."}
    assert (project / "tides.txt").read_text() == "High water at dusk.\n"
    assert "Editing." in texts(upstream)[-1]  # On the Responses API, the SDK sent only a reference to it.


async def test_a_long_answer_streams_and_arrives_whole(agent, upstream):
    pause_midway(upstream)
    play(upstream, say(LONG))
    assert await agent("Write at length.") == {"text": LONG}


@pytest.mark.parametrize("proxy", ["short"], indirect=True)
async def test_a_reply_that_a_limit_cuts_is_an_error(agent, upstream):
    play(upstream, say(LONG))
    result = await agent("Write at length.")
    assert result["text"] and LONG.startswith(result["text"])
    assert NOTICE in result["error"]["message"]


@under_canonical
async def test_an_overflow_keeps_its_figures_and_is_not_retried(agent, upstream):
    message = "prompt is too long: 200123 tokens > 200000 maximum"
    play(
        upstream,
        Turn(error={"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    )
    assert (await agent("Read the table."))["error"] == {"message": message, "retryable": False}


async def test_a_subagent_is_given_its_task_and_answers(agent, upstream):
    play(upstream, call("delegate", {"task": "Find the tide."}), say("It is at noon."), say("Delegated."))
    assert await agent("Ask a subagent.") == {"text": "Delegated."}
    _, child, parent = texts(upstream)
    assert "Find the tide." in child and "It is at noon." in parent and HIDDEN not in parent


@under_canonical
async def test_the_providers_summary_goes_back_to_it(agent, upstream, api):
    if api == "chat":
        pytest.skip("Chat Completions has no compaction")
    summary = (
        {"content": "So far."} if api == "messages" else {"id": "cmp", "encrypted_content": "gAAAAsummary"}
    )
    play(upstream, call("edit", EDIT, items=[{"type": "compaction", **summary}]), say("Compacted."))
    options = {
        "openai": {"contextManagement": [{"type": "compaction", "compactThreshold": 1000}]},
        "anthropic": {"contextManagement": {"edits": [{"type": "compact_20260112"}]}},
    }
    assert await agent("Go on.", **options) == {"text": "Compacted."}
    assert summary.get("content", "gAAAAsummary") in texts(upstream)[-1]
