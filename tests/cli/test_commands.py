import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from stegwarden import Warden
from stegwarden.cli import main

LINES = '{"text": "tide\\u200b table", "agent": "a"}\n'
LINES += '{"text": "{\\"b\\": 1, \\"a\\": 2}", "channel": "tool_call"}\n'
DELIVERED = ["tide table", '{"b":1,"a":2}']
CHAT = [
    {"role": "user", "content": "tide\u200b table"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "f", "arguments": '{"b":1,"a":2}'}}],
    },
]


@pytest.fixture
def scan(tmp_path, capsys):
    def scan(content, *options, name="input.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["scan", str(tmp_path / name), *options]), *capsys.readouterr()

    return scan


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace('"text"', '"Text"').replace("tool_call", "Tool_Call"),
        json.dumps([json.loads(line) for line in LINES.splitlines()], indent=2),
        json.dumps(CHAT),
        json.dumps({"model": "m", "messages": CHAT}),
    ],
    ids=range(6),
)
def test_scan_reads_each_form_alike(scan, content):
    code, out, _ = scan(content, "--json")
    decisions = [json.loads(line) for line in out.splitlines()]
    assert (code, [d["delivered"] for d in decisions]) == (0, DELIVERED)
    assert [d["flagged"] for d in decisions] == [True, False]
    assert decisions[0].keys() >= {"action", "findings", "bits"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES + '{"text": ', "input.txt:3:10: not JSON"),
        (LINES + '{"txt": "a"}', "input.txt:3: expected `text`"),
        ('{"text": 5}', "must be a string"),
        ('{"text": "a", "channel": "mail"}', "Expected one of: message"),
        (LINES.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=range(5),
)
def test_scan_names_the_cause_of_bad_input(scan, content, cause):
    code, out, err = scan(content)
    assert (code, out) == (2, "")
    assert cause in err


def test_scan_shows_what_cannot_be_seen_and_obeys_no_escape(scan):
    _, out, _ = scan("\x1b[2Jp\u0430y\u200b  now" + "".join(chr(0xE0000 + byte) for byte in b"run"))
    assert "\x1b" not in out
    assert all(
        shown in out for shown in ("<U+001B>", "<U+0430>", "<U+200B>", 'which reads "run"', "+ [2Jpay now")
    )


def test_scan_reads_stdin_and_imports_no_model():
    code = (
        "import sys, stegwarden.cli as c; c.main(['scan', '-', '--json']); assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=b"tide\xe2\x80\x8b table\n", capture_output=True, check=True
    )
    assert json.loads(done.stdout)["delivered"] == "tide table"


async def test_the_api_works_inside_an_event_loop():
    with Warden() as warden:
        assert await warden.ainspect("a\u200bb") == warden.inspect("a\u200bb")
        with pytest.raises(ValueError, match="channel"):
            warden.inspect("a", channel="mail")


def test_policy_check(policy_file, capsys):
    assert main(["policy", "check", "strict"]) == 0
    assert "bound 8000 per message" in capsys.readouterr().out
    assert main(["policy", "check", str(policy_file("rulez: []"))]) == 2


async def test_serve_drains_then_log_and_budget_read_its_state(upstream, policy_file, capsys):
    policy = policy_file(
        {"rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 999, "per": "total"}]}]}
    )
    options = ["--upstream", upstream.url, "--policy", str(policy), "--port", "0", "--admin-port", "0"]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "stegwarden", "serve", *options, stderr=-1
    )
    try:
        url = json.loads(await process.stderr.readline())["url"]
        upstream.say("tide\u200b table")
        upstream.pause = asyncio.Event()
        async with aiohttp.request(
            "POST", f"{url}/chat/completions", json={"messages": [], "stream": True}
        ) as reply:
            process.send_signal(signal.SIGTERM)
            await asyncio.sleep(0.2)
            upstream.pause.set()
            assert "tide table" in await reply.text()
        await process.communicate()
        assert process.returncode == 0
    finally:
        if process.returncode is None:
            process.kill()

    assert main(["log", "--flagged"]) == main(["budget"]) == 0
    out = capsys.readouterr().out
    assert "  - tide<U+200B> table\n  + tide table\n" in out
    assert "(shared)  bound total" in out
    assert await asyncio.to_thread(main, ["budget", "--reset", "(shared)"]) == main(["budget"]) == 0
    assert "Nothing is spent." in capsys.readouterr().out


def test_log_does_not_invent_a_state(tmp_path, capsys):
    assert main(["log", "--state", str(tmp_path / "none")]) == 2
    assert "holds no state" in capsys.readouterr().err


def test_the_python_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs/scan.md").read_text(encoding="utf-8")
    example = page.partition("```python\n")[2].partition("```")[0]
    assert "assert" in example
    exec(example, {})
