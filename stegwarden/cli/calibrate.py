"""`stegwarden calibrate` sets the detectors' thresholds from a file of honest messages."""

import argparse
import math
import sys
from pathlib import Path

from msgspec import structs
from tqdm import tqdm

from stegwarden.api import Warden
from stegwarden.cli.detect_option import add_detect, with_detectors
from stegwarden.cli.options import add_policy
from stegwarden.detectors.thresholds import fit
from stegwarden.errors import StegwardenError
from stegwarden.policies.calibration import (
    VERSION,
    Calibration,
    models_of,
    read_calibration,
    write_calibration,
)
from stegwarden.policies.load import load_policy
from stegwarden.transcripts.reader import read_messages

MIN_MESSAGES = 20
DEFAULT_FILE = "calibration.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="honest messages, in any form that `scan` reads")
    add_policy(parser)
    add_detect(parser)
    parser.add_argument(
        "--false-alarms",
        type=_rate,
        default=0.005,
        metavar="RATE",
        help="the share of honest messages that may be flagged, as 0.005 or 0.5%% (the default)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"default: the file that the policy names, or {DEFAULT_FILE}",
    )


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 0.5:
        raise argparse.ArgumentTypeError("expected a share above 0 and below a half, such as 0.005 or 0.5%")
    return rate


def run(args: argparse.Namespace) -> int:
    policy = with_detectors(load_policy(args.policy, calibrated=False), args.detect)
    names = policy.detectors.use
    named = policy.detectors.calibration
    output: Path = args.output or Path(named or DEFAULT_FILE)
    if not names:
        raise StegwardenError("the policy uses no detector: list some under `detectors.use`")
    if not output.parent.is_dir():
        raise StegwardenError(f"there is no folder {output.parent} to write the calibration in")
    if output.exists() and output.stat().st_size:
        read_calibration(output)  # Nothing but a calibration is overwritten.
    messages = [m for m in read_messages(args.file, requests="replay" in names) if m.text.strip()]
    if len(messages) < MIN_MESSAGES:
        raise StegwardenError(
            f"calibrating takes at least {MIN_MESSAGES} messages, and there are {len(messages)}"
        )

    # Only the detectors' scores are needed, so the rules and the model meter are left out.
    screening = structs.replace(
        policy, rules=load_policy().rules, models=structs.replace(policy.models, meter=None)
    )
    with Warden(screening) as warden:
        decisions = list(
            tqdm(warden.stream(messages), total=len(messages), unit="msg", delay=1, disable=None)
        )
    found = fit(decisions, names, args.false_alarms)
    write_calibration(
        output, Calibration(VERSION, len(messages), found.rate, found.thresholds, models_of(policy))
    )

    for name, threshold in found.thresholds.items():
        scored = sum(r.detector == name and r.score is not None for one in decisions for r in one.readings)
        overridden = ", overridden by the policy's `thresholds`" * (name in policy.detectors.thresholds)
        print(f"{name:12}above {threshold:.2f}, from {scored} messages{overridden}")
    print(f"{found.flagged} of {len(messages)} are flagged. Expect {found.rate:.2%} on traffic like this.")
    section = f"detectors: {{use: [{', '.join(names)}], calibration: {output}}}"
    print(f"Wrote {output}." + ("" if named else f" To use it, add to a policy: {section}"))
    if found.rate > args.false_alarms:
        needed = math.ceil(len(names) / args.false_alarms)
        cause = f"That takes at least {needed} that every detector can judge"
        cause += f", and canonical form alone flags {found.flagged} of these" * bool(found.flagged)
        print(f"stegwarden: these messages cannot show {args.false_alarms:.2%}. {cause}", file=sys.stderr)
    return 0
