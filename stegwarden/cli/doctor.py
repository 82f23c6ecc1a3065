"""`stegwarden doctor` checks a policy and its surroundings, and sends a test message."""

import argparse
import asyncio
import contextlib
import io
import sys
from collections.abc import AsyncIterator

import aiohttp
from msgspec import structs

from stegwarden.cli.options import add_policy, add_state
from stegwarden.display.terminal import one_line
from stegwarden.doctor import settings
from stegwarden.doctor.check import Check
from stegwarden.doctor.end_to_end import AGENT, EndToEndCheck
from stegwarden.doctor.models import check_models
from stegwarden.errors import PolicyError, StateError, StegwardenError
from stegwarden.policies.keys import read_key
from stegwarden.policies.load import load_policy, policy_hash
from stegwarden.policies.schema import Policy
from stegwarden.policies.validation import InvalidSetting, check_url, check_variable
from stegwarden.proxy.server import Address, start
from stegwarden.state.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    parser.add_argument("--upstream", metavar="URL", help="the provider, if the policy does not name it")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help="send a test message to it (default: the only one listed)",
    )
    parser.add_argument(
        "--key-env",
        metavar="VARIABLE",
        help="where callers bring the provider's key, the variable that has it",
    )
    parser.add_argument("--proxy", metavar="URL", help="test this running proxy, in place of a temporary one")
    add_state(parser)


def run(args: argparse.Namespace) -> int:
    try:
        check_url("upstream", args.upstream)
        check_url("proxy", args.proxy)
        check_variable("key-env", args.key_env)
    except InvalidSetting as mistake:
        raise StegwardenError(f"--{mistake.key}: {mistake}") from None
    try:
        policy = load_policy(args.policy)
    except PolicyError as error:
        _show(Check("FAIL", "policy", str(error)), [])
        return 1
    return asyncio.run(_run(policy, args))


async def _run(policy: Policy, args: argparse.Namespace) -> int:
    keys = settings.secrets(policy, args.key_env)
    levels = []
    async for check in _checks(policy, args):
        _show(check, keys)
        levels.append(check.level)
    print(f"\n{levels.count('FAIL')} failed, {levels.count('warn')} to look at, {levels.count('ok')} ok")
    return int("FAIL" in levels)


def _show(check: Check, keys: list[str]) -> None:
    """Print a check with keys blanked out, since it may quote a server that echoed one."""
    text = check.text
    for key in keys:
        text = text.replace(key, "[key]")
    print(f"{check.level:4}  {check.topic:11}  {one_line(text)}", flush=True)


async def _checks(policy: Policy, args: argparse.Namespace) -> AsyncIterator[Check]:
    upstream = args.upstream or policy.upstream
    yield Check("ok", "policy", f"{args.policy}: mode {policy.mode}, hash {policy_hash(policy)}")
    keys = settings.check_keys(policy)
    for check in (*keys, settings.check_audits(policy)):
        yield check
    for check in settings.check_environment(policy, upstream, args.proxy):
        yield check
    if not (upstream or policy.routes or args.proxy):
        yield Check("FAIL", "upstream", "name it with --upstream URL, or with `upstream` in the policy")
    elif any(check.topic == "keys" for check in keys):
        yield Check("skip", "message", "the upstream, the models and a test message need the keys")
    else:
        try:
            async for check in _live_checks(policy, upstream or "", args):
                yield check
        except StegwardenError as error:
            yield Check("FAIL", "state" if isinstance(error, StateError) else "start", str(error))


async def _live_checks(policy: Policy, upstream: str, args: argparse.Namespace) -> AsyncIterator[Check]:
    keys = {name: read_key(agent.key_env) for name, agent in policy.agents.items() if agent.key_env}
    keys = keys or {AGENT: read_key(args.key_env) if args.key_env else ""}
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(args.state, create=not args.proxy)))
        await store.probe()
        yield Check("ok", "state", "it can be written")
        if url := args.proxy:
            yield Check(
                "skip", "models", "the running proxy has its own. Its /readyz says if they are loaded"
            )
        else:
            store = stack.enter_context(contextlib.closing(Store()))  # So that the test spends no budget.
            proxy = await stack.enter_async_context(
                start(_without_probes(policy), upstream, store, Address(), Address(), log_file=io.BytesIO())
            )
            url = proxy.url
            if not (await asyncio.wait([proxy.ready], timeout=2))[0]:
                print("Loading the policy's models. The first time, they are downloaded.", file=sys.stderr)
            async for check in check_models(proxy):
                yield check
        session = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()))
        end_to_end = EndToEndCheck(session, url, store, keys)
        async for check in end_to_end.run(args.model, policy.routes, bool(upstream) or not policy.routes):
            yield check


def _without_probes(policy: Policy) -> Policy:
    """A proxy runs its probes as it starts. Those of a temporary proxy would escape the real daily cap."""
    return structs.replace(policy, audit=policy.audit and structs.replace(policy.audit, probes={}))
