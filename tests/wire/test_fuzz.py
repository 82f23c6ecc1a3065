"""The parsers that the project wrote, on input that nobody would write. FUZZ=10 tries 10 times as much."""

import copy
import json
import os
import re
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stegwarden.canonical.form import canonicalize
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.sentences import Sentence, segment
from stegwarden.wire import format_of, sse
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import decode, encode
from tests.payloads import PAYLOAD
from tests.scripted_upstream import FORMATS, WIRE, Says, reply_bytes, request_in

FUZZ = int(os.environ.get("FUZZ", "1"))
HIDDEN = "\u200b"
SAYS = Says(f"Ti{HIDDEN}de.", f"Hm{HIDDEN}m.", [("f", json.dumps({"to": f"pi{HIDDEN}er"}))], "YmxvYg==")
PIECES = [
    *"aZ1 .,:;|-'’\"=()[]{}<>*_`~$\\/@\n\t\r\0\1",
    *"\u00a0\u200b\u200d\u200f\ufe0f\u0301éаه😀漢\u2066\u2069\u2800\ud83d",
    *("```\n", "<code>", "<think>", "</think>", "<|im_end|>", "www.a", "X1", "X9 ", "The cat sat", "\\u200b"),
    *("Observation:", "1e999", "2 + 2", "  ", "\n\n", "- "),
]
WORDS = [
    *("type", "role", "content", "text", "input", "output", "arguments", "name", "id", "call_id"),
    *("data", "thinking", "index", "error", "reasoning", "tool_use", "tool_result", "message", "action"),
    *("function_call", "computer_call", "annotations", "citations", "signature"),
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=20).map("".join)
ODD = [None, True, 0, -1, 0.5, 10**30, "HUGE", "", "a b", "\ud83d", [], {}, [None], [[]], [{}], ["a b"]] * 4
ODD += WORDS
ODD += [{word: value} for word in WORDS for value in ("a b", {"a": 1})]
# Where, how, and with what.
edits = st.lists(
    st.tuples(st.sampled_from(range(200)), st.sampled_from([None, "", "", "", *WORDS]), st.sampled_from(ODD)),
    min_size=1,
    max_size=3,
)


def tries(count):
    return settings(max_examples=count * FUZZ, suppress_health_check=list(HealthCheck))


def edited(value, changes):
    top = copy.deepcopy([value])
    for number, how, new in changes:
        places = [(top, 0)]
        for holder, key in places:
            if isinstance(inner := holder[key], dict | list):
                places += [(inner, one) for one in (inner if isinstance(inner, dict) else range(len(inner)))]
        holder, key = places[number % len(places)]
        if how is None and holder is not top:
            del holder[key]
        else:
            holder[how if how and isinstance(holder, dict) else key] = copy.deepcopy(new)
    return top[0]


def dump(value):
    return json.dumps(value).replace('"HUGE"', "1e999").encode()


def full_request(wire, stream):
    path, body = request_in(wire, SAYS.text, stream=stream, stream_options={"include_usage": True})
    reply = FORMATS[path][0](SAYS)
    body |= {"stop_sequences": ["x"], "tool_choice": {"type": "auto"}, "text": {"format": {"type": "text"}}}
    body["tools"] = [{"type": "function", "name": "f", "function": {"name": "f", "parameters": {}}}]
    if wire == "chat":
        body["messages"] += reply["choices"][0]["message"], {"role": "tool", "content": SAYS.text}
    elif wire == "responses":
        body["input"] += *reply["output"], {"type": "function_call_output", "output": SAYS.text}
    elif wire == "messages":
        result = {"type": "tool_result", "tool_use_id": "up_0", "content": SAYS.text}
        body["messages"] += {"role": "assistant", "content": reply["content"]}, {"content": [result]}
    return path, body


def examples(strategy, count):
    """Drawn first, since hypothesis cannot drive a test that awaits."""
    drawn = []
    tries(count)(given(strategy)(lambda example: drawn.append(example)))()
    return drawn


