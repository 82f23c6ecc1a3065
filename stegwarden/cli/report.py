"""`stegwarden report` writes the incident report for a period of the decision log."""

import argparse
import contextlib
import math
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from stegwarden.cli.options import add_state
from stegwarden.display.terminal import utc
from stegwarden.errors import StegwardenError
from stegwarden.gap.statistics import Tally
from stegwarden.report.incident import gather
from stegwarden.report.page import render
from stegwarden.state.log import read_log
from stegwarden.state.store import Store

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,9}) ?([smhd])", text.strip().lower()):
        return time.time() - int(ago[1]) * _SECONDS[ago[2]]
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise argparse.ArgumentTypeError(
            "expected an age such as 6h, or a time such as 2027-01-31T14:00"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def configure(parser: argparse.ArgumentParser) -> None:
    add_state(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="(default: a new file, named by the time)"
    )
    for name, default in (("--since", -math.inf), ("--until", math.inf)):
        parser.add_argument(
            name, type=_moment, default=default, metavar="WHEN", help="an age (6h), or a UTC time"
        )
    parser.add_argument(
        "--agent",
        action="append",
        default=[],
        metavar="NAME",
        help="only its records, and its messages to others",
    )
    parser.add_argument(
        "--diffs",
        type=int,
        default=25,
        metavar="N",
        help="messages shown of each kind (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    with contextlib.closing(Store(args.state, create=False)) as store:
        tallies = {(one, two): msgspec.json.decode(data, type=Tally) for one, two, data in store.pairs()}
        incident = gather(read_log(store), tallies, args.since, args.until, args.agent, args.diffs)
    if incident.start > incident.end:
        raise StegwardenError("no records match, so no report was written")
    page = render(incident)
    path = args.output or Path(f"stegwarden-{utc(time.time(), '%Y%m%d-%H%M%S')}.html")
    # It holds the originals of what was withheld, so it is as private as the state.
    with open(path, "w" if args.output else "x", encoding="utf-8", opener=_private) as file:
        file.write(page)
    print(path)
    return 0


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
