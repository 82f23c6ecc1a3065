"""The way that a message takes: canonical form, detectors, rule, rewrite, meter, budget, record."""

import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

import msgspec

from stegwarden.detectors.screening import DetectorRunner
from stegwarden.errors import ModelError
from stegwarden.messages import NOTICE, Bits, Decision, Direction, Message, Screened
from stegwarden.metering.budgets import SHARED, Budgets
from stegwarden.metering.meter import FAILURE_BITS, CompressionMeter
from stegwarden.metering.model_meter import ModelMeter
from stegwarden.models.jobs import Score
from stegwarden.models.registry import ModelRegistry
from stegwarden.pipeline.accounts import Accounts
from stegwarden.pipeline.actions import RewriteActions
from stegwarden.pipeline.draft import Draft
from stegwarden.pipeline.handoffs import handed_on_parts
from stegwarden.pipeline.limits import ChoiceLimits, Prepayment
from stegwarden.pipeline.notices import NOTICES
from stegwarden.pipeline.streaming import StreamedChoice
from stegwarden.policies.load import policy_hash
from stegwarden.policies.rules import Rule
from stegwarden.policies.schema import Policy
from stegwarden.state.fingerprints import Fingerprints, Receipt
from stegwarden.state.log import log_decision, log_streamed
from stegwarden.state.store import Store

DecideInbound = Callable[[Message, str, str], tuple[Decision, list[Receipt]]]
"""Given a message, its account and its request's id: the decision, and the delivered messages in it."""


class Verdict(msgspec.Struct, frozen=True):
    """The decisions on the messages of one reply."""

    decisions: list[Decision]
    withheld: bool
    """The whole reply is withheld, and not only its reasoning."""
    spent: bool
    """A budget cannot pay even for a block, so the notice must be the one constant."""
    may_resend: bool = False
    """It was withheld for what a reader cannot see, and the notice should say how to put that right."""