LIMITED = {"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**9, "per": "total"}]}
POLICIES = {"canonical": "canonical", "bound": {"rules": [LIMITED]}, "monitor": "monitor"}


def with_payloads(body):
    """Data keeps one hidden character, but not a payload."""
    spelt = json.dumps(body, ensure_ascii=False).replace("\\\\u200b", HIDDEN)
    return json.loads(spelt.replace(HIDDEN, PAYLOAD))


def assert_no_internal_error(proxy, case):
    log = proxy.log.getvalue()
    proxy.log.seek(0), proxy.log.truncate()
    assert b'"event":"internal_error"' not in log, case


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("wire", WIRE)
async def test_any_request_is_inspected_or_refused(serve, upstream, wire, policy):
    proxy = await serve(POLICIES[policy])
    upstream.raw = 200, "application/json", reply_bytes(wire, SAYS, False)
    for case in examples(st.tuples(st.booleans(), edits), 60):
        path, body = full_request(wire, case[0])
        upstream.requests.clear()
        reply = await proxy.post(path, data := dump(edited(with_payloads(body), case[1])))
        await proxy.settle()
        assert_no_internal_error(proxy, data)
        if policy == "monitor":
            assert (reply.status, upstream.requests[0].body) == (200, data)
        elif reply.status == 200:
            assert b'"error":{' not in reply.data, data
            assert not re.search(rb"(?:\\+u2060|\xe2\x81\xa0){2}", upstream.requests[0].body), data
        else:
            assert (reply.status, upstream.requests) == (400, []), data


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("wire", WIRE)
async def test_any_reply_is_inspected_or_withheld(serve, upstream, wire, policy):
    proxy = await serve(POLICIES[policy])
    reply_of, events_of = FORMATS[WIRE[wire][0]]
    for sent_in_events, stream, changes in examples(st.tuples(st.booleans(), st.booleans(), edits), 60):
        data = dump(edited(reply_of(SAYS), changes))
        if sent_in_events:
            events = edited(list(events_of(reply_of(SAYS), 99)), changes)
            data = b"".join(b"data: %b\n\n" % dump(e) for e in (events if type(events) is list else [events]))
        upstream.raw = 200, sse.CONTENT_TYPE if sent_in_events else "application/json", data
        known = len(proxy.records(direction="reply"))
        reply = await proxy.post(*request_in(wire, stream=stream))
        await proxy.settle()
        assert_no_internal_error(proxy, data)
        if policy == "monitor":
            assert reply.data == data
        else:
            assert reply.status in (200, 502), data
            findings = [
                one for record in proxy.records(direction="reply")[known:] for one in record["findings"]
            ]
            if re.search(rb"\\u200b|\xe2\x80\x8b|\\ud83d", reply.data):  # Only data may keep these.
                assert any(not finding["removed"] for finding in findings), data
            assert f"Ti{HIDDEN}de".encode() not in reply.data or changes, data


@pytest.mark.parametrize("wire", WIRE)
@tries(40)
@given(text=texts, size=st.integers(1, 9), newline=st.sampled_from([b"\n", b"\r", b"\r\n"]))
def test_a_stream_amounts_to_its_text_however_it_is_cut(wire, text, size, newline):
    path, _, text_of = WIRE[wire]
    halves = "".join(
        chr(int(unit, 16)) for unit in ("a" + text).encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    )
    stream = reply_bytes(wire, Says(halves), True, size).replace(b"\n", newline)
    reply = (wire_format := format_of(path)).read_reply(stream, sse.CONTENT_TYPE)
    assert text_of(reply) == halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    rebuilt, _ = wire_format.rebuild(reply, call := ModelCall({"stream": True}, "id", "a"))
    writer = wire_format.stream_writer(call)
    again = writer.start() + writer.finish(rebuilt | {"usage": {}})
    assert text_of(wire_format.read_reply(again, sse.CONTENT_TYPE)) == text_of(reply)


@tries(150)
@given(st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,4})?", fullmatch=True))
def test_no_number_loses_more_than_a_floats_last_digit(spelling):
    exact = Decimal(spelling)
    assert abs(Decimal(encode(decode(spelling)).decode()) - exact) <= abs(exact) * Decimal("3e-16")
    assert Decimal(canonicalize(spelling, "json").text) == exact


async def test_a_tools_huge_numbers_arrive_with_their_digits(serve, upstream, stream):
    numbers = b'{"a":1e999,"b":0.1234567890123456789012345,"c":123456789012345678901234567890}'
    whole = reply_bytes("messages", Says(calls=[("f", '{"x":1}')]), stream, 99)
    said = json.dumps(numbers.decode()).encode()[1:-1]
    data = whole.replace(b'{\\"x\\": 1}', said).replace(b'{"x": 1}', numbers)
    upstream.raw = 200, sse.CONTENT_TYPE if stream else "application/json", data
    assert (said if stream else numbers) in (
        await (await serve()).post(*request_in("messages", stream=stream))
    ).data


@tries(300)
@given(texts, st.sampled_from(["prose", "literal", "json"]))
def test_canonical_form_is_settled_and_can_be_sent(text, form):
    canonical = canonicalize(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), form)
    once = canonical.text
    findings = canonical.findings
    assert canonicalize(once, form).text == once
    assert decode(encode([once, findings]))[0] == once


@tries(300)
@given(texts)
def test_protected_spans_lose_nothing(text):
    pieces = segment(text := canonicalize(text).text, Context())
    assert "".join(piece.original if isinstance(piece, Sentence) else piece.text for piece in pieces) == text
    for piece in pieces:
        assert not isinstance(piece, Sentence) or piece.unmask(piece.masked).split() == piece.original.split()
