"""The option by which `scan` and `calibrate` add detectors to a policy's."""

import argparse

from msgspec import structs

from stegwarden.detectors.base import TextDetector
from stegwarden.detectors.screening import detector
from stegwarden.errors import PolicyError
from stegwarden.policies.detectors import NAMES, known
from stegwarden.policies.schema import Policy
from stegwarden.policies.validation import InvalidSetting


def add_detect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detect",
        default="",
        metavar="NAME,...",
        help=f"detectors to add to the policy's: {', '.join(NAMES)}, or quick for all that need no model",
    )


def with_detectors(policy: Policy, option: str) -> Policy:
    """The policy, with the detectors that `--detect` names added to its own."""
    use = list(policy.detectors.use)
    for name in option.replace(",", " ").lower().split():
        use += (
            [one for one in NAMES if isinstance(detector(one), TextDetector)] if name == "quick" else [name]
        )
    try:
        policy = structs.replace(policy, detectors=structs.replace(policy.detectors, use=known("use", use)))
    except InvalidSetting as mistake:
        raise PolicyError(f"--detect: {mistake}") from None
    return policy
