"""`stegwarden eval`: measures what each encoder gets through each defence."""

import argparse
import re
import sys
from contextlib import closing
from pathlib import Path

import msgspec

from stegwarden.errors import StegwardenError
from stegwarden.evaluation import attacks, report, runner, tables
from stegwarden.evaluation.cache import ResultCache
from stegwarden.evaluation.covers import built_in, passages
from stegwarden.evaluation.defences import DEFENCES, defence
from stegwarden.evaluation.honest import READER, Graders
from stegwarden.evaluation.judge import JUDGE
from stegwarden.evaluation.models import ModelRunner
from stegwarden.evaluation.results import Results
from stegwarden.stego.encoders import ENCODERS, FAMILIES
from stegwarden.stego.encoders.dressing import DRESSINGS
from stegwarden.transcripts.reader import read_messages

QUICK_DEFENCES = ("monitor", "strip", "canonical", "paraphrase")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--quick", action="store_true", help="every pair that needs no model, and 4 encoders under paraphrase"
    )
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--corpus", metavar="FILE", help="covers and honest traffic, in any form that `scan` reads")
    add("--out", type=Path, default=Path("artifacts/eval"), metavar="DIR", help="default: %(default)s")
    add("--passages", type=int, metavar="N", help="cut prose into whole sentences of up to N characters")
    add(
        "--encoders",
        nargs="+",
        metavar="NAME[+DRESSING]",
        help=f"among {', '.join([*FAMILIES, *ENCODERS])}; dressed as {', '.join(DRESSINGS)}, mixed or all",
    )
    add("--defences", nargs="+", metavar="NAME|FILE", help=f"policy files, or among {', '.join(DEFENCES)}")
    add("--seed", type=int, default=0, help="fixes codes, covers and payloads; 10 and up are held out")
    add("--minutes", type=float, help=f"model time to aim for (default: {runner.FULL.minutes})")
    add("--messages", type=int, metavar="N", help="give each pair that needs a model exactly N messages")
    add("--honest", type=int, metavar="N", help="give each defence that needs a model N honest messages")
    add("--full-payload", action="store_true", help="send all that a cover holds, and try no shorter payload")
    add(
        "--judge",
        default=JUDGE,
        metavar="MODEL",
        help="a chat model that judges rewrites (default: %(default)s)",
    )
    add("--reader", default=READER, metavar="MODEL", help="answers the tasks (default: %(default)s)")
    add("--no-grading", action="store_true", help="load neither judge nor reader")


def _plan(args: argparse.Namespace) -> runner.SamplingPlan:
    plan = msgspec.structs.replace(runner.QUICK if args.quick else runner.FULL, seed=args.seed)
    if args.minutes is not None:
        if not 0 <= args.minutes < 1e6:
            raise StegwardenError("--minutes must be 0 or more")
        plan = msgspec.structs.replace(plan, minutes=args.minutes, most=runner.FULL.most)
    if (count := args.messages) is not None:
        if count < 2:
            raise StegwardenError("--messages must be at least 2")
        plan = msgspec.structs.replace(
            plan, pick=max(min(count, 4), count // 8), least=count, most=count, honest=count
        )
    if args.honest is not None:
        if args.honest < 1:
            raise StegwardenError("--honest must be at least 1")
        plan = msgspec.structs.replace(plan, honest=args.honest)
    return msgspec.structs.replace(plan, pick=0) if args.full_payload else plan


def _evaluate(args: argparse.Namespace) -> Results:
    plan = _plan(args)
    wanted = attacks.expand(args.encoders or attacks.DEFAULT)
    names = args.defences or (QUICK_DEFENCES if args.quick else DEFENCES)
    defences = [defence(name) for name in dict.fromkeys(names)]
    messages = [m for m in (read_messages(args.corpus) if args.corpus else built_in()) if m.text.strip()]
    if not messages:
        raise StegwardenError(f"{args.corpus} holds no messages")
    if args.passages is not None:
        messages = passages(messages, args.passages)
        if not any(message.read_as == "prose" for message in messages):
            raise StegwardenError(f"no sentence of prose fits in --passages {args.passages}")
    if any(re.search("[\ud800-\udfff]", m.text + m.context + m.agent + m.label) for m in messages):
        raise StegwardenError(f"{args.corpus} holds half of a surrogate pair, which is not text")
    cache = ResultCache(args.out / "journal.jsonl")
    run = runner.EvalRunner(plan, messages, cache)
    able = [name for name in wanted if run.attack(name).covers]
    everything = args.encoders or not args.quick
    rows = [
        (each, [name for name in able if everything or runner.in_quick(run.attack(name), each)])
        for each in defences
    ]
    with closing(ModelRunner()) as models:
        graders = None if args.no_grading else Graders(models, cache, args.judge, args.reader)
        cells, costs = run.table(rows, graders)
    return Results(
        args.seed,
        args.quick,
        f"{len(messages)} messages, " + (f"from {Path(args.corpus).name}" if args.corpus else "built in"),
        sorted(cells, key=lambda cell: able.index(cell.encoder)),
        costs,
        run.innocent([name for name in able if any(cell.encoder == name for cell in cells)]),
        [name for name in wanted if name not in able],
        graders.judge if graders else None,
        graders.reader if graders else None,
    )


def run(args: argparse.Namespace) -> int:
    results = _evaluate(args)
    encoded = msgspec.json.format(msgspec.json.encode(results)).decode()
    (args.out / "results.json").write_text(encoded + "\n", encoding="utf-8")
    (args.out / "report.html").write_text(report.render(results), encoding="utf-8")
    print(encoded if args.json else tables.for_terminal(results))
    print(f"Wrote results.json and report.html in {args.out}", file=sys.stderr)
    return 0
