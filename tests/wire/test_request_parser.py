import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stegwarden.wire import request_parser
from stegwarden.wire.codec import decode, encode

LONG = {"content": "x" * 20_000}
items = st.lists(st.sampled_from([1, 12, "a", [], [[1]], {"messages": [1]}, LONG]), max_size=4)
endings = st.sampled_from(["}", ', "n": 1}', ', "messages": [7, 8]}', ', "messages": 1}', ", oops"])


def outcome(parse, body):
    try:
        return decode(encode(parse(body)))
    except ValueError:
        return "refused"


@settings(max_examples=400)
@given(st.lists(st.tuples(items, st.booleans(), endings), max_size=8), st.sampled_from([None, 1]))
def test_the_result_is_that_of_parsing_the_whole(requests, indent):
    parser = request_parser.RequestParser()
    for tail, echoed, ending in requests:
        history = json.dumps([LONG, *tail], indent=indent)
        echo = f', "tools": {history}' if echoed else ""
        body = f'{{"model": "m", "messages": {history}{echo}{ending}'.encode()
        assert outcome(lambda data: parser.parse(data, "messages"), body) == outcome(decode, body)


@pytest.mark.parametrize(("room", "reused"), [(10**6, True), (100, False)])
def test_a_growing_conversation_reuses_its_items_within_the_memory_allowed(monkeypatch, room, reused):
    monkeypatch.setattr(request_parser, "MAX_BYTES", room)
    parser = request_parser.RequestParser()
    first, second, third = (
        parser.parse(json.dumps({"input": [LONG, *range(count)]}).encode(), "input")["input"]
        for count in (2, 4, 6)
    )
    assert [decode(item) for item in third] == [LONG, *range(6)]
    assert (second[0] is third[0]) == reused
    assert len(first) == 3
