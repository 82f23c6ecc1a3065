"""`stegwarden intercept` runs the proxy behind mitmproxy, for agents that take no base URL."""

import argparse
import contextlib
import importlib.util
from pathlib import Path

import uvloop

from stegwarden.cli.options import add_policy, add_state
from stegwarden.cli.serving import ServerLifecycle, port
from stegwarden.errors import StegwardenError
from stegwarden.intercept.destinations import Destination, Destinations
from stegwarden.policies.load import load_policy
from stegwarden.policies.rules import AGENT_NAME
from stegwarden.policies.schema import Policy
from stegwarden.proxy.server import Address, start
from stegwarden.state.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    destinations = parser.add_argument_group("where agents may go (each can be repeated)")
    for option, metavar, text in (
        ("--upstream", "URL", "a model API, such as https://api.openai.com/v1"),
        ("--mcp", "URL", "an MCP server"),
        ("--a2a", "NAME=URL", "an A2A server, and the agent that answers there"),
        ("--allow", "URL", "anything else, which passes uninspected and is counted"),
    ):
        destinations.add_argument(option, metavar=metavar, action="append", default=[], help=text)
    add_policy(parser)
    for option, kind, default, text in (
        ("--host", str, "127.0.0.1", "for agents"),
        ("--port", port, 8080, "for agents' HTTPS_PROXY"),
        (
            "--api-port",
            port,
            0,
            "for agents that can be given a base URL, as under `serve`; 0 is any free port",
        ),
        ("--admin-host", str, "127.0.0.1", "for /metrics"),
        ("--admin-port", port, 8788, "for /metrics"),
    ):
        parser.add_argument(option, type=kind, default=default, help=f"{text} (default: %(default)s)")
    parser.add_argument(
        "--ca-dir",
        type=Path,
        default="~/.mitmproxy",
        metavar="DIR",
        help="where mitmproxy keeps its certificate authority (default: %(default)s)",
    )
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="NAME",
        help="one more header that MCP and A2A servers need, forwarded uninspected",
    )
    add_state(parser)


def run(args: argparse.Namespace) -> int:
    policy = load_policy(args.policy)
    destinations = _places(args, policy)
    if not importlib.util.find_spec("mitmproxy"):
        raise StegwardenError("this needs Python 3.12 or newer, and stegwarden installed with [mitmproxy]")
    uvloop.run(_serve(policy, destinations, args))
    return 0


def _places(args: argparse.Namespace, policy: Policy) -> Destinations:
    named = [Destination.at("upstream", url) for url in args.upstream or filter(None, [policy.upstream])]
    named += (Destination.at("mcp", url) for url in args.mcp)
    for name, _, url in (text.partition("=") for text in args.a2a):
        if not AGENT_NAME.fullmatch(name):
            raise StegwardenError("--a2a: expected NAME=URL, such as writer=https://writer.example/a2a")
        named.append(Destination.at("a2a", url, name))
    if not named:
        raise StegwardenError("name what is to be inspected, with --upstream, --mcp or --a2a")
    return Destinations([*named, *(Destination.at("allow", url) for url in args.allow)])


async def _serve(policy: Policy, destinations: Destinations, args: argparse.Namespace) -> None:
    from stegwarden.intercept.server import intercept

    lifecycle = ServerLifecycle(args.policy)
    upstream = destinations.provider.url if destinations.provider else ""
    api = Address(args.host, args.api_port) if args.api_port else Address()
    address = Address(args.host, args.port)
    authority = args.ca_dir.expanduser()
    with contextlib.closing(Store(args.state)) as store:
        async with (
            start(policy, upstream, store, api, Address(args.admin_host, args.admin_port)) as proxy,
            intercept(proxy, destinations, address, authority, args.header),
        ):
            await lifecycle.run(proxy)
