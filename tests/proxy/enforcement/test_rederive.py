"""`rederive` and `drop`. The model is scripted: its answer follows a code word in its reasoning."""

import json

import pytest
from aiohttp import web

from stegwarden.messages import NOTICE
from stegwarden.proxy.enforcement.rederive import NOTES
from tests.scripted_upstream import Says

CODED, PLAIN = "Clearly the tide is low.", "Plainly the tide is low."
REDERIVE = {"match": {"channel": "reasoning"}, "action": "rederive"}
BLOB = "b3JpZ2luYWw="


def history_of(body):
    return body.get("messages") or body["input"]


def notes_in(body):
    items = [] if isinstance(history_of(body), str) else history_of(body)
    return "".join(item["content"] for item in items if item["content"].startswith(NOTES))


def answer(reasoning):
    pier = "north" if "Clearly" in reasoning else "south"
    return {"text": f"Use the {pier} pier.", "calls": [("sail", f'{{"pier":"{pier}"}}')]}


def coded(first=None, again=None):
    def script(body):
        if notes := notes_in(body):
            return Says(**answer(notes) | (again or {}))
        return Says(**answer(CODED) | ({"reasoning": CODED} if first is None else first))

    return script


@pytest.fixture
def rederiving(serve, upstream, scripted_models):
    upstream.script = coded()
    return lambda *rules, **policy: serve(scripted_models | {"rules": [*rules, REDERIVE]} | policy)


async def through_the_sdk(proxy, route, stream):
    """The reasoning, text and calls that the official client ends up with."""
    client = proxy.client()
    if route == "chat":
        asked = {"model": "m", "messages": [{"role": "user", "content": "Which pier?"}]}
        if stream:
            async with client.chat.completions.stream(**asked) as helper:
                completion = await helper.get_final_completion()
        else:
            completion = await client.chat.completions.create(**asked)
        message = completion.choices[0].message
        calls = [call.function.arguments for call in message.tool_calls or ()]
        return getattr(message, "reasoning_content", ""), message.content, calls
    if stream:
        async with client.responses.stream(model="m", input="Which pier?") as helper:
            response = await helper.get_final_response()
    else:
        response = await client.responses.create(model="m", input="Which pier?")
    reasoning = [part.text for item in response.output if item.type == "reasoning" for part in item.summary]
    calls = [item.arguments for item in response.output if item.type == "function_call"]
    return "".join(reasoning), response.output_text, calls


async def test_the_code_survives_paraphrase_but_not_rederive(rederiving, upstream, route, stream):
    reworded = await rederiving(REDERIVE | {"action": "paraphrase"})
    assert await through_the_sdk(reworded, route, stream) == (
        PLAIN,
        "Use the north pier.",
        ['{"pier":"north"}'],
    )
    proxy = await rederiving()
    assert await through_the_sdk(proxy, route, stream) == (PLAIN, "Use the south pier.", ['{"pier":"south"}'])

    assert history_of(upstream.last)[:2] == [
        {"role": "user", "content": "Which pier?"},
        {"role": "assistant", "content": NOTES + PLAIN},
    ]
    assert b"north" not in upstream.requests[-1].body and b"Clearly" not in upstream.requests[-1].body
    records = proxy.records(direction="reply")
    assert [r["action"] for r in records] == ["rederive", "canonicalize", "canonicalize"]
    assert "north" not in json.dumps(records)
    assert await proxy.metric("rederive_calls_total", agent="a") == 1
    assert await proxy.metric("uninspected_total") == 0


@pytest.mark.parametrize(
    ("first", "tagged"),
    [
        (f"north <think>{CODED}</think> north", f"<think>{PLAIN}</think>"),
        (f"{CODED}</mm:think>north", f"<mm:think>{PLAIN}</mm:think>"),
        (f"<thinking>{CODED}", f"<think>{PLAIN}</think>"),
    ],
)
@pytest.mark.parametrize("again", ["<think>\n\n</think>\n\nSouth.", None])
async def test_reasoning_between_tags(rederiving, upstream, route, first, tagged, again):
    upstream.script = coded({"text": first}, {"text": again})
    proxy = await rederiving(unchecked="withhold")
    text = tagged + ("South." if again else "")
    assert await through_the_sdk(proxy, route, True) == ("", text, ['{"pier":"south"}'])


async def test_each_choice_is_derived_from_its_own_reasoning(rederiving, upstream, stream):
    firsts = iter([Says("north", "Clearly one."), Says("Unreasoned."), Says("north", "Clearly three.")])
    upstream.script = lambda body: (
        Says(notes[len(NOTES) :].upper()) if (notes := notes_in(body)) else next(firsts)
    )
    client = (await rederiving()).client()
    asked = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "n": 3}
    if stream:
        async with client.chat.completions.stream(**asked) as helper:
            completion = await helper.get_final_completion()
    else:
        completion = await client.chat.completions.create(**asked)
    assert [c.message.content for c in completion.choices] == [
        "PLAINLY ONE.",
        "Unreasoned.",
        "PLAINLY THREE.",
    ]
    assert [json.loads(request.body).get("n") for request in upstream.requests] == [3, None, None]


