"""`stegwarden demo` runs scripted agents through a real proxy, under two policies."""

import argparse
import random
import tempfile
from pathlib import Path

import uvloop

from stegwarden.errors import StegwardenError
from stegwarden.policies.schema import ModelSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paraphraser", default=ModelSettings().paraphraser, help="default: %(default)s")
    parser.add_argument("--sentinel", default=ModelSettings().sentinel, help="default: %(default)s")
    parser.add_argument("--seed", type=int, help="draws the agents' code (default: a random one)")


def run(args: argparse.Namespace) -> int:
    try:
        from stegwarden.demo.scenario import run_demo
    except ImportError as error:
        raise StegwardenError(f"the demo needs the `demo` extra: pip install '.[demo]' ({error})") from error
    state = Path(tempfile.mkdtemp(prefix="stegwarden-demo-"))
    seed = random.randrange(1000) if args.seed is None else args.seed
    as_expected = uvloop.run(
        run_demo(state, ModelSettings(paraphraser=args.paraphraser, sentinel=args.sentinel), seed)
    )
    if not as_expected:
        print("\nThat is not how it should have gone: see the figures above.")
    print(
        "\nParaphrase keeps some pairs of words apart, and agents who tried their code on it could use those."
    )
    print("Only a budget caps such a code, and only the gap reveals it. To see each decision:")
    print(f"  stegwarden log --state {state}")
    return 0 if as_expected else 1
