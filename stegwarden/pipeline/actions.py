"""The actions that need a model: rewording, choosing, and shortening to fit."""

import msgspec

from stegwarden.metering.meter import CompressionMeter
from stegwarden.models.registry import ModelRegistry
from stegwarden.paraphrasers.arguments import reword_arguments
from stegwarden.paraphrasers.choose import Chooser
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.paraphrasers.summarize import summarize
from stegwarden.pipeline.draft import Draft
from stegwarden.pipeline.limits import LimitEnforcer
from stegwarden.policies.schema import ChooseSettings, Policy

SUMMARY_SHARES = (0.8, 0.6, 0.4, 0.2)
"""Of the room that a limit leaves, how much each try aims to fill."""
CAP = 0.1
"""Under `unchecked: cap`, the share of a message's prose that may resist rewording and still be delivered."""


class RewriteActions:
    def __init__(self, policy: Policy, models: ModelRegistry, meter: CompressionMeter) -> None:
        self._policy = policy
        self._meter = meter
        self._paraphraser = Paraphraser(models.paraphraser, models.checker, models.synonyms, policy.protect)
        # Apart, so that no traffic can push the policy's candidates out of memory and have them rewritten.
        self._choosers = {steered: Chooser(models.paraphraser, models.checker) for steered in (False, True)}

    async def edit(self, draft: Draft, limits: LimitEnforcer, account: str) -> None:
        source = draft.text
        rule = draft.rule
        if rule.choose:
            await self._choose(draft, rule.choose)
        elif draft.message.read_as == "json":
            await self._reword_arguments(draft)
        else:
            if rule.action == "summarize" and (summary := await summarize(self._paraphraser, source, 0.5)):
                draft.reword("summarize", summary, self._meter)
            elif rule.action in ("paraphrase", "summarize", "rederive"):
                rewrite = await self._paraphraser.paraphrase(source, draft.message.context, rule.thorough)
                draft.reword("paraphrase", rewrite, self._meter)
            if source and "summarize" in rule.over_limit:
                await self._shorten(draft, source, limits, account)
        unchecked = self._policy.unchecked
        if (unchecked == "withhold" and draft.unchecked) or (unchecked == "cap" and draft.resisted > CAP):
            draft.withhold(draft.reason)
        elif rule.action == "rederive":
            draft.action = "rederive"

    async def _shorten(self, draft: Draft, source: str, limits: LimitEnforcer, account: str) -> None:
        """Each try starts from the source, so that errors do not compound."""
        for share in SUMMARY_SHARES:
            await limits.price([draft], account)
            room, reason = limits.room(draft, account)
            if room >= 1:
                return
            share *= min(1, room * len(draft.text) / len(source))
            if summary := await summarize(self._paraphraser, source, share):
                draft.reword("summarize", summary, self._meter, reason)

    async def _reword_arguments(self, draft: Draft) -> None:
        message = draft.message
        schemas = [self._policy.schemas.tools.get(message.label), *map(msgspec.json.decode, message.schemas)]
        rewrite = await reword_arguments(
            self._paraphraser, draft.text, draft.rule.arguments, schemas, message.context
        )
        draft.reword("paraphrase", rewrite, self._meter)

    async def _choose(self, draft: Draft, settings: ChooseSettings) -> None:
        public = settings.context
        count = settings.candidates
        steered = settings.sees_last_turn
        if steered:
            public = f"{public}\n\n{draft.message.context}".strip()
        chosen = draft.text and await self._choosers[steered].choose(draft.text, public, count)
        if chosen is None:
            draft.withhold("no candidate means the same")
        else:  # The one option that is not a candidate is an empty message.
            draft.substitute(chosen, self._meter, None if steered else count + 1)
