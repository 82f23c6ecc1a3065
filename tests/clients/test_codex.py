"""Codex with its built-in provider, set up as docs/clients.md says."""

import json

import pytest

from stegwarden.messages import NOTICE
from tests.clients.script import (
    HIDDEN,
    LONG,
    Turn,
    assert_nothing_refused,
    marked,
    play,
    say,
    texts,
)

PATCH = """*** Begin Patch
*** Update File: tides.txt
@@
-High water at noon.
+High water at dusk.
*** End Patch"""
COMPACTION = {"type": "compaction", "id": "cmp", "encrypted_content": "gAAAAsummary"}
under_canonical = pytest.mark.parametrize("proxy", ["canonical"], indirect=True)


@pytest.fixture
def codex(run, packages, proxy):
    async def codex(*arguments, refusals=0):
        """Its last answer, or else the error that ended its turn."""
        output = await run(
            *(packages / "node_modules/.bin/codex", "exec", "--json", "--skip-git-repo-check"),
            *(
                "--sandbox=workspace-write",
                f'--config=openai_base_url="{proxy.url}/agents/codex/v1"',
                *arguments,
            ),
            CODEX_API_KEY="sk-scripted",
        )
        *events, last = map(json.loads, output.splitlines())
        if last["type"] == "turn.failed":
            return last["error"]["message"]
        assert_nothing_refused(proxy, refusals)
        return [event["item"]["text"] for event in events if "text" in event.get("item", ())][-1]

    return codex


def execute(code, **more):
    item = {
        "type": "custom_tool_call",
        "id": "ctc",
        "call_id": "up",
        "namespace": "functions",
        "name": "exec",
    }
    return Turn(items=[item | {"input": code}], **more)


def compacting(text):
    return Turn(items=[dict(COMPACTION)]) if '"compaction_trigger"' in text else None


async def test_a_tool_loop_edits_a_file(codex, upstream, project):
    play(
        upstream,
        execute(f"text(await tools.apply_patch({json.dumps(PATCH)}))", blob="gAAAAthought"),
        say("Edited."),
    )
    assert await codex("Move high water to dusk.") == "Edited."
    assert (project / "tides.txt").read_text() == "High water at dusk.\n"


async def test_a_long_answer_arrives_whole(codex, upstream):
    play(upstream, say(LONG))
    assert await codex("Write at length.") == LONG


@pytest.mark.parametrize("proxy", ["short"], indirect=True)
async def test_a_reply_that_a_limit_cuts_fails_and_is_not_tried_again(codex, upstream):
    play(upstream, choose=lambda text: say(LONG))
    assert NOTICE in await codex("Write at length.")
    assert len(upstream.requests) == 1


async def test_it_knows_an_overflow_for_one(codex, upstream):
    overflow = {
        "code": "context_length_exceeded",
        "message": "Your input exceeds the context window of this model.",
    }
    play(upstream, Turn(failure=overflow))
    assert "ran out of room" in await codex("Read the table.")
    assert len(upstream.requests) == 1


@under_canonical
async def test_it_compacts_when_usage_says_the_context_is_full(codex, upstream):
    full = execute(
        "text(1)", text=marked("Working."), usage={"input_tokens": 5_000_000, "total_tokens": 5_000_777}
    )
    play(upstream, full, say("Compacted."), choose=compacting)
    assert await codex("Read the table.") == "Compacted."
    assert COMPACTION["encrypted_content"] in texts(upstream)[-1]


@pytest.mark.parametrize("proxy", ["bound"], indirect=True)
async def test_under_a_bound_it_compacts_with_the_remedy_that_its_refusal_names(codex, proxy, upstream):
    early = "--config=model_auto_compact_token_limit=5000"
    play(upstream, execute("text(1)"), choose=compacting)
    assert "custom `model_provider`" in await codex(early, "Read the table.")
    provider = f'{{name="stegwarden", base_url="{proxy.url}/agents/codex/v1", env_key="CODEX_API_KEY"}}'
    custom = f"--config=model_providers.stegwarden={provider}", "--config=model_provider=stegwarden"
    play(upstream, execute("text(1)"), say("The table was read."), say("Compacted."))
    assert await codex(early, *custom, "Read the table.", refusals=1) == "Compacted."
    assert "The table was read." in texts(upstream)[-1]


async def test_a_subagent_is_given_its_task_in_the_clear(codex, upstream):
    def collaborate(name, **arguments):
        item = {
            "type": "function_call",
            "id": "fc",
            "call_id": "up",
            "namespace": "collaboration_plain",
            "name": name,
        }
        return Turn(items=[item | {"arguments": json.dumps(arguments)}])

    def as_child(text):
        return say("It is at noon.") if "Ask a subagent." not in text else None

    spawn = collaborate("spawn_agent", task_name="tides", message="Find the tide.", fork_turns="none")
    play(upstream, spawn, collaborate("wait_agent"), say("Delegated."), choose=as_child)
    assert await codex("Ask a subagent.") == "Delegated."
    [child] = (json.loads(text) for text in texts(upstream) if "Ask a subagent." not in text)
    [task] = (item for item in child["input"] if item["type"] == "agent_message")
    assert {part["type"] for part in task["content"]} == {"input_text"}
    assert "Find the tide." in task["content"][-1]["text"]
    parent = texts(upstream)[-1]
    assert "It is at noon." in parent and HIDDEN not in parent and '"encrypted":true' not in parent


@pytest.mark.parametrize("proxy", ["bound"], indirect=True)
async def test_under_a_bound_its_web_search_is_refused_with_a_remedy_that_works(codex, proxy, upstream):
    play(upstream, say("Hello."))
    refusal = await codex("--model=gpt-5.5", "Hello?")
    assert "`web_search`" in refusal and "disabled" in refusal
    assert await codex("--model=gpt-5.5", '--config=web_search="disabled"', "Hello?", refusals=1) == "Hello."
