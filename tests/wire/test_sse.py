from stegwarden.wire.sse import Event, EventParser

STREAM = (
    b'\xef\xbb\xbfid: 7\r\ndata: {"a":\r\ndata:1}\r\n\r\n: ping\n\nevent: error\rdata: x\r\rdata: cut short'
)


def test_where_a_stream_is_cut_does_not_matter():
    for chunks in (*([STREAM[:n], STREAM[n:]] for n in range(len(STREAM))), [bytes([b]) for b in STREAM]):
        events = EventParser()
        found = [event for chunk in chunks for event in events.feed(chunk)]
        assert found == [Event(b'{"a":\n1}', id=b"7"), Event(b"x", b"error")]
