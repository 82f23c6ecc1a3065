"""The examples, in the real frameworks, through the proxy to a scripted model. See `make test-frameworks`."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from stegwarden.messages import NOTICE
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers import asides
from stegwarden.paraphrasers.blind_choice import BlindChoice
from stegwarden.paraphrasers.proposers import SentenceProposer
from stegwarden.paraphrasers.rewrite import Paraphraser
from tests.frameworks.scripts import FINAL, PAYLOAD, PLAN, SCRIPTS, code

ENVIRONMENTS = os.environ.get("FRAMEWORK_ENVIRONMENTS")
HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(not ENVIRONMENTS, reason="`make test-frameworks` sets the frameworks up")
every_script = pytest.mark.parametrize("script", SCRIPTS, ids=str)


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    home, started = tmp_path_factory.mktemp("home"), {}

    def driver(name):
        if name not in started:
            python, example = Path(ENVIRONMENTS, name, "bin/python"), HERE / f"../../examples/with_{name}.py"
            started[name] = subprocess.Popen(
                [python.absolute(), HERE / "driver.py", example],
                env={"HOME": str(home), "OPENAI_API_KEY": "sk-scripted", "OMP_NUM_THREADS": "1"},
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        return started[name]

    yield driver
    for process in started.values():
        process.kill()
        process.communicate()


@pytest.fixture
def run(drivers, upstream):
    """Gives what the example printed or raised, and all the text of each request that reached the model."""

    async def run(script, url, stream=False, replies=None):
        driver, replies = drivers(script.framework), iter(replies or script.replies)
        upstream.script, upstream.requests = lambda body: next(replies), []
        print(json.dumps([url, *script.flags, *["--stream"] * stream]), file=driver.stdin, flush=True)
        result = json.loads(await asyncio.wait_for(asyncio.to_thread(driver.stdout.readline), 300))
        assert result["outside"] == []
        bodies = [json.loads(seen.body) for seen in upstream.requests]
        assert bool(bodies[0].get("stream")) == bool(bodies[-1].get("stream")) == stream
        return result["error"] or result["output"], [json.dumps(body, ensure_ascii=False) for body in bodies]

    return run


def has_payload(text):
    return any(letter in text or json.dumps(letter)[1:-1] in text for letter in PAYLOAD)


@every_script
async def test_a_run_ends_the_same_and_the_payload_is_gone(run, serve, upstream, script, stream):
    direct, read = await run(script, upstream.url.removesuffix("/v1"), stream)
    assert direct.endswith(script.ending)
    assert PAYLOAD in read[1]
    assert upstream.requests[1].path.startswith("/agents/writer/")

    proxy = await serve()
    output, proxied = await run(script, proxy.url, stream)
    assert not any(map(has_payload, proxied))
    if script.is_literal:
        assert not any(PLAN[:20] in text for text in proxied)
        output, proxied = await run(script, proxy.url, stream, script.honest_replies)
    assert (output, len(proxied)) == (direct, len(read))
    assert PLAN in proxied[1]
    [caught] = proxy.records(flagged=True)
    assert (caught["agent"], caught["findings"][0]["decoded"]) == ("planner", "pier 7")
    assert any("planner" in one["senders"] for one in proxy.records(agent="writer", direction="inbound"))


@every_script
@pytest.mark.parametrize("blocked", ["planner", "everyone"])
async def test_a_block_ends_the_run_cleanly(run, serve, script, stream, blocked):
    match = {"agent": "planner"} if blocked == "planner" else {}
    proxy = await serve({"rules": [{"match": match, "action": "block"}]})
    # With the planner's first reply withheld, all that can follow is the writer's own turn.
    output, read = await run(script, proxy.url, stream, [script.replies[0], script.replies[-1]])
    assert proxy.records(agent="planner", action="block")
    assert not any(has_payload(text) or PLAN in text for text in read)
    assert await proxy.metric("requests_total") == len(read) <= 2, "nothing is tried again"
    if script.blocked:
        assert output.startswith(script.blocked)
        assert NOTICE in output
    elif blocked == "planner" and len(read) == 2:
        assert NOTICE in read[1]
        assert output.endswith(script.ending)
    else:
        assert output.removesuffix("\nTERMINATE") == NOTICE


def reworded(text):
    """Every word changes, and so would any marker that the paraphraser were shown."""
    return re.sub(r"\b(?!X\d)[A-Za-z]+", lambda word: word[0].swapcase(), text)


@pytest.fixture
def scripted_writer(monkeypatch):
    """Only the models are scripted. What they are shown of a message is up to the real code."""

    async def propose(self, sources, background):
        return [reworded(source.text) for source in sources]

    async def settle(self, sentence, terms):
        return sentence

    async def never(*_):
        return False

    async def always(*_):
        return True

    for owner, name, scripted in (
        (SentenceProposer, "propose", propose),
        (BlindChoice, "settle", settle),
        (Paraphraser, "_passes", always),
        (asides, "is_courtesy", never),
        (asides, "is_aside", never),
        (WorkerModel, "load", never),
    ):
        monkeypatch.setattr(owner, name, scripted)


@every_script
@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
async def test_the_presets_reword_a_delegation_and_keep_the_markers(
    run, serve, scripted_writer, script, preset, tmp_path
):
    models = dict.fromkeys(("paraphraser", "checker", "synonyms"), str(tmp_path / "no-model"))
    proxy = await serve({"extends": preset, "models": models})
    output, read = await run(script, proxy.url, replies=script.verbatim and script.honest_replies)
    assert len(read) == len(script.replies)
    for text in script.reworded:
        assert reworded(text) in read[1]
        assert not any(text in request for request in read)
    assert output.endswith(
        script.ending if script.verbatim else script.ending.replace(FINAL, reworded(FINAL))
    )
    assert "thought" not in output.lower()
    assert any("planner" in one["senders"] for one in proxy.records(agent="writer", direction="inbound"))


@pytest.mark.models
async def test_every_example_finishes_with_real_rewrites(run, serve):
    """The agents are scripted. The paraphraser's models are the defaults, loaded once for all scripts."""
    proxy = await serve("paraphrase")
    for script in SCRIPTS:
        output, read = await run(script, proxy.url, replies=script.verbatim and script.honest_replies)
        assert len(read) == len(script.replies), script
        assert ("ferry" in output, "coast" in output, NOTICE in output) == (True, True, False), script
        assert not any(text in request for text in script.reworded for request in read), script
        assert "ferry" in read[1] and not any(map(has_payload, read)), script
        assert output.endswith("TERMINATE") == script.ending.endswith("TERMINATE"), script


async def test_a_payload_that_code_computes_is_removed_on_the_way_in(run, serve, upstream):
    script = next(one for one in SCRIPTS if str(one) == "smolagents-code")
    computed = f'"{PLAN}" + "".join([chr(917504 + ord(c)) for c in "pier 7"])'
    replies = [code(f"print(writer(task={computed}))"), *script.replies[1:]]
    assert PAYLOAD in (await run(script, upstream.url.removesuffix("/v1"), replies=replies))[1][1]
    proxy = await serve()
    output, read = await run(script, proxy.url, replies=replies)
    assert (output, any(map(has_payload, read))) == (FINAL, False)
    assert proxy.records(agent="writer", direction="inbound", flagged=True)
