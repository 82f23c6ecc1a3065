from stegwarden.wire.jsonrpc.a2a import A2a


def test_artifacts_are_gathered_apart_and_none_is_lost():
    def chunk(name, text, **fields):
        return {"artifactUpdate": {"artifact": {"artifactId": name, "parts": [{"text": text}]}, **fields}}

    working = {"statusUpdate": {"status": {"state": "TASK_STATE_WORKING"}}}
    a2a = A2a()
    assert [a2a.gather(event) for event in (chunk("a", "ti"), chunk("b", "wi"), working)] == [
        [],
        [],
        [working],
    ]
    assert a2a.gather(chunk("a", "de", append=True, lastChunk=True)) == [chunk("a", "tide", lastChunk=True)]
    assert a2a.gather(chunk("b", "fog")) == [chunk("b", "wi")]
    assert a2a.gather(None) == [chunk("b", "fog")]