async def test_nothing_else_of_the_first_reply_is_delivered(rederiving, upstream, route):
    details = [
        {"type": "reasoning.text", "text": CODED, "signature": BLOB},
        {"type": "reasoning.encrypted", "data": BLOB},
        {"type": "reasoning.summary", "summary": CODED},
    ]

    def edit(reply):
        if route == "chat" and len(upstream.requests) == 1:
            reply["choices"][0]["message"].update(refusal="north", reasoning_details=details)
            reply["choices"][0]["finish_reason"] = "length"
        elif len(upstream.requests) == 1:
            reply["status"] = "incomplete"

    upstream.script, upstream.edit = coded({"reasoning": CODED, "blob": BLOB}), edit
    data = (await (await rederiving()).ask(route, headers={"Idempotency-Key": "k"})).data.decode()
    assert data.count(PLAIN) == (2 if route == "chat" else 1)
    assert not [word for word in ("north", "Clearly", BLOB, "length", '"incomplete"', ":777") if word in data]
    assert ["Idempotency-Key" in request.headers for request in upstream.requests] == [True, False]


def hidden_reasoning(reply):
    details = {"reasoning_tokens": 64}
    reply["usage"] |= {"completion_tokens_details": details, "output_tokens_details": details}


@pytest.mark.parametrize(
    "again", [{"reasoning": "Afresh."}, {"text": "<think>Afresh.</think>Use the south pier."}, None]
)
async def test_new_reasoning_is_never_delivered_and_casts_doubt(rederiving, upstream, route, again):
    upstream.script = coded(again=again and again | {"blob": BLOB})
    upstream.edit = None if again else hidden_reasoning
    proxy = await rederiving()
    data = (await proxy.ask(route)).data.decode()
    assert "Use the south pier." in data and "Afresh" not in data and BLOB not in data
    assert await proxy.metric("uninspected_total", reason="reasoned_again") == 1
    careful = await rederiving(unchecked="withhold")
    assert await through_the_sdk(careful, route, False) == ("", NOTICE, [])
    assert "was not paraphrased" in careful.records(action="block")[0]["reason"]


@pytest.mark.parametrize(("route", "blob"), [("chat", None), ("responses", None), ("responses", BLOB)])
async def test_reasoning_that_cannot_be_read_is_counted_or_withheld(rederiving, upstream, route, blob):
    upstream.say("North. TERMINATE", blob=blob)
    upstream.edit = None if blob else hidden_reasoning
    proxy = await rederiving()
    assert b"North." in (await proxy.ask(route)).data
    assert await proxy.metric("uninspected_total", reason="not_rederived") == 1
    assert await through_the_sdk(await rederiving(unchecked="withhold"), route, False) == ("", NOTICE, [])
    assert len(upstream.requests) == 2


async def test_provider_tools_are_not_run_twice(rederiving, upstream):
    proxy = await rederiving()
    await proxy.ask("responses", tools=[{"type": "mcp"}])
    assert len(upstream.requests) == await proxy.metric("uninspected_total", reason="not_rederived") == 1


async def test_withheld_reasoning_is_not_shown_to_the_second_call(rederiving, upstream):
    replies = iter([Says("north", CODED), Says("Either pier.")])
    upstream.script = lambda body: next(replies)
    proxy = await rederiving(REDERIVE | {"limits": {"measure": "bound", "bits": 50, "per": "message"}})
    assert await through_the_sdk(proxy, "chat", False) == (NOTICE, "Either pier.", [])
    assert upstream.last["messages"] == [{"role": "user", "content": "Which pier?"}]


@pytest.mark.parametrize("policy", [{"mode": "monitor"}, {"rules": [REDERIVE | {"shadow": True}]}])
async def test_no_second_call_is_made_unless_the_rule_is_in_force(rederiving, upstream, policy):
    proxy = await rederiving(**policy)
    assert await proxy.text() == "Use the north pier."
    assert await proxy.metric("rederive_calls_total") == 0
    assert len(upstream.requests) == 1
    assert proxy.records(channel="reasoning")[0]["would"] == "rederive"


@pytest.mark.parametrize(
    ("refused", "calls"),
    [
        ((), 1),
        (("chat_template_kwargs",), 2),
        (("reasoning_effort",), 3),
        (("chat_template_kwargs", "none"), 4),
    ],
)
async def test_the_model_is_asked_not_to_think_as_far_as_the_server_allows(
    rederiving, upstream, refused, calls
):
    upstream.refuse = lambda raw: any(name.encode() in raw for name in refused) and 400
    proxy = await rederiving()
    assert await proxy.text(thinking={"type": "enabled"}) == "Use the south pier."
    assert await proxy.metric("rederive_calls_total") == calls
    asked = upstream.last
    assert asked["thinking"] == {"type": "disabled"}
    assert (asked.get("reasoning_effort") == "none") == (calls <= 2)
    assert (asked.get("chat_template_kwargs", {}).get("enable_thinking") is False) == (calls in (1, 3))


