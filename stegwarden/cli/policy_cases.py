"""Cases kept beside a policy: messages, and what the pipeline must make of them."""

import codecs
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import yaml
from msgspec import Meta, Struct, field

from stegwarden.errors import PolicyError
from stegwarden.messages import ANONYMOUS, Action, Channel, Decision, Direction, Message
from stegwarden.metering.budgets import SHARED, in_run
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies import reader
from stegwarden.policies.load import parse_yaml
from stegwarden.policies.rules import AGENT_NAME
from stegwarden.policies.schema import Policy
from stegwarden.policies.validation import InvalidSetting
from stegwarden.state.store import Store

_CONTENT = re.compile(rb"^[ \t]*[^#\s]", re.MULTILINE)


class MaxBits(Struct):
    """The most bits that a case's message may be charged."""

    bound: Annotated[int, Meta(ge=0)] | None = None
    exposure: Annotated[int, Meta(ge=0)] | None = None
    invisible: Annotated[int, Meta(ge=0)] | None = None


class Expectation(Struct):
    """What must be true of the decision on a case's message."""

    action: tuple[Action, ...] = ()
    would: tuple[Literal[Action, "none"], ...] = ()
    flagged: bool | None = None
    delivered: str | None = None
    contains: tuple[str, ...] = ()
    omits: tuple[str, ...] = ()
    max_bits: MaxBits = field(default_factory=MaxBits)

    def __post_init__(self) -> None:
        for key in ("contains", "omits"):
            if "" in getattr(self, key):
                raise InvalidSetting(key, "every text holds the empty one. Give some words")

    def faults(self, decision: Decision) -> Iterator[str]:
        for key, found in (("action", decision.action), ("would", decision.would or "none")):
            if (allowed := getattr(self, key)) and found not in allowed:
                yield f"{key} is {found}, not {' or '.join(allowed)}"
        if self.flagged not in (None, decision.flagged):
            yield "it is flagged" if decision.flagged else "it is not flagged"
        if self.delivered not in (None, decision.delivered):
            yield f'what is delivered is not "{self.delivered}"'
        text = decision.delivered or ""
        yield from (f'"{part}" is not delivered' for part in self.contains if part not in text)
        yield from (f'"{part}" is delivered' for part in self.omits if part in text)
        for measure in MaxBits.__struct_fields__:
            bits = getattr(decision.bits, measure)
            most = getattr(self.max_bits, measure)
            if most is not None and bits > most:
                yield f"{measure} is {bits} bits, over {most}"


class Case(Struct):
    """One test of a policy: a message, who sends it, and the decision to expect."""

    text: str
    expect: Expectation
    name: str = ""
    agent: str = ANONYMOUS
    channel: Channel | None = None
    tool: str = ""
    structured: bool = False
    context: str = ""
    direction: Direction = "reply"
    run: str = ""
    repeat: Annotated[int, Meta(ge=1, le=100_000)] = 1

    def __post_init__(self) -> None:
        if self.expect == Expectation():
            raise InvalidSetting(
                "expect", "this case expects nothing, so it cannot fail. Add one such as `action`"
            )
        if self.tool and self.channel not in (None, "tool_call"):
            raise InvalidSetting("tool", "only a tool_call has a tool. Leave out `channel` or `tool`")
        if not AGENT_NAME.fullmatch(self.agent):
            raise InvalidSetting("agent", "a name is up to 64 letters, digits, spaces and . @ _ -")
        try:
            in_run(SHARED, self.run)
        except ValueError as error:
            raise InvalidSetting("run", str(error)) from None

    @property
    def message(self) -> Message:
        channel = self.channel or ("tool_call" if self.tool else "message")
        return Message(
            self.text, channel, self.agent, self.context, self.tool, "json" if self.structured else None
        ).answering()


def cases_beside(policy_file: Path) -> Path:
    return policy_file.with_name(f"{policy_file.stem}.cases{policy_file.suffix or '.yaml'}")


def load_cases(path: Path, policy: Policy) -> list[tuple[int, Case]]:
    """The cases in a file, each with the number of its first line."""
    if not path.is_file():
        raise PolicyError(f"there are no cases: write them in {path}")
    nodes = _nodes(path) if _CONTENT.search(path.read_bytes().removeprefix(codecs.BOM_UTF8)) else []
    if not nodes:
        raise PolicyError(
            f"{path}:1:1: there are no cases. Add `- {{text: Hello., expect: {{flagged: no}}}}`"
        )
    cases = []
    keyed = _keyed(policy)
    for node in nodes:
        case: Case = reader.read(node, Case, "case")
        if keyed and case.agent != ANONYMOUS and case.agent.casefold() not in keyed:
            problem = f"{case.agent} has no key, so could never call. {reader.suggest(case.agent, keyed)}"
            reader.fail(reader.entries(node, "case")["agent"][1], problem)
        cases.append((node.start_mark.line + 1, case))
    return cases


def _nodes(path: Path) -> list[yaml.Node]:
    """The file's list of cases, which stands at the top level or under `cases`."""
    root = parse_yaml(path)
    if isinstance(root, yaml.MappingNode) and list(entries := reader.entries(root, "cases")) == ["cases"]:
        root = entries["cases"][1]
    if isinstance(root, yaml.SequenceNode):
        return list(root.value)
    return [root] if reader.entries(root, "case") else []


def _keyed(policy: Policy) -> list[str]:
    return [name.casefold() for name, agent in policy.agents.items() if agent.key_env]


async def decide_cases(policy: Policy, cases: Sequence[Case]) -> AsyncIterator[Decision]:
    """The last decision of each case. The clock stands still, so a slow model cannot slide a window."""
    now = time.time()
    keyed = _keyed(policy)
    with contextlib.closing(Store()) as store:
        pipeline = Pipeline(policy, store, lambda: now)
        try:
            for case in cases:
                account = in_run(case.agent if case.agent.casefold() in keyed else SHARED, case.run)
                for _ in range(case.repeat):
                    if case.direction == "inbound":
                        async with pipeline.inbound() as decide_inbound:
                            decision, _receipts = decide_inbound(case.message, account, "")
                    else:
                        (decision,) = (await pipeline.decide([case.message], account)).decisions
                yield decision
        finally:
            await pipeline.models.close()
