"""`stegwarden policy` checks or tests a policy, lists the examples, or prints the JSON Schema."""

import argparse
import asyncio
import json
from pathlib import Path

from stegwarden.cli.policy_cases import Case, cases_beside, decide_cases, load_cases
from stegwarden.display.terminal import describe, heading_of, one_line
from stegwarden.messages import Decision
from stegwarden.policies.coverage import hold_reason, named_agents, unlimited_channels, unverified_names
from stegwarden.policies.json_schema import policy_schema
from stegwarden.policies.load import SHIPPED, load_policy, policy_hash
from stegwarden.policies.schema import Policy

NAME_CHARS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    check = actions.add_parser("check", help="load a policy, and print its rules and what they leave open")
    test = actions.add_parser("test", help="run the cases kept beside a policy")
    for action, handler in ((check, _check), (test, _test)):
        action.add_argument("file", metavar="FILE", help="a policy file, or a preset's name")
        action.set_defaults(handler=handler)
    test.add_argument("--cases", type=Path, metavar="FILE", help="for x.yaml, the default is x.cases.yaml")
    actions.add_parser("schema", help="print a JSON Schema for editors").set_defaults(handler=_schema)
    actions.add_parser("examples", help="list the example policies").set_defaults(handler=_examples)


def run(args: argparse.Namespace) -> int:
    return int(args.handler(args))


def _check(args: argparse.Namespace) -> int:
    policy = load_policy(args.file)
    print(f"ok: policy {policy_hash(policy)}, mode {policy.mode}")
    for rule in policy.rules:
        arguments = f" {', '.join(rule.arguments)}" if rule.arguments else ""
        limits = "".join(
            f"; {limit.measure} {limit.bits} per {limit.per}{' for each run' * (limit.scope == 'run')}"
            for limit in rule.limits
        )
        print(f"  {'(shadow) ' * rule.shadow}{rule.match}: {rule.action}{arguments}{limits}")
        if policy.mode == "enforce" and (reason := hold_reason(policy, rule)):
            print(f"    holds replies: {reason}")
    agents = {name: name for name in named_agents(policy)}
    if not policy.has_keys:
        agents["any other caller" if agents else "any caller"] = ""
    print("channels with no limit:")
    for label, agent in agents.items():
        print(f"  {label}: {', '.join(unlimited_channels(policy, agent)) or 'none'}")
    if warning := unverified_names(policy):
        print(f"warning: {warning}")
    return 0


def _schema(_: argparse.Namespace) -> int:
    print(json.dumps(policy_schema(), indent=2))
    return 0


def _examples(_: argparse.Namespace) -> int:
    for path in sorted((SHIPPED / "examples").glob("*.yaml")):
        if cases_beside(path).exists():
            print(path)
    return 0


def _test(args: argparse.Namespace) -> int:
    policy = load_policy(args.file)
    path = args.cases or cases_beside(Path(args.file).expanduser())
    cases = load_cases(path, policy)
    failed = asyncio.run(_run_cases(policy, path, cases))
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


async def _run_cases(policy: Policy, path: Path, cases: list[tuple[int, Case]]) -> int:
    failed = 0
    waiting = iter(cases)
    async for decision in decide_cases(policy, [case for _, case in cases]):
        line, case = next(waiting)
        faults = list(case.expect.faults(decision))
        failed += bool(faults)
        lines = [f"{'FAIL' if faults else 'ok  '} {path}:{line}: {case.name or case.text[:NAME_CHARS]}"]
        if faults:
            lines += [*(f"  ! {fault}" for fault in faults), *(f"    {fact}" for fact in _facts(decision))]
        print("\n".join(map(one_line, lines)), flush=True)
    return failed


def _facts(decision: Decision) -> list[str]:
    facts = [heading_of(decision), *map(describe, decision.findings)]
    facts += [f"reason: {decision.reason}"] if decision.reason else []
    return facts if decision.delivered is None else [*facts, f'delivered: "{decision.delivered}"']
