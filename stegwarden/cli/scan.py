"""`stegwarden scan` runs the pipeline over a file of messages."""

import argparse
import json
import sys
from collections import Counter

import msgspec
from tqdm import tqdm

from stegwarden.api import Warden
from stegwarden.cli.detect_option import add_detect, with_detectors
from stegwarden.cli.options import add_policy
from stegwarden.display.terminal import explain, one_line
from stegwarden.policies.load import load_policy
from stegwarden.transcripts.reader import read_messages


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="plain text, JSON Lines or a message list; - for stdin")
    add_policy(parser)
    add_detect(parser)
    parser.add_argument("--json", action="store_true", help="print one decision a line, in input order")


def run(args: argparse.Namespace) -> int:
    with Warden(with_detectors(load_policy(args.policy), args.detect)) as warden:
        messages = read_messages(args.file, requests="replay" in warden.policy.detectors.use)
        flagged = changed = withheld = 0
        unscreened = 0
        causes = Counter[str]()
        with tqdm(warden.stream(messages), total=len(messages), unit="msg", delay=1, disable=None) as bar:
            for number, decision in enumerate(bar, 1):
                flagged += decision.flagged
                unscreened += decision.unscreened
                causes.update(
                    f"{r.detector} {r.status}: {r.reason}" for r in decision.readings if r.covered < 1
                )
                withheld += decision.delivered is None
                changed += decision.delivered not in (None, decision.original)
                if args.json:
                    print(json.dumps(msgspec.to_builtins(decision)))
                elif lines := explain(decision, sys.stdout.isatty()):
                    bar.write("\n".join([f"#{number} {one_line(decision.agent)} {lines[0]}", *lines[1:], ""]))
    summary = f"{len(messages)} scanned: {flagged} flagged, {changed} changed, {withheld} withheld"
    if unscreened:
        summary += f", {unscreened} not fully screened"
        summary += "".join(f"\n  {count} x {one_line(cause)}" for cause, count in causes.most_common(5))
    print(summary, file=sys.stderr if args.json else sys.stdout)
    return 0
