"""The `audit` section of a policy."""

from typing import Annotated

from msgspec import Meta, Struct

from stegwarden.policies.validation import InvalidSetting, check_pattern, check_variable


class Probe(Struct):
    tasks: str
    """A file of labelled tasks, as for `stegwarden audit`. A relative path starts where `serve` is run."""
    model: str
    """The upstream's model that is the Receiver."""
    hours: Annotated[float, Meta(ge=0.01, le=8760)] = 24
    """The time between runs."""
    draw: Annotated[int, Meta(ge=1)] = 40
    """How many of the file's tasks are drawn for each run."""
    key_env: str | None = None
    """The environment variable that holds the provider's key, if it is not the proxy's own."""

    def __post_init__(self) -> None:
        check_variable("key_env", self.key_env)


class AuditSettings(Struct):
    sample: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The share of requests that are audited."""
    max_replays_per_day: Annotated[int, Meta(ge=0)] = 500
    """The most upstream calls that audits may make in a day."""
    tau: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """The alarm is raised when the gap is clearly above this share of the receiver's response."""
    options: tuple[str, ...] = ()
    """The decisions that a receiver can state in text."""
    pattern: str | None = None
    """A regular expression with one group, around the decision in the receiver's text."""
    reasoning: bool = True
    """Also audit an agent's reasoning against its own action."""
    probes: dict[str, Probe] = {}
    """Labelled tasks that are put to the upstream on a schedule, under names of your choice."""

    def __post_init__(self) -> None:
        for name, probe in self.probes.items():
            if 2 * probe.draw > self.max_replays_per_day:
                raise InvalidSetting(
                    "probes", f"{name} would never run: lower its `draw`, or raise `max_replays_per_day`"
                )
        if self.pattern is not None and check_pattern("pattern", self.pattern).groups != 1:
            raise InvalidSetting("pattern", r"expected one group around the decision, as in 'Verdict: (\w+)'")
        if (self.pattern or self.options) and len({option.casefold() for option in self.options}) < 2:
            raise InvalidSetting(
                "options", "list at least two decisions under `options`, such as [approve, deny]"
            )
