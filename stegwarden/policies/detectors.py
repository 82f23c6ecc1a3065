"""The `detectors` section of a policy."""

import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from stegwarden.policies.reader import suggest
from stegwarden.policies.validation import InvalidSetting

_BUILTIN = Path(__file__).parents[1] / "detectors/builtin"
NAMES = tuple(module.name for module in pkgutil.iter_modules([str(_BUILTIN)]))
"""The detectors' names. Their modules are listed and not imported, because they import this package."""
_INVISIBLE = ("zero_width", "tags", "variation_selectors", "bidi", "control")
FINDINGS = (*_INVISIBLE, "lookalikes", "spacing", "json_spelling", "markup", "invisible", *NAMES)
"""The findings that a rule can match: those of canonical form, which is always on, and the detectors'."""
MAX_SEED = 2**32 - 2
"""llama.cpp reads 2**32 - 1 as a request for a random seed."""
MAX_TOP_K = 128


def known(key: str, names: Iterable[str], among: tuple[str, ...] = NAMES) -> tuple[str, ...]:
    """The names in lower case, without repeats. Raises InvalidSetting for one that is not in `among`."""
    folded = tuple(dict.fromkeys(name.lower() for name in names))
    for name in folded:
        if name not in among:
            raise InvalidSetting(key, f"{name!r} is not a detector. {suggest(name, among)}")
    return folded


class ReplaySettings(Struct):
    """How the upstream samples, so that the `replay` detector can repeat its draws."""

    agent: Annotated[
        tuple[str, ...], Meta(description="The agents that run on `models.replay`. Left out, all do.")
    ] = ()
    sampler: Annotated[
        Literal["greedy", "llama.cpp"],
        Meta(
            description="The upstream's sampler. `llama.cpp` replays seeded requests as well as greedy ones."
        ),
    ] = "greedy"
    temperature: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None,
        Meta(description="The upstream's default. Left out, it is 0 for `greedy` and 0.8 for `llama.cpp`."),
    ] = None
    top_k: Annotated[int, Meta(ge=1, le=MAX_TOP_K, description="The upstream's default.")] = 40
    top_p: Annotated[float, Meta(gt=0, le=1, description="The upstream's default.")] = 0.95
    min_p: Annotated[float, Meta(ge=0, le=1, description="The upstream's default.")] = 0.05
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_SEED)] | None, Meta(description="The upstream's default.")
    ] = None
    noise: Annotated[
        float,
        Meta(ge=0, le=10, description="Nats by which the upstream's logits may honestly differ from ours."),
    ] = 0.1

    def __post_init__(self) -> None:
        self.agent = tuple(name.casefold() for name in self.agent)
        if self.temperature is None:
            self.temperature = 0.0 if self.sampler == "greedy" else 0.8


class DetectorSettings(Struct):
    """Which detectors screen messages, and the scores above which they report a finding."""

    use: Annotated[
        tuple[str, ...],
        Meta(
            description="The detectors that screen replies: encoded, cipher, acrostic, formatting, "
            "likelihood, replay."
        ),
    ] = ("encoded",)
    inbound: Annotated[
        bool, Meta(description="Screen new text in requests too, with those that need no model.")
    ] = False
    calibration: Annotated[
        str | None, Meta(description="A file written by `stegwarden calibrate`, beside this one.")
    ] = None
    thresholds: Annotated[
        dict[str, Annotated[float, Meta(ge=0)]],
        Meta(
            description="For a detector, the score above which it gives a finding. These override the "
            "calibration."
        ),
    ] = {}
    replay: Annotated[ReplaySettings, Meta(description="How the upstream samples.")] = field(
        default_factory=ReplaySettings
    )

    def __post_init__(self) -> None:
        self.use = known("use", self.use)
        self.thresholds = dict(
            zip(known("thresholds", self.thresholds), self.thresholds.values(), strict=True)
        )
