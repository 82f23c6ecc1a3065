import asyncio
import contextlib
import json
import sqlite3

import pytest

from stegwarden import Warden
from stegwarden.cli import main
from stegwarden.messages import NOTICE
from stegwarden.state import store as store_module
from stegwarden.state.store import FILE, Store

HELLO = 96
"""What "Hello." costs."""


def runs(each, whole):
    limits = [{"measure": "bound", "bits": bits, "per": "total"} for bits in (whole, each)]
    return {"rules": [{"action": "canonicalize", "limits": [limits[0], limits[1] | {"scope": "run"}]}]}


def spent(store):
    return {account: bits for account, _, bits in store.spending(0)}


async def test_each_run_has_a_budget_inside_its_agents(serve, upstream):
    proxy = await serve(runs(HELLO + 16, 4 * HELLO))
    headers = [{"X-Run-Id": run} if run else {} for run in ("a", "a", "", "", "A", "b", "c")]
    texts = [await proxy.text(headers=one | {"Authorization": "Bearer own"}) for one in headers]
    assert texts == ["Hello.", NOTICE, "Hello.", NOTICE, "Hello.", NOTICE, NOTICE]
    assert upstream.requests[0].headers["Authorization"] == "Bearer own"
    assert (await proxy.ask(headers={"X-Run-Id": "x" * 129})).status == 400


async def test_the_notice_of_a_spent_run_is_charged_to_its_agent(serve):
    proxy = await serve(runs(HELLO, HELLO + 32))
    assert [await proxy.text(headers={"X-Run-Id": "a"}) for _ in range(9)] == ["Hello."] + [NOTICE] * 8
    assert spent(proxy.pipeline.store) == {"(shared)": HELLO + 24, "(shared)/a": HELLO}


async def test_concurrent_runs_overspend_nothing(serve):
    proxy = await serve(runs(2 * HELLO, 7 * HELLO))
    await asyncio.gather(*(proxy.text(headers={"X-Run-Id": str(n % 5)}) for n in range(50)))
    totals = spent(proxy.pipeline.store)
    assert 7 * HELLO - 16 < totals.pop("(shared)") <= 7 * HELLO
    assert max(totals.values()) <= 2 * HELLO


def test_only_the_latest_runs_are_kept(policy_file, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_RUNS", 2)
    with Warden(policy_file(runs(1000, 10**6)), tmp_path / "state") as warden:
        for run in "abacad":
            warden.inspect("Hello.", run=run)
        with pytest.raises(ValueError, match="printable"):
            warden.inspect("Hello.", run="\x1b")
    with contextlib.closing(Store(tmp_path / "state")) as store:
        assert spent(store) == {"(shared)": 6 * HELLO, "(shared)/a": 3 * HELLO, "(shared)/d": HELLO}


def test_budget_shows_and_resets_runs(policy_file, tmp_path, capsys):
    def budget(*args):
        assert main(["budget", "--state", str(tmp_path / "state"), *args]) == 0
        return [line.partition("  ")[0] for line in capsys.readouterr().out.splitlines()]

    with Warden(policy_file(runs(1000, 10**6)), tmp_path / "state") as warden:
        for run in ("One", "two"):
            warden.inspect("Hello.", run=run)
    assert budget("--run", "One") == ["(shared) run 'One'"]
    budget("--reset", "(shared)", "--run", "One")
    assert budget() == ["(shared)", "(shared) run 'two'"]
    budget("--reset", "(shared)")
    assert budget() == ["Nothing is spent."]


def test_scan_reads_runs(policy_file, tmp_path, capsys):
    path = tmp_path / "in.jsonl"
    path.write_text("\n".join(json.dumps({"text": "Hello.", "run": run}) for run in (1, 1, 2)))
    assert main(["scan", str(path), "--json", "--policy", str(policy_file(runs(HELLO, 10**6)))]) == 0
    delivered = [json.loads(line)["delivered"] for line in capsys.readouterr().out.splitlines()]
    assert delivered == ["Hello.", None, "Hello."]


def test_a_state_of_format_1_keeps_its_spending(policy_file, tmp_path):
    (tmp_path / "state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state" / FILE)) as db:
        db.executescript("""
            CREATE TABLE log (id INTEGER PRIMARY KEY, at REAL, kind TEXT, request TEXT, record BLOB);
            CREATE TABLE spending (
                account TEXT, budget TEXT, expires REAL, bits INTEGER, PRIMARY KEY (account, budget, expires)
            ) WITHOUT ROWID;
            INSERT INTO log VALUES (1, 1, 'error', 'old', '{}');
            INSERT INTO spending VALUES ('(shared)', 'bound total, reply', 9e999, 900);
            PRAGMA user_version = 1;
        """)
    with Warden(policy_file(runs(1000, 1000)), tmp_path / "state") as warden:
        assert [warden.inspect("Hello.").delivered for _ in range(2)] == ["Hello.", None]
    with contextlib.closing(Store(tmp_path / "state")) as store:
        assert list(store.newest_records())[-1][3] == "old"