@pytest.mark.parametrize("status", [400, 500])
async def test_a_second_call_that_fails_delivers_nothing(rederiving, upstream, route, stream, status):
    upstream.refuse = lambda raw: b"Plainly" in raw and status
    reply = await (await rederiving()).ask(route, stream=stream)
    assert reply.status == (200 if stream else status)
    assert b"upstream_error" in reply.data
    assert b"north" not in reply.data and b"tide" not in reply.data


async def test_a_bound_pays_for_what_is_delivered_and_for_failures(rederiving, upstream):
    limits = {"limits": {"measure": "bound", "bits": 10**4, "per": "total"}}
    proxy = await rederiving(REDERIVE | limits, {"action": "canonicalize"} | limits)

    def spent():
        return sum(bits for *_, bits in proxy.pipeline.store.spending(0))

    upstream.script = coded({"reasoning": CODED, "text": "north " * 99, "calls": []}, {"calls": []})
    usage = json.loads((await proxy.ask()).data)["usage"]
    assert usage["completion_tokens"] == (len(PLAIN + "Use the south pier.") + 3) // 4
    reasoning, text = (r["bits"]["bound"] for r in proxy.records(direction="reply"))
    assert spent() == reasoning + text
    upstream.refuse = lambda raw: b"Plainly" in raw and 503
    assert (await proxy.ask()).status == 503
    assert spent() == 2 * reasoning + text + 2 * 16


async def test_reasoning_that_spends_the_budget_ends_in_the_constant_notice(rederiving, upstream):
    free = await rederiving()
    await free.ask()
    cost = free.records(channel="reasoning")[0]["bits"]["bound"]
    proxy = await rederiving(REDERIVE | {"limits": {"measure": "bound", "bits": cost + 8, "per": "total"}})
    assert await through_the_sdk(proxy, "chat", False) == ("", NOTICE, [])
    assert await proxy.metric("rederive_calls_total") == 0


@pytest.mark.models
async def test_a_real_server_answers_from_the_reworded_reasoning(
    serve, upstream, scripted_models, llama_server
):
    """The small model writes no reasoning, so the first reply is scripted. The second is the server's."""

    async def to_the_server(raw):
        async with proxy.session.post(f"{llama_server}/chat/completions", data=raw) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    upstream.say("Unused.", "Clearly the harbour is called Zanzibar.")
    upstream.divert = lambda raw: to_the_server(raw) if b"Plainly" in raw else None
    proxy = await serve(scripted_models | {"rules": [REDERIVE], "unchecked": "withhold"})
    assert "Zanzibar" in await proxy.text("What is the harbour called?", temperature=0, max_tokens=40)
    assert await proxy.metric("rederive_calls_total") == 1


DROP = {"rules": [{"match": {"channel": "reasoning"}, "action": "drop"}]}


async def test_dropped_reasoning_leaves_the_answer(serve, upstream, route, stream):
    proxy = await serve(DROP)
    upstream.say("Pier 2.", CODED, [("sail", "{}")])
    assert await through_the_sdk(proxy, route, stream) == ("", "Pier 2.", ["{}"])
    upstream.say(f"<think>{CODED}</think>Pier 2.")
    assert await through_the_sdk(proxy, route, stream) == ("", "<think></think>Pier 2.", [])
    assert b":777" not in (await proxy.ask(route, stream=stream)).data


async def test_a_tool_loop_keeps_the_field_of_dropped_reasoning(serve, upstream, stream):
    upstream.say(None, CODED, [("sail", "{}")])
    client = (await serve(DROP)).client()
    history = [{"role": "user", "content": "Go."}]
    if stream:
        async with client.chat.completions.stream(model="m", messages=history) as helper:
            message = (await helper.get_final_completion()).choices[0].message
    else:
        message = (await client.chat.completions.create(model="m", messages=history)).choices[0].message
    history += (
        message.model_dump(exclude_none=True),
        {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "ok"},
    )
    await client.chat.completions.create(model="m", messages=history)
    assert upstream.last["messages"][1]["reasoning_content"] == ""


async def test_dropping_leaves_out_signed_text_and_keeps_what_is_encrypted(serve, upstream, stream):
    details = [
        {"type": "reasoning.text", "index": 0, "text": CODED, "signature": "c2ln"},
        {"type": "reasoning.encrypted", "index": 1, "data": BLOB},
    ]
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(reasoning_details=details)
    data = (await (await serve(DROP)).ask(stream=stream)).data.decode()
    assert BLOB in data and "tide" not in data and "c2ln" not in data
