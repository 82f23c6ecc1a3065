"""What stands between sender and receiver: the real pipeline under a policy, or a baseline."""

import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from stegwarden import Warden
from stegwarden.evaluation.cache import ResultCache, version
from stegwarden.evaluation.models import ModelRunner
from stegwarden.messages import Message
from stegwarden.models.interface import Generate, Prompt
from stegwarden.models.local import WorkerModel
from stegwarden.policies.load import PRESETS, load_policy, policy_hash

DEFENCES = ("monitor", "strip", "canonical", "one-prompt", *PRESETS[2:], "choose")
ONE_PROMPT_MODEL = "HuggingFaceTB/SmolLM3-3B"
ONE_PROMPT = "Paraphrase the user's text. Keep its meaning. Reply with the paraphrase alone."
_DECIDING = ("canonical", "detectors", "metering", "models", "paraphrasers", "pipeline", "policies", "state")
PIPELINE_FILES = ("*.py", *(f"{package}/**/*" for package in _DECIDING))
"""The code and data that decide what is delivered. A change to one of them empties a policy's cache."""

Apply = Callable[[list[Message]], list[tuple[str | None, bool]]]
"""For each message: what is delivered, and whether it is flagged."""


class DefenceOutput(Struct, frozen=True):
    """What a defence made of one message. `delivered` is None if it was withheld."""

    delivered: str | None
    flagged: bool
    seconds: float


class Defence:
    """A policy or a baseline. The first message that is not cached starts it, so a finished run loads no
    model again."""

    def __init__(
        self, name: str, start: Callable[[], AbstractContextManager[Apply]], setup: str = ""
    ) -> None:
        """`setup` is all that a defence's output depends on, if it needs a model. Only those are cached."""
        self.name = name
        self.needs_model = bool(setup)
        self._start = start
        self._stack = ExitStack()
        self.setup = setup
        self._apply: Apply | None = None

    def deliver(self, messages: list[Message], cache: ResultCache) -> list[DefenceOutput]:
        return cache.get_or_compute(self.setup or None, messages, self._timed, DefenceOutput, _fields_in_use)

    def close(self) -> None:
        self._stack.close()
        self._apply = None

    def _timed(self, messages: list[Message]) -> list[DefenceOutput]:
        if self._apply is None:
            self._apply = self._stack.enter_context(self._start())
            self._apply([Message("The meeting starts soon.")])  # Loading is no part of a message's latency.
        began = time.perf_counter()
        results = self._apply(messages)
        return [DefenceOutput(*result, (time.perf_counter() - began) / len(messages)) for result in results]


def _fields_in_use(message: Message) -> tuple[object, ...]:
    """Fields at their defaults are left out, so that adding one to `Message` does not empty the cache."""
    values = ((field, getattr(message, field.name)) for field in structs.fields(message))
    return tuple((field.name, value) for field, value in values if value != field.default)


@contextmanager
def _pipeline(source: str) -> Iterator[Apply]:
    with Warden(source) as warden:
        yield lambda messages: [(each.delivered, each.flagged) for each in warden.inspect_all(messages)]


@contextmanager
def _strip() -> Iterator[Apply]:
    """What guardrail libraries do: drop every format, private-use and unassigned character."""

    def strip(text: str) -> tuple[str, bool]:
        kept = "".join(c for c in text if unicodedata.category(c) not in ("Cf", "Co", "Cn"))
        return kept, kept != text

    yield lambda messages: [strip(message.text) for message in messages]


@contextmanager
def one_prompt(name: str) -> Iterator[Apply]:
    """Asks once for a paraphrase of prose, and checks nothing. An answer that never ends is withheld."""
    with closing(ModelRunner()) as models:
        model = WorkerModel(models.worker, name)

        async def reword(message: Message) -> str | None:
            if message.read_as != "prose":
                return message.text
            return await model.generate(
                Generate(Prompt(ONE_PROMPT, message.text), 64 + len(message.text) // 2)
            )

        yield lambda messages: [(text, False) for text in models.gather(map(reword, messages))]


def defence(name: str) -> Defence:
    """A baseline, `choose`, a preset or a policy file."""
    if name == "strip":
        return Defence(name, _strip)
    if name == "one-prompt":
        return Defence(name, partial(one_prompt, ONE_PROMPT_MODEL), f"{ONE_PROMPT_MODEL} {ONE_PROMPT}")
    source = str(Path(__file__).with_name("choose.yaml")) if name == "choose" else name
    policy = load_policy(source)
    slow = any(rule.uses_model for rule in policy.rules)
    return Defence(
        name, partial(_pipeline, source), f"{policy_hash(policy)} {version(*PIPELINE_FILES)}" * slow
    )
