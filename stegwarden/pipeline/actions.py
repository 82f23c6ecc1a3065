"""The actions that need a model: rewording, choosing, and shortening to fit."""

import asyncio
from collections.abc import Sequence

import msgspec

from stegwarden.metering.meter import CompressionMeter
from stegwarden.models.registry import ModelRegistry
from stegwarden.paraphrasers.arguments import FREE_TEXT, reword_arguments
from stegwarden.paraphrasers.choose import Chooser
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.result import joined
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.paraphrasers.summarize import summarize
from stegwarden.pipeline.draft import Draft, HeadStart
from stegwarden.pipeline.limits import ChoiceLimits
from stegwarden.policies.rules import ChooseSettings
from stegwarden.policies.schema import Policy

SUMMARY_SHARES = (0.8, 0.6, 0.4, 0.2)
"""Of the room that a limit leaves, how much each try aims to fill."""


class RewriteActions:
    """Carries out the actions of a policy that need a model."""

    def __init__(self, policy: Policy, models: ModelRegistry, meter: CompressionMeter) -> None:
        self._policy = policy
        self._meter = meter
        self._paraphraser = Paraphraser(
            models.paraphraser,
            models.checker,
            models.synonyms,
            policy.protect,
            passages=policy.models.passages,
            multilingual=policy.models.multilingual,
        )
        # Apart, so that no traffic can push the policy's candidates out of memory and have them rewritten.
        self._choosers = {steered: Chooser(models.paraphraser, models.checker) for steered in (False, True)}

    async def edit_all(self, drafts: Sequence[Draft], limits: ChoiceLimits) -> None:
        """Rewrite those drafts of a choice that ask for it, and then shorten any that are over a limit."""
        sources = {index: draft.text for index, draft in enumerate(drafts) if draft.wants_model}
        await asyncio.gather(*(self._edit(drafts[index]) for index in sources))
        shortenable = {index: text for index, text in sources.items() if text and _may_shorten(drafts[index])}
        for target in SUMMARY_SHARES if shortenable else ():
            await limits.price()
            shares = limits.shares()
            over = [index for index in shortenable if shares[index][0] < 1]
            await asyncio.gather(*(self._shorten(drafts[i], sources[i], target, *shares[i]) for i in over))
        for index in sources:
            self._finish(drafts[index])

    async def _edit(self, draft: Draft) -> None:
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
                await self._paraphrase(draft)

    async def _paraphrase(self, draft: Draft) -> None:
        """What has been reworded while the reply streamed is not reworded again."""
        done = draft.head_start.source if draft.head_start else ""
        parts = [draft.head_start.rewrite] if draft.head_start else []
        if (rest := draft.text[len(done) :]) or not parts:
            parts.append(await self._paraphraser.paraphrase(rest, _context(draft), draft.rule.thorough, done))
        draft.head_start = HeadStart(draft.text, joined(parts))
        draft.reword("paraphrase", draft.head_start.rewrite, self._meter)

    def _finish(self, draft: Draft) -> None:
        unchecked = self._policy.unchecked
        if (unchecked == "withhold" and draft.unchecked) or (unchecked != "deliver" and draft.over_allowance):
            draft.withhold(draft.reason)
        elif draft.rule.action == "rederive":
            draft.action = "rederive"

    async def _shorten(self, draft: Draft, source: str, target: float, room: float, reason: str) -> None:
        """Each try starts from the source, so that errors do not compound."""
        share = target * min(1, room * len(draft.text) / len(source))
        if summary := await summarize(self._paraphraser, source, share):
            draft.reword("summarize", summary, self._meter, reason)

    async def _reword_arguments(self, draft: Draft) -> None:
        message = draft.message
        pinned = self._policy.schemas
        is_call = message.channel == "tool_call"
        schemas = [pinned.tools.get(message.label)] if is_call else list(pinned.outputs.values())
        schemas += map(msgspec.json.decode, message.schemas)
        names = draft.rule.arguments if is_call else [FREE_TEXT]
        rewrite = await reword_arguments(
            self._paraphraser.paraphrase, draft.text, _context(draft), names, schemas, message.label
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


def _context(draft: Draft) -> Context:
    return Context(draft.message.context, draft.message.conversation)


def _may_shorten(draft: Draft) -> bool:
    return "summarize" in draft.rule.over_limit and draft.message.read_as == "prose"
