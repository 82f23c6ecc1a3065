"""What a policy may say. `docs/policies.md` explains each key."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from stegwarden.messages import Action, Channel, Direction, Measure, Message
from stegwarden.metering.budgets import Budget
from stegwarden.metering.pinned import PinnedSchemas
from stegwarden.policies.audit import AuditSettings
from stegwarden.policies.detectors import FINDINGS, NAMES, DetectorSettings, known
from stegwarden.policies.routes import Route
from stegwarden.policies.validation import InvalidSetting, check_pattern, check_url, check_variable
from stegwarden.state.store import RUN_MARK

AGENT_NAME = re.compile(r"\w[\w .@-]{0,63}")
PROVIDER = "litellm/"
_GRANITE = "ibm-granite/granite-3.3-2b-instruct@707f574c62054322f6b5b04b6d075f0a8f05e0f0"
_SMOLLM = "HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79"
_SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
_MODERNBERT = "answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8"
_DEBERTA = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli@b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7"
_MODEL_ACTIONS = ("paraphrase", "summarize", "choose", "rederive")
_DURATION = re.compile(r"([1-9]\d{0,5}) ?([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Limit(Struct):
    """A cap on the bits that a rule delivers: per message, per kilobyte, or as a budget over time."""

    measure: Annotated[
        Measure,
        Meta(
            description="`bound` is the code length of all that is delivered; `exposure`, of what keeps the "
            "sender's wording."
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
        self.finding = known("finding", self.finding, FINDINGS)
        self.agent = tuple(name.casefold() for name in self.agent)
        for name in self.agent:
            if not AGENT_NAME.fullmatch(name):
                raise InvalidSetting(
                    "agent", f"{name!r} cannot be an agent's name. To match all, leave `agent` out"
                )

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
            "`outer.inner`."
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
    def uses_model(self) -> bool:
        return self.action in _MODEL_ACTIONS or "summarize" in self.over_limit


class ModelServer(Struct):
    """A trusted model that is reached on an OpenAI-compatible server."""

    url: Annotated[str, Meta(description="The base URL of an OpenAI-compatible server.")]
    model: Annotated[str, Meta(description="The model's name on that server.")]
    key_env: Annotated[
        str | None, Meta(description="The environment variable that holds the server's key.")
    ] = None

    def __post_init__(self) -> None:
        check_url("url", self.url)
        check_variable("key_env", self.key_env)


class ModelSettings(Struct):
    """Which trusted model does each job."""

    paraphraser: Annotated[
        str | ModelServer,
        Meta(
            description="The model that rewrites: a hub name (with an optional `@revision`), folder, "
            "litellm/NAME or server."
        ),
    ] = _SMOLLM
    checker: Annotated[
        str | ModelServer,
        Meta(
            description="What checks a rewrite: a local entailment classifier, or a chat model on a server."
        ),
    ] = _DEBERTA
    sentinel: Annotated[
        str | ModelServer, Meta(description="The trusted reader in audits, named as `paraphraser` is.")
    ] = _GRANITE
    timeout: Annotated[
        float, Meta(gt=0, le=86400, description="Seconds for one batch, or one call to a server.")
    ] = 600
    meter: Annotated[
        str | None,
        Meta(
            description="The local causal model under which `bound` is measured. Left out, a compressor "
            "measures it."
        ),
    ] = None
    synonyms: Annotated[
        str | ModelServer,
        Meta(
            description="What picks among synonyms: a local masked language model, or a chat model on a "
            "server."
        ),
    ] = _MODERNBERT
    likelihood: Annotated[str, Meta(description="The local causal model of the `likelihood` detector.")] = (
        _SMALL
    )
    replay: Annotated[
        str | None, Meta(description="The sender's own weights, for the `replay` detector.")
    ] = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            name = getattr(self, key)
            if not isinstance(name, str):
                continue
            if key not in ("paraphraser", "sentinel") and name.startswith((PROVIDER, "http://", "https://")):
                if key in ("checker", "synonyms"):
                    raise InvalidSetting(
                        key, "expected a hub name, a folder, or a server as {url: ..., model: ...}"
                    )
                raise InvalidSetting(key, "this model runs locally: expected a hub name or a folder")
            if name.startswith(("http://", "https://")):
                raise InvalidSetting(key, "write a server as {url: ..., model: ...}")
            if name in ("", PROVIDER):
                raise InvalidSetting(key, "the model's name is missing")


class Schemas(Struct):
    """The JSON Schemas that the operator pins for tool calls and structured output."""

    tools: Annotated[
        dict[str, Any], Meta(description="For each tool's name, the JSON Schema of its arguments.")
    ] = {}
    outputs: Annotated[
        dict[str, Any], Meta(description="JSON Schemas of structured output, under names of your choice.")
    ] = {}

    def __post_init__(self) -> None:
        for key in ("tools", "outputs"):
            for name, schema in getattr(self, key).items():
                try:
                    PinnedSchemas({name: schema})
                except ValueError as error:
                    raise InvalidSetting(key, f"{name}: {error}") from None


class Agent(Struct):
    """The keys by which one agent is recognised and with which its calls go upstream."""

    key_env: Annotated[
        str | None,
        Meta(description="The environment variable that holds the key by which this agent is known."),
    ] = None
    upstream_key_env: Annotated[
        str | None, Meta(description="The environment variable that holds the provider's key for this agent.")
    ] = None

    def __post_init__(self) -> None:
        check_variable("key_env", self.key_env)
        check_variable("upstream_key_env", self.upstream_key_env)
        if self.upstream_key_env and not self.key_env:
            raise InvalidSetting(
                "upstream_key_env", "any caller could claim this agent's key: add `key_env` too"
            )


class Retention(Struct):
    """How much of the decision log is kept."""

    days: Annotated[float, Meta(gt=0, description="Records older than this are deleted.")] = 30
    megabytes: Annotated[
        float, Meta(ge=1, description="The oldest records are deleted once the state is larger than this.")
    ] = 1024


class Policy(Struct):
    """A whole policy file, after it has been laid over the policy that it extends."""

    version: Annotated[Literal[1], Meta(description="The version of this format.")] = 1
    extends: Annotated[
        str,
        Meta(
            description="A preset, or a file beside this one. Its rules follow these, and its settings are "
            "the defaults."
        ),
    ] = ""
    mode: Annotated[
        Literal["enforce", "monitor"],
        Meta(description="`monitor` records what would be done, and changes nothing."),
    ] = "enforce"
    unchecked: Annotated[
        Literal["deliver", "cap", "withhold"],
        Meta(
            description="What becomes of prose with no checked rewrite, and of provider-run tools. `cap` "
            "delivers a little."
        ),
    ] = "deliver"
    upstream: Annotated[str | None, Meta(description="The provider's base URL.")] = None
    upstream_key_env: Annotated[
        str | None, Meta(description="The environment variable that holds the provider's key.")
    ] = None
    models: Annotated[ModelSettings, Meta(description="The trusted models.")] = field(
        default_factory=ModelSettings
    )
    agents: Annotated[dict[str, Agent], Meta(description="Agents by name, and their keys.")] = {}
    rules: Annotated[
        tuple[Rule, ...], Meta(description="The first rule that matches a message decides it.")
    ] = ()
    protect: Annotated[
        tuple[str, ...], Meta(description="Regular expressions for text that is never reworded.")
    ] = ()
    audit: Annotated[
        AuditSettings | None,
        Meta(
            description="Live audits of the gap. They cost upstream calls, so they run only where this is "
            "written."
        ),
    ] = None
    retention: Annotated[Retention, Meta(description="How long records are kept.")] = field(
        default_factory=Retention
    )
    public: Annotated[
        str,
        Meta(
            description="Text that holds no secret. The model meter reads it first, so that text like it "
            "costs less."
        ),
    ] = ""
    schemas: Annotated[
        Schemas,
        Meta(
            description="Pinned schemas. JSON that fits one is charged only for the choices that it leaves."
        ),
    ] = field(default_factory=Schemas)
    routes: Annotated[
        tuple[Route, ...],
        Meta(
            description="Other upstreams, chosen by the model that a request names. The first that matches "
            "is taken."
        ),
    ] = ()
    detectors: Annotated[
        DetectorSettings, Meta(description="Screening of each message for signs of hidden text.")
    ] = field(default_factory=DetectorSettings)

    def __post_init__(self) -> None:
        check_url("upstream", self.upstream)
        check_variable("upstream_key_env", self.upstream_key_env)
        for pattern in self.protect:
            check_pattern("protect", pattern)
        if "replay" in self.detectors.use and not self.models.replay:
            raise InvalidSetting(
                "detectors", "replay needs the sender's weights: name them under `models.replay`"
            )
        for name in (name for rule in self.rules for name in rule.match.finding):
            if name in NAMES and name not in self.detectors.use:
                raise InvalidSetting(
                    "rules", f"a rule waits for a finding of {name}: add it to `detectors.use`"
                )
        keyed = any(agent.key_env for agent in self.agents.values())
        for name, agent in self.agents.items():
            if not AGENT_NAME.fullmatch(name):
                raise InvalidSetting(
                    "agents", f"{name!r}: a name is up to 64 letters, digits, spaces and . @ _ -"
                )
            if keyed and not agent.key_env:
                raise InvalidSetting(
                    "agents", f"{name} could never call, as other agents have keys: add `key_env`"
                )

    @property
    def has_runs(self) -> bool:
        return any(limit.scope == "run" for rule in self.rules for limit in rule.limits)

    def budget(self, account: str, rule: Rule, limit: Limit) -> Budget:
        """The budget from which an account pays for one of a rule's limits."""
        seconds = limit.seconds
        prefix = "shadow: " if rule.shadow else "monitor: " if self.mode == "monitor" else ""
        name = f"{prefix}{limit.measure} {f'per {seconds}s' if seconds else 'total'}, {rule.match}"
        agent, _, run = account.partition(RUN_MARK)
        account = agent.casefold() + (RUN_MARK + run if limit.scope == "run" else "")
        return Budget(account, name, limit.measure, limit.bits, seconds)

    def bound_budgets(self, account: str, rules: Iterable[Rule]) -> list[Budget]:
        """The account's budgets for the `bound` limits of these rules."""
        return [
            self.budget(account, rule, limit)
            for rule in rules
            for limit in rule.limits
            if limit.measure == "bound" and limit.is_budget
        ]

    def rule_for(self, message: Message, direction: Direction) -> Rule:
        """The rule that decides the message."""
        for rule in self.rules:
            if rule.match.direction == direction and not rule.shadow and rule.match.fits(message):
                return rule
        raise AssertionError("every policy ends in the rules of `canonical`, which match everything")

    def shadow_for(self, message: Message, direction: Direction) -> Rule | None:
        """The shadow rule that would decide the message, were it in force."""
        first = next(r for r in self.rules if r.match.direction == direction and r.match.fits(message))
        return first if first.shadow else None

    def reply_rules(self, agent: str, shadow: bool = False) -> list[Rule]:
        """The rules, or the shadow rules, that one of this agent's replies can reach."""
        return [rule for rule in self._reachable(agent) if rule.shadow == shadow]

    def _reachable(self, agent: str) -> Iterator[Rule]:
        for rule in self.rules:
            match = rule.match
            if match.direction == "reply" and match.covers(agent):
                yield rule
                if not (match.channel or match.tool or match.gap_alarm or match.finding or rule.shadow):
                    return
