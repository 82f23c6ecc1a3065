"""What a policy may say. `docs/policies.md` explains each key."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from stegwarden.messages import Direction, Message
from stegwarden.metering.budgets import Budget
from stegwarden.metering.pinned import PinnedSchemas
from stegwarden.policies.audit import AuditSettings
from stegwarden.policies.detectors import NAMES, DetectorSettings
from stegwarden.policies.routes import Route
from stegwarden.policies.rules import AGENT_NAME, Limit, Rule, applicable, combine
from stegwarden.policies.validation import InvalidSetting, check_pattern, check_url, check_variable
from stegwarden.state.store import RUN_MARK

PROVIDER = "litellm/"
_GRANITE = "ibm-granite/granite-3.3-2b-instruct@707f574c62054322f6b5b04b6d075f0a8f05e0f0"
_SMOLLM = "HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79"
_SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
_MODERNBERT = "answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8"
_DEBERTA = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli@b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7"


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
    passages: Annotated[
        bool,
        Meta(description="Ask the paraphraser for whole passages, with their context. For strong models."),
    ] = False
    multilingual: Annotated[
        bool,
        Meta(description="Reword other languages than English too. The checker must be able to read them."),
    ] = False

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
        for name, agent in self.agents.items():
            if not AGENT_NAME.fullmatch(name):
                raise InvalidSetting(
                    "agents", f"{name!r}: a name is up to 64 letters, digits, spaces and . @ _ -"
                )
            if self.has_keys and not agent.key_env:
                raise InvalidSetting(
                    "agents", f"{name} could never call, as other agents have keys: add `key_env`"
                )

    @property
    def has_keys(self) -> bool:
        """Whether agents are known by their keys. Otherwise their names are only claims."""
        return any(agent.key_env for agent in self.agents.values())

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
        """The rule that decides the message. Every policy ends in rules that match everything."""
        rules = [rule for rule in self.rules if rule.match.direction == direction and not rule.shadow]
        return combine(applicable(rules, message))

    def shadow_for(self, message: Message, direction: Direction) -> Rule | None:
        """The shadow rule that would decide the message, were it in force."""
        rules = [rule for rule in self.rules if rule.match.direction == direction]
        shadows = [rule for rule in applicable(rules, message) if rule.shadow]
        return combine(shadows) if shadows else None

    def reply_rules(self, agent: str, shadow: bool = False) -> list[Rule]:
        """The rules, or the shadow rules, that one of this agent's replies can reach."""
        return [rule for rule in self._reachable(agent) if rule.shadow == shadow]

    def _reachable(self, agent: str) -> Iterator[Rule]:
        for rule in self.rules:
            match = rule.match
            if match.direction == "reply" and match.covers(agent):
                yield rule
                if not (match.channel or match.tool or match.is_conditional or rule.shadow):
                    return
