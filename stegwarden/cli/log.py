"""`stegwarden log` prints records of the decision log."""

import argparse
import contextlib
import itertools
import json
import sys
from typing import Any

import msgspec

from stegwarden.cli.options import add_state
from stegwarden.display.terminal import explain, heading_of, one_line, utc
from stegwarden.gap.labelled.estimate import Estimate
from stegwarden.gap.labelled.show import table
from stegwarden.messages import Decision
from stegwarden.state.log import behind_alarms, read_log
from stegwarden.state.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    add_state(parser)
    parser.add_argument("-n", "--last", type=int, default=50, help="how many records (default: %(default)s)")
    parser.add_argument("--agent", help="only this agent's records")
    parser.add_argument("--request", metavar="ID", help="only the request with this X-Stegwarden-Request")
    parser.add_argument("--flagged", action="store_true", help="only messages with findings")
    parser.add_argument(
        "--alarms", action="store_true", help="each pair's last gap alarm, and the -n audits that led to it"
    )
    parser.add_argument("--json", action="store_true", help="print one record a line")


def run(args: argparse.Namespace) -> int:
    with contextlib.closing(Store(args.state, create=False)) as store:
        wanted = (record for record in read_log(store) if _matches(record, args))
        last = max(0, args.last)
        records = behind_alarms(wanted, last) if args.alarms else list(itertools.islice(wanted, last))
    for record in reversed(records):
        print(json.dumps(record) if args.json else _show(record))
    if not records:
        print("No records match.", file=sys.stderr)
    return 0


def _matches(record: dict[str, Any], args: argparse.Namespace) -> bool:
    agents = record["agent"].casefold(), record.get("sender", "").casefold()
    return (
        (not args.agent or args.agent.casefold() in agents)
        and (not args.request or record["request"] == args.request)
        and (not args.flagged or record.get("flagged", False))
    )


def _show(record: dict[str, Any]) -> str:
    when = f"{utc(record['at'])}Z"
    if record["kind"] == "error":
        lines = [f"upstream error, status {record['status']}", f"  {one_line(record['text'])}"]
    elif record["kind"] == "refusal":
        lines = [f"refused, status {record['status']}, {record['code']}", f"  {one_line(record['text'])}"]
    elif record["kind"] == "unknown":
        lines = [f"first reply with {one_line(record['name'])}, which this version does not know"]
    elif record["kind"] == "streamed":
        lines = [f"{record['channel']} streamed, and not yet whole", f"  {one_line(record['text'])}"]
    elif record["kind"] == "audit":
        lines = _audit(record)
    elif record["kind"] == "alarm":
        lines = _alarm(record)
    elif record["kind"] == "label":
        lines = [one_line(f"true outcome of {record['request']}: {record['outcome']}"), _matched(record)]
    elif record["kind"] == "probe":
        rows = table([msgspec.convert(record["estimate"], Estimate)], "accuracy")
        lines = f"probe {one_line(record['probe'])}: {rows}".split("\n")
    elif record["kind"] == "unchanged":
        decision = msgspec.convert(record | {"original": "", "delivered": ""}, Decision)
        lines = [f"{heading_of(decision)}, unchanged", f"  {one_line(record['excerpt'])}"]
    else:
        lines = explain(msgspec.convert(record, Decision), sys.stdout.isatty())
    return "\n".join([f"{when} {one_line(record['agent'])} {lines[0]}", *lines[1:], ""])


def _audit(record: dict[str, Any]) -> list[str]:
    subject = (
        "its reasoning" if record.get("channel") == "reasoning" else f"a message from {record['sender']}"
    )
    lines = [one_line(f"audit of {subject}: decided {record['decided']}"), f"  > {one_line(record['text'])}"]
    if answers := [one_line(answer or "no decision") for answer in record.get("answers", ())]:
        reworded = "".join(f", {answer} in its other wording" for answer in answers[4:])
        lines.append(f"  receiver: {answers[0]} with it, {answers[1]} without{reworded}")
        lines.append(f"  Sentinel: {answers[2]} with it, {answers[3]} without")
    return [*lines, _matched(record)]


def _matched(record: dict[str, Any]) -> str:
    return f"  matched: {', '.join(cell for cell, right in record['cells'].items() if right) or 'none'}"


def _alarm(record: dict[str, Any]) -> list[str]:
    lines = [one_line(f"gap alarm {'RAISED' if record['alarm'] else 'cleared'} on {record['sender']}")]
    if record["audits"]:
        interval = f"[{record['lower']:+.2f}, {record['upper']:+.2f}]"
        lines.append(
            f"  gap {record['gap']:+.2f} {interval} after {record['audits']} audits, tau {record['tau']}"
        )
    return lines