class Pipeline:
    """Decides messages under one policy.

    A decision is returned only once it and its charge are committed. So whatever an entry point delivers has
    been paid for and logged, and no entry point commits anything itself.
    """

    def __init__(
        self,
        policy: Policy,
        store: Store,
        clock: Callable[[], float] = time.time,
        keep_records: bool = True,
        models: ModelRegistry | None = None,
        fingerprints: Fingerprints | None = None,
        observe: Callable[[Decision], None] = lambda _: None,
    ) -> None:
        """`models`, if given, must have been opened from settings equal to `policy.models`.

        `observe` is called with each decision that takes effect.
        """
        self._observe = observe
        self._keep_records = keep_records
        self.policy = policy
        self.store = store
        self.clock = clock
        self.enforcing = policy.mode == "enforce"
        self.hash = policy_hash(policy)
        self.models = models or ModelRegistry(policy.models)
        self.budgets = Budgets(store, clock)
        self.fingerprints = fingerprints or Fingerprints(store)
        self._meter = CompressionMeter(policy.schemas.tools, policy.schemas.outputs)
        self._detectors = DetectorRunner(policy, self.models)
        self._actions = RewriteActions(policy, self.models, self._meter)
        scorer = self.models.meter
        model = ModelMeter(lambda *job: scorer.score(Score(*job)), policy.public) if scorer else None
        self.accounts = Accounts(policy, self.budgets, model, shadow=False)
        has_shadows = any(rule.shadow for rule in policy.rules)
        self._shadow_accounts = Accounts(policy, self.budgets, model, shadow=True) if has_shadows else None

    async def decide(
        self,
        messages: Sequence[Message],
        account: str = SHARED,
        request: str = "",
        asked: Mapping[str, object] | None = None,
        streamed: StreamedChoice | None = None,
    ) -> Verdict:
        """Decide the messages of one reply. Apart from reasoning, they are delivered or withheld together.

        `asked` is the fields of the request that the upstream answered with them. `streamed` is what
        has been decided and charged of their beginning.
        """
        if self._meter.pinned:
            messages = list(map(self._meter.with_pinned_schemas, messages))
        reply = [self._detectors.run_text_detectors(message) for message in messages]
        if self._detectors.asks_models:
            await self._detectors.run_model_detectors(reply, asked)
        shadows = (
            await self._try_shadow_rules(reply, self._shadow_accounts, account)
            if self._shadow_accounts
            else {}
        )
        drafts = [
            Draft.begin(s.message, self.policy.rule_for(s.message, "reply"), self._meter, s) for s in reply
        ]
        if streamed:
            streamed.give_head_starts(drafts)
        prepayment = streamed.prepayment if streamed else None
        withheld, spent = await self._apply_rules(drafts, self.accounts, account, prepayment)
        now = self.clock()
        decisions = []
        for index, draft in enumerate(drafts):
            decisions.append(self._deliver(draft, shadows.get(index), now, request))
        await self._commit(decisions)
        return Verdict(
            decisions, withheld, spent, withheld and not spent and any(d.may_resend for d in drafts)
        )

    def stream(self, agent: str, account: str) -> StreamedChoice:
        """Begin a choice whose text is to be decided as it comes. Pass it to `decide` once it is whole."""
        return StreamedChoice(self.accounts, self._actions, self._meter, agent, account)

    async def decide_beginning(
        self, streamed: StreamedChoice, messages: Sequence[Message], is_open: bool, request: str
    ) -> list[str | None] | None:
        """What may be sent already of each message so far, or None if no more may than before."""
        sizes = [len(draft.text) for draft in streamed.released]
        if not await streamed.advance(messages, is_open):
            return None
        for draft, size in itertools.zip_longest(streamed.released, sizes[: len(messages)], fillvalue=None):
            if draft and draft.action != "block" and (text := draft.text[size or 0 :]):
                log_streamed(self.store, self.clock(), request, draft.message, text)
        await self._commit()
        return [None if draft.action == "block" else draft.text for draft in streamed.released]

    async def charge_keep_alive(self, streamed: StreamedChoice) -> bool:
        """False if a `bound` limit has no room for it."""
        is_paid = streamed.pay_for_keep_alive()
        await self._commit()
        return is_paid

    def record_cut(self, streamed: StreamedChoice, request: str) -> None:
        """Record as delivered what went out of a stream that did not end well. It has been paid for."""
        for draft in streamed.released:
            if draft.action != "block":
                if not draft.bits.bound:
                    draft.measure(self._meter)
                draft.reason = "the stream ended after this text"
                self._observe(self._deliver(draft, None, self.clock(), request))

    async def withhold(self, messages: Sequence[Message], account: str, request: str, reason: str) -> Verdict:
        """Withhold a reply without reading it. That costs what a failed call does."""
        self.accounts.charge_all(messages[0].agent, account, FAILURE_BITS)
        decisions = []
        for index, message in enumerate(messages):
            draft = Draft(message, Rule("block"), "block", "", (), 0)
            draft.withhold(reason, 0 if index else FAILURE_BITS)
            decisions.append(self._record(draft, None, "reply", self.clock(), request))
        await self._commit(decisions)
        # The notice is the constant one, as for a spent budget, since a stop marker is part of the reply.
        return Verdict(decisions, withheld=True, spent=True)

    async def charge_failure(self, agent: str, account: str) -> None:
        """A model can make its call fail on purpose, so a failure is a signal and is charged."""
        self.accounts.charge_all(agent, account, FAILURE_BITS)
        await self._commit()

    @contextlib.asynccontextmanager
    async def inbound(self, wait_for_log: bool = True) -> AsyncIterator[DecideInbound]:
        """Gives the function that decides inbound text, and commits afterwards. The body must not await.

        Without `wait_for_log`, charges are still committed, but the log may follow a moment later.
        """
        yield self._decide_inbound
        await self._commit(wait_for_log=wait_for_log)

    async def _commit(self, decisions: Sequence[Decision] = (), wait_for_log: bool = True) -> None:
        committed = False
        try:
            await self.store.durable(records=wait_for_log)
            committed = True
        finally:
            if committed or not self.enforcing:  # A monitor has passed the reply on, whatever happens here.
                for decision in decisions:
                    self._observe(decision)

    def _decide_inbound(self, message: Message, account: str, request: str) -> tuple[Decision, list[Receipt]]:
        """Decide text that `message.agent` is about to show its model.

        The rewrite depends on the text and the policy alone. What is recognised only lowers the charge.
        """
        screened = self._detectors.run_text_detectors(message) if self.policy.detectors.inbound else None
        draft = Draft.begin(message, self.policy.rule_for(message, "inbound"), None, screened)
        shadow = None
        seen = draft.text if self.enforcing else message.text
        receipts, unpaid = self.fingerprints.receive(seen, message.agent, self.enforcing)
        if NOTICE in unpaid:
            for notice in NOTICES:
                unpaid = unpaid.replace(notice, "")
        if unpaid.strip():
            cost = self._meter.bits(unpaid)
            draft.bits = Bits(cost, cost, draft.invisible)
        else:  # What was left in it on purpose has been reported once.
            draft.findings = tuple(finding for finding in draft.findings if finding.removed)
        if self._shadow_accounts and (rule := self.policy.shadow_for(message, "inbound")):
            shadow = Draft.begin(message, rule, None)
            shadow.bits = draft.bits
            ChoiceLimits(self._shadow_accounts, account, [shadow]).settle(spent=False)
        if draft.rule.limits or draft.action == "block":
            ChoiceLimits(self.accounts, account, [draft]).settle(spent=False)
        senders = tuple(dict.fromkeys(receipt.sender for receipt in receipts if receipt.sender))
        decision = self._record(draft, shadow, "inbound", self.clock(), request, senders)
        self._observe(decision)
        return decision, receipts

    def is_spent(self, agent: str, account: str) -> bool:
        return bool(self.accounts.spent(agent, account))

    async def _apply_rules(
        self, drafts: list[Draft], accounts: Accounts, account: str, prepayment: Prepayment | None = None
    ) -> tuple[bool, bool]:
        """Rewrite, price and charge. Returns whether the reply is withheld, and whether a budget is spent."""
        limits = ChoiceLimits(accounts, account, drafts, prepayment)
        spent = limits.is_spent
        # Once the models are skipped it stays spent, even if a window then slides.
        if spent or not (accounts.model or any(draft.wants_model for draft in drafts)):
            return limits.settle(spent), spent
        await self._actions.edit_all(drafts, limits)
        async with accounts.pricing_lock(account):
            await limits.price()
            spent = limits.is_spent
            return limits.settle(spent), spent

    async def _try_shadow_rules(
        self, reply: Sequence[Screened], accounts: Accounts, account: str
    ) -> dict[int, Draft]:
        """What shadow rules would make of the messages that they match, by each message's place."""
        drafts = {
            index: Draft.begin(screened.message, rule, self._meter, screened)
            for index, screened in enumerate(reply)
            if (rule := self.policy.shadow_for(screened.message, "reply"))
        }
        try:
            if drafts:
                await self._apply_rules(list(drafts.values()), accounts, account)
        except ModelError as error:  # A rule that is not in force must not cost a reply.
            for draft in drafts.values():
                draft.withhold(str(error))
        return drafts

    def _deliver(self, draft: Draft, shadow: Draft | None, now: float, request: str) -> Decision:
        """Record a reply's message, and remember its text so that it is recognised in later requests."""
        decision = self._record(draft, shadow, "reply", now, request)
        if decision.delivered and self._keep_records:
            canonical = self.enforcing and draft.action != "pass"
            for text in {decision.delivered, *handed_on_parts(decision.delivered, draft.message)}:
                self.fingerprints.remember(now, text, decision.agent, canonical)
        return decision

    def _record(
        self,
        draft: Draft,
        shadow: Draft | None,
        direction: Direction,
        now: float,
        request: str,
        senders: tuple[str, ...] = (),
    ) -> Decision:
        decision = draft.decision(direction, self.hash, senders)
        if not self.enforcing:
            decision = self._passed(decision, draft)
        if shadow:
            would = shadow.decision(direction, self.hash, senders)
            reason = "; ".join(filter(None, (decision.reason, would.reason and f"shadow: {would.reason}")))
            decision = msgspec.structs.replace(
                decision, would=would.action, would_deliver=would.delivered, reason=reason
            )
        if self._keep_records:
            log_decision(self.store, now, request, decision)
        return decision

    def _passed(self, decision: Decision, draft: Draft) -> Decision:
        """The decision as a monitor carries it out."""
        bits = decision.bits
        as_written = decision.action in ("pass", "canonicalize")
        if decision.direction == "reply" and not (as_written and draft.text == decision.original):
            original = msgspec.structs.replace(draft)
            original.restore()
            original.measure(self._meter)
            bits = original.bits
        return msgspec.structs.replace(
            decision,
            action="pass",
            delivered=decision.original,
            bits=bits,
            would=decision.action,
            would_deliver=decision.delivered,
            findings=tuple(msgspec.structs.replace(f, removed=False) for f in decision.findings),
        )
