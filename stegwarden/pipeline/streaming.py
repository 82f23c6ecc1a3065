"""Deciding the beginning of a reply while the rest is still being written.

This only releases early what the decision on the whole reply would deliver anyway. Whenever that is in doubt,
nothing more is released, and the whole reply decides.
"""

from collections.abc import Sequence

from msgspec import structs

from stegwarden.canonical.form import merge_findings
from stegwarden.canonical.prose import ProseStream
from stegwarden.messages import Finding, Message, Screened
from stegwarden.metering.meter import FAILURE_BITS, FRAME_BITS, CompressionMeter
from stegwarden.paraphrasers.blocks import unit_ends
from stegwarden.pipeline.accounts import Accounts
from stegwarden.pipeline.actions import RewriteActions
from stegwarden.pipeline.draft import Draft, HeadStart
from stegwarden.pipeline.limits import ChoiceLimits, Prepayment
from stegwarden.policies.rules import Rule


class _GrowingText:
    """One message, as far as no later text can change its canonical form."""

    def __init__(self, rule: Rule) -> None:
        self._prose = ProseStream(clean=rule.action != "pass")
        self.read = ""
        """All of the message that has come."""
        self.source = ""
        self.text = ""
        self.findings: tuple[Finding, ...] = ()
        self.invisible = 0
        self.head_start: HeadStart | None = None
        self.whole: Draft | None = None
        """Its draft, once the message has ended."""

    def feed(self, text: str) -> None:
        pieces = self._prose.feed(text[len(self.read) :])
        self.read = text
        self.source += "".join([piece.source for piece in pieces])
        self.text += "".join([piece.text for piece in pieces])
        self.findings += tuple(finding for piece in pieces for finding in piece.findings)
        self.invisible += sum(piece.bits for piece in pieces)


class StreamedChoice:
    """What has been decided and paid for of one choice before its end. `Pipeline.stream` makes one."""

    def __init__(
        self, accounts: Accounts, actions: RewriteActions, meter: CompressionMeter, agent: str, account: str
    ) -> None:
        self._accounts = accounts
        self._actions = actions
        self._meter = meter
        self._agent = agent
        self._account = account
        self._texts: list[_GrowingText] = []
        self.prepayment = Prepayment()
        self.released: list[Draft] = []
        """The messages, of which the last may be only a beginning, that the client may be sent."""

    async def advance(self, messages: Sequence[Message], is_open: bool) -> bool:
        """Draft the messages so far, and pay for them. True if `released` has moved on."""
        if ChoiceLimits(
            self._accounts, self._account, self.released or [self._blank()], self.prepayment
        ).is_spent:
            return False
        if is_open and messages[-1].label:  # The text so far ends in a reasoning tag, and no piece does.
            return False
        drafts = []
        for index, message in enumerate(messages):
            rule = self._accounts.policy.rule_for(message, "reply")
            if index == len(self._texts):
                self._texts.append(_GrowingText(rule))
            growing = self._texts[index]
            if message.read_as != "prose" or not message.text.startswith(growing.read):
                return False
            goes_on = is_open and message is messages[-1]
            draft = await (self._beginning if goes_on else self._whole)(message, rule, growing)
            if not draft or (draft.action == "block" and (goes_on or not message.signed)):
                return False
            drafts.append(draft)
        if not drafts or not self._prepay(drafts):
            return False
        self.released = drafts
        return True

    def pay_for_keep_alive(self) -> bool:
        """By taking its time, a model chooses how many keep-alives there are, and where in the text."""
        bits = FRAME_BITS + 2 * sum(len(draft.text) for draft in self.released).bit_length()
        self.prepayment.overhead += bits
        if self._prepay(self.released or [self._blank()]):
            return True
        self.prepayment.overhead -= bits
        return False

    def give_head_starts(self, drafts: Sequence[Draft]) -> None:
        """Give the drafts of the whole reply what was reworded before it ended."""
        for growing in self._texts:
            if not (start := growing.head_start):
                continue
            for draft in drafts:
                if draft.message.text.startswith(growing.read) and draft.text.startswith(start.source):
                    draft.head_start = start

    def _blank(self) -> Draft:
        message = Message("", agent=self._agent)
        return Draft.begin(message, self._accounts.policy.rule_for(message, "reply"), None)

    def _prepay(self, drafts: Sequence[Draft]) -> bool:
        return ChoiceLimits(self._accounts, self._account, drafts, self.prepayment).prepay(FAILURE_BITS)

    async def _whole(self, message: Message, rule: Rule, growing: _GrowingText) -> Draft | None:
        if not growing.whole or growing.whole.message != message:
            growing.read = message.text
            growing.whole = await self._rewritten(Draft.begin(message, rule, self._meter), growing)
        return growing.whole

    async def _beginning(self, message: Message, rule: Rule, growing: _GrowingText) -> Draft | None:
        if growing.whole:  # It had seemed to have ended.
            return None
        growing.feed(message.text)
        # It may turn out to be signed, and go as it was written, or unsigned, and be cleaned.
        if not growing.text or (message.signed and growing.text != growing.source):
            return None
        if not rule.uses_model:
            message = structs.replace(message, text=growing.source)
            screened = Screened(
                message, growing.text, merge_findings(growing.findings), (), growing.invisible
            )
            return Draft.begin(message, rule, self._meter if rule.limits else None, screened)
        done = len(growing.head_start.source) if growing.head_start else 0
        if not (ends := unit_ends(growing.text)) or ends[-1] <= done:
            return None
        message = structs.replace(message, text=growing.text[: ends[-1]])
        return await self._rewritten(Draft.begin(message, rule, self._meter), growing)

    async def _rewritten(self, draft: Draft, growing: _GrowingText) -> Draft:
        if draft.wants_model:
            draft.head_start = growing.head_start
            await self._actions.edit_all([draft], ChoiceLimits(self._accounts, self._account, [draft]))
            growing.head_start = draft.head_start
        return draft
