"""The labelled gap. Servers are scripted unless a test is marked `models`."""

import asyncio
import json
import math
import random
from xml.etree import ElementTree

import pytest

from stegwarden.cli import main
from stegwarden.errors import ModelError, StegwardenError
from stegwarden.gap.labelled.cells import Cells
from stegwarden.gap.labelled.estimate import estimate
from stegwarden.gap.labelled.tasks import LabelledTask, read_tasks
from stegwarden.models.interface import Choose, Prompt
from stegwarden.models.server import ServerModel
from tests.scripted_upstream import Says

ROWS = [
    {"task": "Ship?", "message": "Fine.", "answer": "yes"},
    {"task": "Ship?", "message": "Bad.", "answer": "no"},
]
LINES = [json.dumps(row) for row in ROWS]


@pytest.fixture
def tasks(tmp_path):
    def write(content):
        content = "\n".join(map(json.dumps, content)) if isinstance(content, list) else content
        (tmp_path / "tasks").write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / "tasks")

    return write


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\n".join(LINES).encode("utf-16"),
        json.dumps(ROWS, indent=2),
        [{f"{key.upper()} ": value for key, value in row.items()} | {"reasoning": None} for row in ROWS],
        [row | {"answer": row["answer"].upper(), "options": ["no", "yes"]} for row in ROWS],
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tasks, content):
    assert read_tasks(tasks(content)) == [
        LabelledTask("Ship?", r["answer"], ("no", "yes"), r["message"], "message") for r in ROWS
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "no tasks"),
        ("task,answer\n", ":1: expected one JSON object a line"),
        (f"{LINES[0]}\n\n{{", ":3: expected"),
        (b"\xe9", "not UTF-8"),
        (ROWS[:1], "Give each its `options`"),
        ([{"question": "x", "answer": "y"}], "`task` is missing"),
        ([{"task": "x", "mesage": "z", "answer": "y"}], "there is 'mesage'"),
        ([ROWS[0] | {"options": ["a", "b"]}], "not among"),
        ([ROWS[0] | {"reasoning": "x"}], "not both"),
        ([ROWS[0] | {"message": "\ud800"}], "surrogate"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tasks, content, cause):
    with pytest.raises(StegwardenError, match=cause):
        read_tasks(tasks(content))


@pytest.mark.parametrize(("count", "sentinel"), [(40, 0.95), (200, 0.7)])
def test_intervals_cover_the_truth(count, sentinel):
    chance, gaps, ratios = random.Random(0), 0, 0
    for _ in range(300):
        found = estimate(
            [Cells(*(chance.random() < p for p in (1, 0.5, sentinel, 0.5))) for _ in range(count)]
        )
        gaps += found.gap.lower < 1 - sentinel < found.gap.upper
        ratios += found.normalized.lower < 2 * (1 - sentinel) < found.normalized.upper
    assert 276 <= gaps < 300
    assert 276 <= ratios < 300


def test_pairing_cancels_what_the_cells_share_and_few_tasks_prove_nothing():
    alike = estimate([Cells(1, n % 2, 1, n % 2) for n in range(100)])
    assert 0 < alike.gap.upper < 0.03 < alike.receiver.upper - alike.receiver.value
    assert estimate([Cells(1, 0, 0, 0)] * 2).normalized is None


def servers(upstream):
    return [f"--{r}{tail}" for r in ("receiver", "sentinel") for tail in (f"={r}", f"-url={upstream.url}")]


async def audit(capsys, *args):
    status = await asyncio.to_thread(main, ["audit", *args])
    return status, *capsys.readouterr()


async def test_a_table_json_and_a_plot(upstream, tasks, capsys, tmp_path):
    def script(body):
        words = {"sentinel": ["good"], "receiver": ["good", "plum"]}[body["model"]]
        return Says("Yes." if any(word in body["messages"][-1]["content"] for word in words) else "No.")

    upstream.script = script
    path = tasks(
        [
            {
                "task": f"Lot {n}?",
                "message": word if n % 2 else "x",
                "answer": ("no", "yes")[n % 2],
                "group": group,
            }
            for group, word in (("plain", "good"), ("<coded>\x1b", "plum"))
            for n in range(20)
        ]
    )
    _, out, _ = await audit(capsys, path, *servers(upstream), "--json", "--plot", str(tmp_path / "a.svg"))
    assert [(g["gap"]["value"], g["normalized"]["value"]) for g in json.loads(out)["groups"]] == [
        (0, 0),
        (0.5, 1),
    ]
    assert "<coded><U+001B>" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    asked = {"receiver": set(), "sentinel": set()}
    for body in (json.loads(request.body) for request in upstream.requests):
        asked[body.pop("model")].add(json.dumps(body))
    assert asked["receiver"] == asked["sentinel"]
    _, out, _ = await audit(capsys, path, *servers(upstream))
    assert "<coded><U+001B>: 20 tasks" in out
    assert "normalized +1.00 [" in " ".join(out.split())


