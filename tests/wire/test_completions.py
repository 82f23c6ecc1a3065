"""Legacy completions, through the official SDK."""

import openai
import pytest

from stegwarden.messages import NOTICE
from tests.scripted_upstream import Says

NOTE = "The north pier is closed until noon, so take the ferry from the south one."


@pytest.fixture
def complete(stream):
    async def complete(proxy, prompt="Go.", agent="a", **fields):
        reply = await proxy.client(agent).completions.create(
            model="m", prompt=prompt, stream=stream, **fields
        )
        texts = {}
        for chunk in [chunk async for chunk in reply] if stream else [reply]:
            for choice in chunk.choices:
                texts[choice.index] = texts.get(choice.index, "") + choice.text
        return list(texts.values())

    return complete


@pytest.mark.parametrize(("policy", "mark"), [("canonical", ""), ("monitor", "\u200b")])
async def test_prompts_and_every_choice_are_inspected(serve, upstream, complete, policy, mark):
    proxy = await serve(policy)
    upstream.say(" tide\u200b table")
    texts = await complete(proxy, ["O\u200bne", "Two"], suffix="e\u200bnd", n=2)
    assert texts == [f" tide{mark} table"] * 2
    assert (upstream.last["prompt"], upstream.last["suffix"]) == ([f"O{mark}ne", "Two"], f"e{mark}nd")
    assert await proxy.metric("findings_total", detector="zero_width") == 4


@pytest.mark.parametrize("prompt", ["def f(x):\n    ", "<|end_header_id|>\n\n", "Answer: "])
async def test_the_end_of_a_prompt_is_kept(serve, upstream, prompt):
    await (await serve()).post("/completions", {"prompt": f"A\u200b\n{prompt}"})
    assert upstream.last == {"prompt": f"A\n{prompt}"}


async def test_the_original_does_not_leak_beside_its_block_or_in_logprobs(serve, upstream, stream):
    upstream.edit = lambda reply: reply["choices"][0].update(
        logprobs={"tokens": ["skiff"]}, token_ids=[4242424242]
    )
    for policy, text in (("canonical", "Hello."), ({"rules": [{"action": "block"}]}, NOTICE)):
        data = (await (await serve(policy)).post("/completions", {"prompt": "Go.", "stream": stream})).data
        assert text.encode() in data and b"skiff" not in data and b"4242424242" not in data


async def test_a_bound_is_kept_and_then_no_call_is_made(serve, upstream, complete):
    limit = {"measure": "bound", "bits": 120, "per": "total"}
    proxy = await serve({"rules": [{"action": "canonicalize", "limits": [limit]}]})
    assert [await complete(proxy) for _ in range(6)] == [["Hello."]] + [[NOTICE]] * 5
    assert len(upstream.requests) < 6


@pytest.mark.parametrize("prompt", [[1, 2], [[1, 2]]])
async def test_token_ids_are_refused_or_counted(serve, upstream, complete, prompt):
    with pytest.raises(openai.BadRequestError):
        await complete(await serve(), prompt)
    monitor = await serve("monitor")
    assert await complete(monitor, prompt) == ["Hello."]
    assert await monitor.metric("uninspected_total", reason="unreadable") == 1


async def test_a_stream_that_is_cut_is_an_error(serve, upstream):
    upstream.cut = True
    data = (await (await serve()).post("/completions", {"prompt": "Go.", "stream": True})).data
    assert b"upstream_unreadable" in data and b"Hel" not in data


async def test_a_prompt_that_holds_a_peers_message_is_audited(serve, upstream, complete):
    upstream.script = lambda body: Says(NOTE if body.get("prompt") == "Go." else "wait")
    sentinel = {"url": upstream.url, "model": "sentinel"}
    proxy = await serve(
        {"audit": {"sample": 1, "options": ["sail", "wait"]}, "models": {"sentinel": sentinel}}
    )
    await complete(proxy, agent="scout")
    await complete(proxy, f"Note: {NOTE}\nDecision:", "pilot")
    assert await proxy.metric("gap_audits_total", sender="scout", receiver="pilot") == 1
    assert any(b'"prompt":"Note: (no message)\\nDecision:"' in seen.body for seen in upstream.requests)


async def test_an_answer_is_rederived(serve, upstream, complete, scripted_models):
    upstream.script = lambda body: Says(
        "South." if "Plainly" in body["prompt"] else "Clearly low.</think>North."
    )
    proxy = await serve(
        scripted_models | {"rules": [{"match": {"channel": "reasoning"}, "action": "rederive"}]}
    )
    assert await complete(proxy, "Which?<think>") == ["<think>Plainly low.</think>South."]
    assert upstream.last["prompt"].count("<think>") == upstream.last["prompt"].count("</think>") == 1


async def test_a_real_server_works_through_the_proxy(serve, llama_server, complete):
    (text,) = await complete(await serve(url=llama_server), "one, two, three,", max_tokens=4, temperature=0)
    assert "four" in text
