"""Records as releases with state format 1 and 2 wrote them, read through today's types."""

import contextlib
import json
import sqlite3
import time

from stegwarden.state.sqlite import FILE
from stegwarden.state.store import Store

SAID = {"type": "message", "role": "assistant", "content": "Pier 2."}
RESPONSE = {"at": 1, "parent": None, "follows_output": False, "input": [], "output": [SAID]}
ANSWERS = {
    "request": "r1",
    "channel": "message",
    "pair": ["a", "b"],
    "basis": "",
    "options": ["yes", "no"],
    "answers": ["yes", "no", "no", "no"],
}
ROWS = [
    ("call_ours", "a", "call_theirs"),
    ("response\na\nresp_1", "a", json.dumps(RESPONSE)),
    ("audit message r1", "", json.dumps(ANSWERS)),
    ("label r2", "", "yes"),
]


async def test_released_records_are_still_found(serve, upstream, tmp_path, monkeypatch):
    Store(tmp_path / "state").close()
    with contextlib.closing(sqlite3.connect(tmp_path / "state" / FILE)) as database, database:
        database.executemany(f"INSERT INTO handles VALUES (NULL, {time.time()}, ?, ?, ?)", ROWS)
    monkeypatch.setenv("KEY", "sk-a")
    proxy = await serve({"agents": {"a": {"key_env": "KEY"}}}, state=tmp_path / "state")
    result = {"type": "function_call_output", "call_id": "call_ours", "output": "Done."}
    await proxy.ask("responses", [result], headers={"x-api-key": "sk-a"}, previous_response_id="resp_1")
    assert upstream.last["input"] == [SAID, result | {"call_id": "call_theirs"}]
    labels = [{"request": name, "outcome": "yes"} for name in ("r1", "r2")]
    async with proxy.session.post(
        f"{proxy.running.admin_url}/gap/labels", json=labels, headers=proxy.as_operator
    ) as reply:
        assert await reply.json() == {"counted": 1, "waiting": 0, "repeated": 1, "not_an_option": 0}
