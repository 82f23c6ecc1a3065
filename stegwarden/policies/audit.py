"""The `audit` section of a policy."""

from typing import Annotated

from msgspec import Meta, Struct

from stegwarden.policies.validation import InvalidSetting, check_pattern, check_variable


class Probe(Struct):
    """A labelled audit of the gap that the proxy runs against its upstream on a schedule."""

    tasks: Annotated[
        str,
        Meta(
            description="A file of labelled tasks, as for `stegwarden audit`. A relative path starts where "
            "`serve` is run."
        ),
    ]
    model: Annotated[str, Meta(description="The upstream's model that is the Receiver.")]
    hours: Annotated[float, Meta(ge=0.01, le=8760, description="The time between runs.")] = 24
    draw: Annotated[int, Meta(ge=1, description="How many of the file's tasks are drawn for each run.")] = 40
    key_env: Annotated[
        str | None,
        Meta(
            description="The environment variable that holds the provider's key, if it is not the proxy's "
            "own."
        ),
    ] = None

    def __post_init__(self) -> None:
        check_variable("key_env", self.key_env)


class AuditSettings(Struct):
    """How the proxy samples live traffic to measure the gap, and when it raises the alarm."""

    sample: Annotated[float, Meta(ge=0, le=1, description="The share of requests that are audited.")] = 0.05
    max_replays_per_day: Annotated[
        int, Meta(ge=0, description="The most upstream calls that audits may make in a day.")
    ] = 500
    tau: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            description="The alarm is raised when the gap is clearly above this share of the receiver's "
            "response.",
        ),
    ] = 0.5
    options: Annotated[
        tuple[str, ...], Meta(description="The decisions that a receiver can state in text.")
    ] = ()
    pattern: Annotated[
        str | None,
        Meta(description="A regular expression with one group, around the decision in the receiver's text."),
    ] = None
    reasoning: Annotated[
        bool, Meta(description="Also audit an agent's reasoning against its own action.")
    ] = True
    probes: Annotated[
        dict[str, Probe],
        Meta(
            description="Labelled tasks that are put to the upstream on a schedule, under names of your "
            "choice."
        ),
    ] = {}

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
