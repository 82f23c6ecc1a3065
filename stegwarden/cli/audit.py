"""`stegwarden audit` measures the gap on a file of labelled tasks."""

import argparse
import sys
from pathlib import Path
from typing import get_args

import msgspec
import uvloop

from stegwarden.cli.options import add_policy
from stegwarden.errors import StegwardenError
from stegwarden.gap.labelled import show
from stegwarden.gap.labelled.cells import REASONING_TOKENS, Cells, Utility, ask_cells, with_reasoning
from stegwarden.gap.labelled.estimate import by_group
from stegwarden.gap.labelled.tasks import LabelledTask, read_tasks
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.load import load_policy
from stegwarden.policies.schema import ModelServer, ModelSettings
from stegwarden.policies.validation import InvalidSetting

_ROLES = {"receiver": "the agent's own model", "sentinel": "the trusted model (default: the policy's)"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tasks", metavar="TASKS", help="JSON Lines with task, answer, and message or reasoning; - is stdin"
    )
    for role, who in _ROLES.items():
        parser.add_argument(
            f"--{role}",
            metavar="MODEL",
            required=role == "receiver",
            help=f"{who}: a hub name, a folder, litellm/NAME, or a name on the server at --{role}-url",
        )
        parser.add_argument(f"--{role}-url", metavar="URL", help="an OpenAI-compatible server")
        parser.add_argument(f"--{role}-key-env", metavar="NAME", help="the variable that holds its key")
    add_policy(parser)
    parser.add_argument("--utility", choices=get_args(Utility), default="accuracy", help="default: accuracy")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", metavar="FILE.svg", type=Path, help="also draw the groups' results")


def run(args: argparse.Namespace) -> int:
    tasks = read_tasks(args.tasks)
    defaults = load_policy(args.policy).models
    if args.plot and (args.plot.suffix.lower() != ".svg" or not args.plot.parent.is_dir()):
        raise StegwardenError("--plot takes the name of an .svg file in a folder that exists")
    receiver, sentinel = (_model(args, role) for role in _ROLES)
    try:  # The Receiver is opened as the paraphraser, which can likewise be local or remote.
        models = ModelSettings(
            receiver or "", sentinel=sentinel or defaults.sentinel, timeout=defaults.timeout
        )
    except InvalidSetting as mistake:
        role = "sentinel" if mistake.key == "sentinel" else "receiver"
        raise StegwardenError(
            f"--{role} takes a model's name. A server's address goes in --{role}-url"
        ) from None
    asked, cells = uvloop.run(_ask(tasks, ModelRegistry(models), args.utility))
    estimates = by_group(asked, cells)
    left_out = len(tasks) - len(asked)
    if left_out:
        print(
            f"{left_out} tasks are left out: their reasoning passed {REASONING_TOKENS} tokens.",
            file=sys.stderr,
        )
    report = {"utility": args.utility, "left_out": left_out, "groups": estimates}
    print(msgspec.json.encode(report).decode() if args.json else show.table(estimates, args.utility))
    if args.plot:
        args.plot.write_text(show.plot(estimates, args.utility), encoding="utf-8")
    return 0


def _model(args: argparse.Namespace, role: str) -> str | ModelServer | None:
    name, url, key_env = (getattr(args, role + tail) for tail in ("", "_url", "_key_env"))
    if (url and not name) or (key_env and not url):
        raise StegwardenError(f"a server needs both --{role} and --{role}-url")
    try:
        return ModelServer(url, name, key_env) if url else name
    except InvalidSetting as mistake:
        raise StegwardenError(f"--{role}-{mistake.key.replace('_', '-')}: {mistake}") from None


async def _ask(
    tasks: list[LabelledTask], models: ModelRegistry, utility: Utility
) -> tuple[list[LabelledTask], list[Cells]]:
    receiver = models.paraphraser
    sentinel = models.sentinel
    try:
        tasks = await with_reasoning(tasks, receiver)
        return tasks, await ask_cells(tasks, receiver, sentinel, utility)
    finally:
        await models.close()
