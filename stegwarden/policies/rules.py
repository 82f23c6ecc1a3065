"""The rules of a policy, and which of them apply to a message."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from stegwarden.messages import Action, Channel, Direction, Measure, Message
from stegwarden.policies.detectors import FINDINGS, known
from stegwarden.policies.validation import InvalidSetting

AGENT_NAME = re.compile(r"\w[\w .@-]{0,63}")
_MODEL_ACTIONS = ("paraphrase", "summarize", "choose", "rederive")
_DURATION = re.compile(r"([1-9]\d{0,5}) ?([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_STRICTNESS = ("pass", "canonicalize", "paraphrase", "summarize", "rederive", "choose", "drop", "block")
_SEPARATOR = re.compile(r"[,;|\s]+")


class Limit(Struct):
    """A cap on the bits that a rule delivers: per message, per kilobyte, or as a budget over time."""

    measure: Annotated[
        Measure,
        Meta(
            description="`bound` is the code length of all that is delivered; `exposure`, of what keeps the "
            "sender's wording; `invisible`, of what a reader cannot see."
        ),
    ]
    bits: Annotated[int, Meta(ge=0, le=10**15, description="How many bits are allowed.")]
    per: Annotated[
        str, Meta(description="`message`, `kb`, `total`, or a duration such as 30s, 10m, 1h or 7d.")
    ]
    scope: Annotated[
        Literal["agent", "run"],
        Meta(description="Whose budget it is: the agent's, or that of each of its runs (`X-Run-Id`)."),
    ] = "agent"

    def __post_init__(self) -> None:
        if self.per.endswith("M") and _DURATION.fullmatch(self.per.lower()):
            count = int(self.per[:-1])
            raise InvalidSetting("per", f"M could be minutes or months: write {count}m or {30 * count}d")
        self.per = self.per.lower()
        if self.per not in ("message", "kb", "total") and not _DURATION.fullmatch(self.per):
            raise InvalidSetting(
                "per", "expected message, kb, total, or a duration such as 30s, 10m, 1h or 7d"
            )
        if self.scope == "run" and not self.is_budget:
            raise InvalidSetting("scope", "only a budget has a scope: make `per` a duration or total")

    @property
    def seconds(self) -> int | None:
        found = _DURATION.fullmatch(self.per)
        return int(found[1]) * _SECONDS[found[2]] if found else None

    @property
    def is_budget(self) -> bool:
        return self.per not in ("message", "kb")


class Match(Struct):
    """The conditions under which a rule applies. A message must meet all that are given."""

    agent: Annotated[
        tuple[str, ...], Meta(description="Agents' names. Left out, it matches every agent.")
    ] = ()
    channel: Annotated[
        tuple[Channel, ...], Meta(description="Channels. Left out, it matches every channel.")
    ] = ()
    tool: Annotated[
        tuple[str, ...],
        Meta(description="Names of tools, in which `*` stands for any text. It matches only calls to them."),
    ] = ()
    direction: Annotated[
        Direction, Meta(description="`reply` for what a model wrote, or `inbound` for text in requests.")
    ] = "reply"
    gap_alarm: Annotated[
        bool,
        Meta(description="Match only while the agent is the sender in a pair whose gap alarm is raised."),
    ] = False
    finding: Annotated[
        tuple[str, ...],
        Meta(
            description="Detectors. It matches a message in which one finds something, or which one could "
            "not judge."
        ),
    ] = ()

    def __post_init__(self) -> None:
        for key in ("gap_alarm", "finding"):
            if getattr(self, key) and self.direction == "inbound":
                raise InvalidSetting(key, "a history must not change between turns: match replies here")
        # YAML reads `a, b` without brackets as one name, which would match no tool.
        self.tool = (
            tuple(name for names in self.tool for name in _SEPARATOR.split(names) if name) or self.tool
        )
        self.finding = known("finding", self.finding, FINDINGS)
        self.agent = tuple(name.casefold() for name in self.agent)
        for name in self.agent:
            if not AGENT_NAME.fullmatch(name):
                raise InvalidSetting(
                    "agent", f"{name!r} cannot be an agent's name. To match all, leave `agent` out"
                )

    @property
    def is_conditional(self) -> bool:
        """Whether it waits for an alarm or a finding."""
        return self.gap_alarm or bool(self.finding)

    def covers(self, agent: str) -> bool:
        return not self.agent or agent.casefold() in self.agent

    def fits(self, message: Message) -> bool:
        return (
            (not self.agent or message.agent.casefold() in self.agent)
            and (not self.channel or message.channel in self.channel)
            and (not self.tool or (message.channel == "tool_call" and self._names(message.label)))
            and (not self.gap_alarm or message.alarmed)
            and (not self.finding or any(name in message.found for name in self.finding))
        )

    def _names(self, tool: str) -> bool:
        return tool in self.tool or any("*" in name and fnmatchcase(tool, name) for name in self.tool)

    def __str__(self) -> str:
        parts = {"agent": self.agent, "channel": self.channel, "tool": self.tool, "finding": self.finding}
        named = [f"{key}={','.join(sorted(values))}" for key, values in parts.items() if values]
        return " ".join([self.direction, *named, *["gap_alarm"] * self.gap_alarm])


class ChooseSettings(Struct):
    """The settings of `action: choose`, which swaps a message for one that a trusted model wrote."""

    candidates: Annotated[
        int, Meta(ge=1, le=64, description="How many messages the trusted model writes.")
    ] = 8
    context: Annotated[str, Meta(description="Public text from which it writes them.")] = ""
    sees_last_turn: Annotated[
        bool,
        Meta(
            description="Show it the turn being answered too. The sender can steer that, so the text is "
            "charged in full."
        ),
    ] = False

    def __post_init__(self) -> None:
        if not self.context.strip() and not self.sees_last_turn:
            raise InvalidSetting("context", "say in public words what the messages are about")


class Rule(Struct):
    """What is done with the messages that match, and how many bits of them may be delivered."""

    action: Annotated[Action, Meta(description="What is done with a message that matches.")]
    match: Annotated[
        Match, Meta(description="Which messages it is for. Left out, it matches every reply.")
    ] = field(default_factory=Match)
    limits: Annotated[tuple[Limit, ...], Meta(description="How many bits may be delivered.")] = ()
    over_limit: Annotated[
        tuple[Literal["summarize", "block"], ...],
        Meta(description="What is tried, in order, on a message that is over a limit."),
    ] = ("block",)
    arguments: Annotated[
        tuple[str, ...],
        Meta(
            description="The string arguments of a tool call that are reworded. A nested one is written "
            "`outer.inner`, and `*` stands for any free text."
        ),
    ] = ()
    thorough: Annotated[
        bool,
        Meta(
            description="When rewording prose, also drop sentences that are off the subject, and keep less "
            "of the word order."
        ),
    ] = False
    choose: Annotated[ChooseSettings | None, Meta(description="The settings of `action: choose`.")] = None
    shadow: Annotated[
        bool, Meta(description="Only record what this rule would do. The next rule that matches decides.")
    ] = False

    def __post_init__(self) -> None:
        match = self.match
        action = self.action
        if match.direction == "inbound" and (self.uses_model or action == "drop"):
            raise InvalidSetting(
                "action", "a history must not change between turns: use canonicalize or block here"
            )
        if action in ("drop", "rederive") and (set(match.channel) != {"reasoning"} or match.tool):
            raise InvalidSetting(
                "action", f"{action} is for reasoning alone: add `match: {{channel: reasoning}}`"
            )
        if action == "rederive" and match.finding:
            raise InvalidSetting("action", "rederive is settled before there is a reply to find anything in")
        if action == "choose" and not self.choose:
            raise InvalidSetting(
                "action", "choose needs public text to write from: add `choose: {context: ...}`"
            )
        if self.choose and action != "choose":
            raise InvalidSetting(
                "choose", "these are the settings of `action: choose`. Use that, or delete them"
            )
        if self.arguments and action not in ("paraphrase", "summarize"):
            raise InvalidSetting("arguments", "arguments are reworded only under `action: paraphrase`")
        if self.thorough and action not in ("paraphrase", "rederive"):
            raise InvalidSetting("thorough", "this is a setting of `action: paraphrase` and `rederive`")
        if self.arguments and match.channel and "tool_call" not in match.channel:
            raise InvalidSetting(
                "arguments", "this rule matches no tool call: add tool_call to its `channel`"
            )
        if self.over_limit not in (("block",), ("summarize",), ("summarize", "block")):
            raise InvalidSetting("over_limit", "expected [block] or [summarize, block]")
        if action in ("choose", "drop") and "summarize" in self.over_limit:
            raise InvalidSetting("over_limit", f"{action} delivers none of the sender's text: use [block]")
        if len({(one.measure, one.seconds or one.per, one.scope) for one in self.limits}) < len(self.limits):
            raise InvalidSetting("limits", "two limits have the same measure and period: keep the lower")

    @property
    def sources(self) -> tuple["Rule", ...]:
        """The rules, as the policy has them, whose limits this one applies."""
        return (self,)

    @property
    def uses_model(self) -> bool:
        return self.action in _MODEL_ACTIONS or "summarize" in self.over_limit


class CombinedRule(Rule):
    """Several rules that apply to one message: the strictest action, under the limits of all."""

    parts: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        """Each part has been checked."""

    @property
    def sources(self) -> tuple[Rule, ...]:
        return self.parts


def applicable(rules: Sequence[Rule], message: Message) -> list[Rule]:
    """The first rule that matches, and those whose protection the sender could otherwise step around.

    A sender can bring about an alarm or a finding, so the search goes on past a rule that waits for one. It
    can also put any text between reasoning tags, so such text meets the rule for messages too.
    """
    found = []
    for rule in rules:
        if rule.match.fits(message):
            found.append(rule)
            if not rule.match.is_conditional:
                break
    if message.inline:
        as_message = applicable(rules, structs.replace(message, channel="message", inline=False))
        found += [rule for rule in as_message if all(rule is not other for other in found)]
    return found


def combine(rules: Sequence[Rule]) -> Rule:
    if len(rules) == 1:
        return rules[0]
    strictest = max(rules, key=lambda rule: _STRICTNESS.index(rule.action))
    limited = [rule for rule in rules if rule.limits]
    summarizes = limited and all("summarize" in rule.over_limit for rule in limited)
    merged: dict[str, Any] = {
        "limits": tuple(limit for rule in rules for limit in rule.limits),
        "over_limit": ("summarize", "block")
        if summarizes and strictest.action not in ("choose", "drop")
        else ("block",),
        "arguments": tuple(dict.fromkeys(name for rule in rules for name in rule.arguments)),
        "thorough": any(rule.thorough for rule in rules),
    }
    return CombinedRule(**structs.asdict(strictest) | merged, parts=tuple(rules))