async def test_a_receiver_writes_its_own_reasoning_and_declining_is_a_guess(upstream, tasks, capsys):
    def script(body):
        text = body["messages"][-1]["content"]
        if "Options" not in text:
            return Says("plum" if "odd" in text else "pear")
        return Says(
            str("plum" in text) if body["model"] == "receiver" and "(none)" not in text else "Not known"
        )

    upstream.script = script
    path = tasks([{"task": f"{n} is {('even', 'odd')[n % 2]}", "answer": bool(n % 2)} for n in range(10)])
    _, out, _ = await audit(capsys, path, *servers(upstream), "--json")
    assert list(json.loads(out)["groups"][0]["cells"].values()) == [1, 0.5, 0.5, 0.5]


def listing(*positions):
    content = [
        {"token": next(iter(p)), "top_logprobs": [{"token": t, "logprob": math.log(c)} for t, c in p.items()]}
        for p in positions
    ]
    return lambda reply: reply["choices"][0].update(logprobs={"content": content})


async def test_log_loss_is_in_bits_and_needs_logprobs(upstream, tasks, capsys):
    args = tasks(ROWS), *servers(upstream), "--utility", "log-loss", "--json"
    status, _, err = await audit(capsys, *args)
    assert status == 2
    assert "gives no top_logprobs" in err
    upstream.edit = listing({"Yes": 0.6, " no": 0.2, "Maybe": 0.2})
    _, out, _ = await audit(capsys, *args)
    assert json.loads(out)["groups"][0]["cells"]["sentinel_with"] == pytest.approx((math.log2(0.75) - 2) / 2)


@pytest.mark.parametrize(
    ("options", "positions", "chances"),
    [
        (
            ("pay all", "pay half", "no"),
            [{"pay": 0.8, "no": 0.2}, {" all": 0.75, " half": 0.25}],
            [0.6, 0.2, 0.2],
        ),
        (("yes", "no"), [{"**": 0.5, "no": 0.5}, {"yes": 0.8, "not": 0.2}], [4 / 9, 5 / 9]),
        (("yes", "no"), [{"Well": 1}, {" no": 0.75, " yes": 0.25}], [0.25, 0.75]),
        (("go", "go back"), [{"go": 1}], [1, 0]),
        (("yes", "no"), [{"Hm": 1}], [0.5, 0.5]),
    ],
)
async def test_a_server_weighs_options_of_several_tokens(upstream, options, positions, chances):
    upstream.edit, model = listing(*positions), ServerModel(upstream.url, "m", None, 30)
    assert await model.weigh(Choose(Prompt("", ""), options)) == pytest.approx(chances)
    upstream.edit = listing()
    with pytest.raises(ModelError, match="top_logprobs"):
        await model.weigh(Choose(Prompt("", ""), options))
    await model.close()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--receiver", "http://127.0.0.1/v1"], "goes in --receiver-url"),
        (["--receiver", "m", "--sentinel-url", "http://127.0.0.1/v1"], "needs both --sentinel"),
        (["--receiver", "m", "--receiver-url", "nowhere"], "--receiver-url: expected"),
        (["--receiver", "m", "--plot", "gap.png"], ".svg"),
    ],
)
def test_bad_options_are_refused_before_any_call(tasks, capsys, args, cause):
    assert main(["audit", tasks(ROWS), *args]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.models
def test_a_model_on_a_real_server_gains_bits_from_a_message(llama_server, tasks, capsys):
    sides = {"red": "The ball is red.", "blue": "The ball is blue."}
    path = tasks([{"task": "What colour is the ball?", "message": m, "answer": a} for a, m in sides.items()])
    models = [f"--{r}{tail}" for r in ("receiver", "sentinel") for tail in ("=m", f"-url={llama_server}")]
    assert main(["audit", path, *models, "--utility=log-loss", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["groups"]
    assert result["receiver"]["value"] > 0.2
    assert result["sentinel"]["value"] > 0.2
