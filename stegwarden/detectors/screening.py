"""Running a policy's detectors on a message, and turning scores above their thresholds into findings."""

import asyncio
import importlib
from collections.abc import Mapping, Sequence

from msgspec import json, structs

from stegwarden.canonical.form import canonicalize_message
from stegwarden.canonical.hidden_characters import HIDDEN
from stegwarden.detectors.base import NO_EVIDENCE, CannotJudge, Evidence, ModelDetector, TextDetector
from stegwarden.errors import ModelError
from stegwarden.messages import Finding, Message, Reading, Screened
from stegwarden.models.interface import TooLong
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.schema import Policy

MAX_DECODED = 500


def detector(name: str) -> TextDetector | ModelDetector:
    found: TextDetector | ModelDetector = importlib.import_module(
        f"stegwarden.detectors.builtin.{name}"
    ).DETECTOR
    return found


class DetectorRunner:
    """Runs the detectors that a policy uses, with that policy's thresholds."""

    def __init__(self, policy: Policy, models: ModelRegistry) -> None:
        self._policy = policy
        self._models = models
        used = {name: detector(name) for name in policy.detectors.use}
        self._thresholds = {name: one.threshold for name, one in used.items()} | policy.detectors.thresholds
        self._text_detectors = [
            (name, one, Reading(name, "scored", 0.0))
            for name, one in used.items()
            if isinstance(one, TextDetector)
        ]
        self._model_detectors = {name: one for name, one in used.items() if isinstance(one, ModelDetector)}
        self.asks_models = bool(self._model_detectors)
        self._acted_on = any(rule.match.finding for rule in policy.rules)

    def run_text_detectors(self, message: Message) -> Screened:
        """Canonical form, and the detectors that need no model."""
        form = "prose" if message.form in ("prompt", "history") else message.read_as
        canonical = canonicalize_message(message)
        # Data keeps its hidden characters, which must not break up what a detector looks for.
        text = HIDDEN.sub("", canonical.text) if canonical.findings else canonical.text
        screened = Screened(
            message, canonical.text, canonical.findings, (), canonical.bits, canonical.dearest
        )
        for name, one, clear in self._text_detectors:
            evidence = one.measure(text[: one.max_chars], form)
            if len(text) > one.max_chars:
                self._note(screened, name, evidence, one.max_chars / len(text))
            elif evidence is NO_EVIDENCE:
                screened.readings += (clear,)
            else:
                self._note(screened, name, evidence)
        if self._acted_on:
            _mark(screened)
        return screened

    async def run_model_detectors(
        self, reply: Sequence[Screened], asked: Mapping[str, object] | None
    ) -> None:
        """The detectors that ask a model. `asked` is the request that the reply answers."""
        if asked and "replay" in self._model_detectors and self._follows_prompt(reply):
            reply[0].message = structs.replace(reply[0].message, request=json.encode(asked).decode())
        jobs = [
            (screened, name) for screened in reply if screened.text.strip() for name in self._model_detectors
        ]
        outcomes = await asyncio.gather(*(self._ask(screened.message, name) for screened, name in jobs))
        for (screened, name), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Reading):
                screened.readings += (outcome,)
            elif outcome:
                self._note(screened, name, outcome)
            _mark(screened)

    def _follows_prompt(self, reply: Sequence[Screened]) -> bool:
        """Whether the first message is the first that was written, and for the agent's own request."""
        rules = self._policy.reply_rules(reply[0].message.agent)
        reasoned = any(screened.message.channel == "reasoning" for screened in reply)
        return not reasoned and not any(rule.action == "rederive" for rule in rules)

    async def _ask(self, message: Message, name: str) -> Evidence | Reading | None:
        try:
            return await self._model_detectors[name].measure(message, self._policy, self._models)
        except (CannotJudge, TooLong) as cause:
            return Reading(name, "skipped", None, 0.0, str(cause))
        except ModelError as error:
            return Reading(name, "failed", None, 0.0, str(error))

    def _note(self, screened: Screened, name: str, evidence: Evidence, covered: float = 1.0) -> None:
        reason = "" if covered == 1 else "the text is longer than it reads"
        screened.readings += (Reading(name, "scored", evidence.score, covered, reason),)
        if evidence.score > self._thresholds[name]:
            decoded = evidence.decoded and evidence.decoded[:MAX_DECODED]
            screened.findings += (Finding(name, evidence.count, evidence.detail, False, decoded),)


def _mark(screened: Screened) -> None:
    """Record on the message which detectors a rule's `finding` matches.

    A detector that could not judge all of it counts too. Otherwise a sender could avoid the rule by writing
    something that the detector skips.
    """
    unjudged = (reading.detector for reading in screened.readings if reading.covered < 1)
    if found := (*(finding.detector for finding in screened.findings), *unjudged):
        screened.message = structs.replace(screened.message, found=found)
