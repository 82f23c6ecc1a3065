"""`stegwarden serve` runs the proxy until it is stopped."""

import argparse
import contextlib
import os

import uvloop

from stegwarden.cli.options import add_policy, add_state
from stegwarden.cli.serving import ServerLifecycle, port
from stegwarden.errors import StegwardenError
from stegwarden.policies.load import load_policy
from stegwarden.policies.schema import Policy
from stegwarden.policies.validation import InvalidSetting, check_url
from stegwarden.proxy.identity import GUARDRAIL_KEY
from stegwarden.proxy.server import Address, start
from stegwarden.state.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", metavar="URL", help="the provider, such as https://api.openai.com/v1")
    add_policy(parser)
    parser.add_argument("--host", default="127.0.0.1", help="for agents (default: %(default)s)")
    parser.add_argument("--port", type=port, default=8787, help="for agents (default: %(default)s)")
    parser.add_argument("--admin-host", default="127.0.0.1", help="for /metrics (default: %(default)s)")
    parser.add_argument("--admin-port", type=port, default=8788, help="for /metrics (default: %(default)s)")
    add_state(parser)


def run(args: argparse.Namespace) -> int:
    policy = load_policy(args.policy)
    upstream = args.upstream or policy.upstream or ""
    if not (upstream or policy.routes or os.environ.get(GUARDRAIL_KEY)):
        raise StegwardenError("name the provider with --upstream URL, or with `upstream` in the policy")
    try:
        check_url("upstream", upstream or None)
    except InvalidSetting as mistake:
        raise StegwardenError(f"--upstream: {mistake}") from None
    uvloop.run(_serve(policy, upstream, args))
    return 0


async def _serve(policy: Policy, upstream: str, args: argparse.Namespace) -> None:
    lifecycle = ServerLifecycle(args.policy)
    addresses = Address(args.host, args.port), Address(args.admin_host, args.admin_port)
    with contextlib.closing(Store(args.state)) as store:
        async with start(policy, upstream, store, *addresses) as proxy:
            await lifecycle.run(proxy)
