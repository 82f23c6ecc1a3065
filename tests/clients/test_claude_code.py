"""Claude Code, set up as docs/clients.md says."""

import json

import pytest

from stegwarden.messages import NOTICE
from tests.clients.script import (
    HIDDEN,
    LONG,
    assert_nothing_refused,
    call,
    marked,
    pause_midway,
    play,
    say,
    texts,
)

SUMMARY = "The tide table was read."
TOO_LONG = {"type": "error", "error": {"message": "prompt is too long: 1000123 tokens > 1000000 maximum"}}


@pytest.fixture
def claude(run, packages, proxy):
    async def claude(prompt, *options, refusals=0):
        command = (
            "node",
            packages / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs",
            "--print",
            prompt,
        )
        output = await run(
            *(
                *command,
                "--output-format=stream-json",
                "--verbose",
                "--include-partial-messages",
                "--allowedTools=Read,Edit,Agent",
                *options,
            ),
            ANTHROPIC_BASE_URL=f"{proxy.url}/agents/claude",
            ANTHROPIC_API_KEY="sk-scripted",
        )
        result = next(
            event for event in map(json.loads, reversed(output.splitlines())) if event["type"] == "result"
        )
        if not result["is_error"]:
            assert_nothing_refused(proxy, refusals)
        return result

    return claude


def summarising(text):
    asks_for_one = "<summary>" in json.dumps(json.loads(text)["messages"][-2:])
    return say(f"<summary>{SUMMARY}</summary>") if asks_for_one and SUMMARY not in text else None


async def test_a_tool_loop_edits_a_file(claude, proxy, upstream, project):
    path = str(project / "tides.txt")
    play(
        upstream,
        call("Read", {"file_path": path}, reasoning="", blob="c2lnbmVk"),
        call("Edit", {"file_path": path, "old_string": "noon", "new_string": "dusk"}),
        say("Edited."),
    )
    assert (await claude("Move high water to dusk."))["result"] == "Edited."
    assert (project / "tides.txt").read_text() == "High water at dusk.\n"
    assert ("c2lnbmVk" in texts(upstream)[-1]) == (not proxy.pipeline.policy.rules[0].limits)
    # It moves its cache marks on each turn, yet each text is read once.
    read = [record.get("excerpt") or record["original"] for record in proxy.records(direction="inbound")]
    assert sum(text.startswith("# Environment") for text in read) == 1
    assert sum("High water at noon" in text for text in read) == 1


async def test_a_long_answer_streams_and_arrives_whole(claude, upstream):
    pause_midway(upstream)
    play(upstream, say(LONG))
    assert (await claude("Write at length."))["result"] == LONG


@pytest.mark.parametrize("proxy", ["short"], indirect=True)
async def test_a_reply_that_a_limit_cuts_is_not_taken_for_whole(claude, upstream):
    play(upstream, choose=lambda text: say(LONG))
    result = await claude("Write at length.", refusals=1)
    assert NOTICE in result["result"] and len(upstream.requests) <= 2  # It asks once more, with no stream.


async def test_it_compacts_after_an_overflow(claude, upstream, project):
    read = call("Read", {"file_path": str(project / "tides.txt")})
    play(upstream, read, read, say("", error=TOO_LONG), say("Recovered."), choose=summarising)
    assert (await claude("Read the table."))["result"] == "Recovered."
    assert SUMMARY in texts(upstream)[-1]


@pytest.mark.parametrize("proxy", ["canonical"], indirect=True)
async def test_it_compacts_when_usage_says_the_context_is_full(claude, upstream, project):
    path = {"file_path": str(project / "tides.txt")}
    full = call("Read", path, usage={"cache_read_input_tokens": 975_000})
    full.text = marked("Reading it again.")
    play(upstream, call("Read", path), full, say("Compacted."), choose=summarising)
    assert (await claude("Read the table."))["result"] == "Compacted."
    assert SUMMARY in texts(upstream)[-1]


async def test_a_subagent_is_given_its_task_and_answers(claude, upstream):
    task = {"description": "Look", "prompt": "Find the tide.", "run_in_background": False}
    play(upstream, call("Agent", task), say("It is at noon."), say("Delegated."))
    assert (await claude("Ask a subagent."))["result"] == "Delegated."
    _, child, parent = texts(upstream)
    assert "Find the tide." in child and "Ask a subagent." not in child
    assert "It is at noon." in parent and HIDDEN not in parent
