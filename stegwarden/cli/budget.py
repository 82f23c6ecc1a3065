"""`stegwarden budget` shows or resets what each account has spent."""

import argparse
import asyncio
import contextlib
import time

from stegwarden.cli.options import add_state
from stegwarden.errors import StegwardenError
from stegwarden.metering.budgets import SHARED
from stegwarden.state.store import RUN_MARK, Store


def configure(parser: argparse.ArgumentParser) -> None:
    add_state(parser)
    parser.add_argument(
        "--reset", metavar="AGENT", help=f"forget what it has spent; '{SHARED}' is all without keys"
    )
    parser.add_argument("--run", dest="run_id", metavar="ID", help="show or reset only this run's budgets")


def run(args: argparse.Namespace) -> int:
    with contextlib.closing(Store(args.state, create=False)) as store:
        if args.reset:
            run = "" if args.run_id is None else RUN_MARK + args.run_id
            asyncio.run(_reset(store, args.reset.casefold() + run, _show(args.reset + run)))
        else:
            lines = [
                f"{_show(account)}  {budget}: {spent}"
                for account, budget, spent in store.spending(time.time())
                if args.run_id is None or account.partition(RUN_MARK)[1:] == (RUN_MARK, args.run_id)
            ]
            print("\n".join(lines) or "Nothing is spent.")
    return 0


def _show(account: str) -> str:
    agent, is_run, run = account.partition(RUN_MARK)
    return f"{agent} run {run!r}" if is_run else agent


async def _reset(store: Store, account: str, name: str) -> None:
    if not store.refund(account):
        raise StegwardenError(f"{name} has spent nothing. `stegwarden budget` lists who has")
    await store.durable()
    print(f"{name} has spent nothing now.")
