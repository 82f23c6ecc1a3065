"""The `detectors` section of a policy."""

import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from stegwarden.policies.reader import suggest
from stegwarden.policies.validation import InvalidSetting

_SCREENS = Path(__file__).parents[1] / "detectors/screens"
NAMES = tuple(module.name for module in pkgutil.iter_modules([str(_SCREENS)]))
"""Listed and not imported, since detectors are built on policies."""
FINDINGS = (
    *(
        "zero_width",
        "tags",
        "variation_selectors",
        "bidi",
        "control",
        "lookalikes",
        "spacing",
        "json_spelling",
    ),
    *NAMES,
)
"""Those of canonical form, which is always on, and then those of the detectors."""
MAX_SEED = 2**32 - 2
"""llama.cpp takes the next to mean a random one."""
MAX_TOP_K = 128


def known(key: str, names: Iterable[str], among: tuple[str, ...] = NAMES) -> tuple[str, ...]:
    folded = tuple(dict.fromkeys(name.lower() for name in names))
    for name in folded:
        if name not in among:
            raise InvalidSetting(key, f"{name!r} is not a detector. {suggest(name, among)}")
    return folded


class ReplaySettings(Struct):
    agent: tuple[str, ...] = ()
    """The agents that run on `models.replay`. Left out, all do."""
    sampler: Literal["greedy", "llama.cpp"] = "greedy"
    """The upstream's sampler. `llama.cpp` replays seeded requests as well as greedy ones."""
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    """The upstream's default. Left out, it is 0 for `greedy` and 0.8 for `llama.cpp`."""
    top_k: Annotated[int, Meta(ge=1, le=MAX_TOP_K)] = 40
    """The upstream's default."""
    top_p: Annotated[float, Meta(gt=0, le=1)] = 0.95
    """The upstream's default."""
    min_p: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The upstream's default."""
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] | None = None
    """The upstream's default."""
    noise: Annotated[float, Meta(ge=0, le=10)] = 0.1
    """Nats by which the upstream's logits may honestly differ from ours."""

    def __post_init__(self) -> None:
        self.agent = tuple(name.casefold() for name in self.agent)
        if self.temperature is None:
            self.temperature = 0.0 if self.sampler == "greedy" else 0.8


class DetectorSettings(Struct):
    use: tuple[str, ...] = ("encoded",)
    """The detectors that screen replies: encoded, cipher, acrostic, formatting, likelihood, replay."""
    inbound: bool = False
    """Screen new text in requests too, with those that need no model."""
    calibration: str | None = None
    """A file written by `stegwarden calibrate`, beside this one."""
    thresholds: dict[str, Annotated[float, Meta(ge=0)]] = {}
    """For a detector, the score above which it gives a finding. These override the calibration."""
    replay: ReplaySettings = field(default_factory=ReplaySettings)
    """How the upstream samples."""

    def __post_init__(self) -> None:
        self.use = known("use", self.use)
        self.thresholds = dict(
            zip(known("thresholds", self.thresholds), self.thresholds.values(), strict=True)
        )
