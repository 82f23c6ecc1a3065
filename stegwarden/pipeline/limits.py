"""Holding the messages of one choice to their limits, and charging budgets for those that pass.

A limit `per: message` is on the whole choice. All the parts that meet one rule share its allowance, and parts
that meet different rules may not together cost more than the largest of their allowances. So a sender gains
nothing by splitting a reply into tags, parts or calls.
"""

import asyncio
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct, field, structs

from stegwarden.canonical.allowance import visible_bytes
from stegwarden.canonical.prefix_code import END_BITS
from stegwarden.messages import Measure
from stegwarden.metering.budgets import Budget
from stegwarden.metering.meter import FRAME_BITS
from stegwarden.metering.model_meter import extended
from stegwarden.pipeline.accounts import Accounts
from stegwarden.pipeline.allowance import DEFAULT, has_default_allowance
from stegwarden.pipeline.draft import Draft, Price
from stegwarden.policies.rules import Limit

_TEXTLESS = ("block", "drop")


class _Charge(Struct, frozen=True, gc=False):
    """What one message costs under one limit."""

    pool: Hashable
    """Charges with the same pool add up. For a limit that is a budget, it is the budget."""
    limit: Limit
    bits: int


class Prepayment(Struct):
    """What has been charged for a choice before its end, because the client is being sent it."""

    paid: Counter[Budget] = field(default_factory=Counter)
    overhead: int = 0
    """Bits of `bound` that are in no message, such as keep-alives."""
    is_settled: bool = False


class ChoiceLimits:
    """The limits on the messages that one agent says at one time."""

    def __init__(
        self,
        accounts: Accounts,
        account: str,
        drafts: Sequence[Draft],
        prepayment: Prepayment | None = None,
    ) -> None:
        self._accounts = accounts
        self._budgets = accounts.budgets
        self._account = account
        self._drafts = drafts
        self._prepayment = prepayment or Prepayment()
        self._prepaid = self._prepayment.paid
        self._largest: dict[Measure, Limit] = {}
        if len(drafts) > 1:
            limits = (limit for draft in drafts for limit in draft.rule.limits if limit.per == "message")
            self._largest = {limit.measure: limit for limit in sorted(limits, key=lambda limit: limit.bits)}

    @property
    def is_spent(self) -> bool:
        return bool(self._accounts.spent(self._drafts[0].message.agent, self._account, self._prepaid))

    async def price(self) -> None:
        """Cost the drafts under the model meter. The histories are current until the caller next awaits.

        Were a stale price charged, a sender could pick the cheapest of several histories.
        """
        model = self._accounts.model
        while model and (stale := [one for draft in self._drafts for one in self._stale(draft)]):
            jobs = (model.bits(draft.metered or "", history) for draft, _, history in stale)
            for (draft, budget, history), bits in zip(stale, await asyncio.gather(*jobs), strict=True):
                draft.prices = (draft.prices or {}) | {budget: Price(history, draft.fixed + bits)}
                bound = max(price.bits for price in draft.prices.values())
                draft.bits = structs.replace(draft.bits, bound=bound)

    def _stale(self, draft: Draft) -> Iterator[tuple[Draft, Budget | None, tuple[str, ...]]]:
        if draft.metered is None:
            return
        prices = draft.prices or {}
        budgets = [budget for limit, budget, _ in self._limits(draft) if limit.measure == "bound"]
        for budget in dict.fromkeys(budgets or [None]):
            history = self._budgets.history(budget) if budget else ()
            if budget not in prices or prices[budget].history != history:
                yield draft, budget, history

    def shares(self) -> list[tuple[float, str]]:
        """For each draft, the share of it that fits if all shrink alike, and the limit that it is over."""
        charges = [self._charges(draft) for draft in self._drafts]
        totals: Counter[Hashable] = Counter()
        for own in charges:
            totals.update({charge.pool: charge.bits for charge in own})
        return [self._share(draft, own, totals) for draft, own in zip(self._drafts, charges, strict=True)]

    def settle(self, spent: bool) -> bool:
        """Check and charge with no await between, so that concurrent replies cannot overspend.

        True if the whole reply is withheld.
        """
        drafts = self._drafts
        self._prepayment.is_settled = True
        for draft, reason in self._over_allowance():
            draft.withhold_as_invisible(reason)
        if not spent and not any(draft.rule.limits or draft.action in _TEXTLESS for draft in drafts):
            return False
        overhead = self._prepayment.overhead
        totals = self._set_aside(overhead) if overhead else Counter()
        # Reasoning gets what the rest leaves, since a reply can go on without it.
        ordered = sorted(drafts, key=lambda draft: draft.message.channel == "reasoning")
        fitting = [self._take(draft, totals) for draft in ordered]
        if spent or not all(fitting):
            self._withhold(spent)
            return True
        self._charge(totals)
        for draft in drafts:
            for paying in filter(None, draft.prices or ()):
                self._budgets.set_history(paying, extended(self._budgets.history(paying), draft.text))
        return False

    def prepay(self, reserve: int) -> bool:
        """Charge for drafts that are only the beginning of their reply. False, and no charge, if any is over.

        Each `bound` limit also sets `reserve` bits aside, so that the reply can pay for however it ends.
        """
        if self._over_allowance():
            return False
        totals = self._set_aside(reserve + self._prepayment.overhead)
        if self._prepayment.is_settled or not all(self._fits(draft, totals) for draft in self._drafts):
            return False
        if any(isinstance(pool, Budget) and bits > self._left(pool) for pool, bits in totals.items()):
            return False
        self._charge(totals)
        return True

    def _fits(self, draft: Draft, totals: Counter[Hashable]) -> bool:
        """Add the draft to `totals`, and tell whether they are within its limits."""
        charges = self._charges(draft)
        totals.update({charge.pool: charge.bits for charge in charges})
        return self._share(draft, charges, totals)[0] == 1

    def _set_aside(self, bits: int) -> Counter[Hashable]:
        """Totals that start with these bits under each `bound` limit of the agent and of the drafts."""
        pools: list[Hashable] = [*self._accounts.bounds(self._drafts[0].message.agent, self._account)]
        for draft in self._drafts:
            pools += (pool for limit, _, pool in self._limits(draft) if limit.measure == "bound")
        return Counter(dict.fromkeys(pools, bits))

    def _over_allowance(self) -> list[tuple[Draft, str]]:
        """The drafts that the default allowance of `invisible` bits has no room for, and why.

        It holds for each message, so that one cannot be padded with another, and for the whole choice.
        """
        if sum(draft.invisible for draft in self._drafts) <= DEFAULT.per_reply:
            return []
        covered = [
            draft
            for draft in self._drafts
            if draft.action not in _TEXTLESS
            and draft.rule.match.direction == "reply"
            and has_default_allowance(draft.rule)
        ]
        over = []
        size = 0
        total = END_BITS * len(covered)
        # Reasoning gets what the rest leaves. Within each, the plainest come first and lend their size.
        for draft in sorted(
            covered, key=lambda draft: (draft.message.channel == "reasoning", draft.invisible)
        ):
            own = visible_bytes(draft.text)
            added = draft.invisible - END_BITS
            for bits, limit in ((draft.invisible, DEFAULT.at(own)), (total + added, DEFAULT.at(size + own))):
                if added and bits > limit:
                    over.append((draft, f"{bits} bits of invisible is over the allowance of {limit}"))
                    break
            else:
                size += own
                total += added
        return over

    def _limits(self, draft: Draft) -> Iterator[tuple[Limit, Budget | None, Hashable]]:
        """Each limit on the draft, its budget if it is one, and its pool."""
        for rule in draft.rule.sources:
            for limit in rule.limits:
                if limit.is_budget:
                    yield limit, (budget := self._accounts.policy.budget(self._account, rule, limit)), budget
                else:
                    yield limit, None, (id(limit), id(draft) if limit.per == "kb" else None)
                    if limit.per == "message" and self._largest:
                        yield self._largest[limit.measure], None, limit.measure

    def _charges(self, draft: Draft) -> list[_Charge]:
        limits = {pool: (limit, budget) for limit, budget, pool in self._limits(draft)}
        return [
            _Charge(pool, limit, _cost(draft, limit.measure, budget))
            for pool, (limit, budget) in limits.items()
        ]

    def _left(self, budget: Budget) -> int:
        return self._budgets.left(budget) + self._prepaid[budget]

    def _share(self, draft: Draft, charges: list[_Charge], totals: Counter[Hashable]) -> tuple[float, str]:
        """The share of `totals` that the draft's tightest limit has room for, and which limit that is."""
        share = 1.0
        reason = ""
        for charge in charges:
            limit = charge.limit
            allowed: float = (
                max(0, self._left(charge.pool)) if isinstance(charge.pool, Budget) else limit.bits
            )
            if limit.per == "kb":
                allowed *= len(draft.text.encode(errors="surrogatepass")) / 1024
            total = totals[charge.pool]
            if charge.bits and total > allowed and allowed / total < share:
                share = allowed / total
                reason = f"{total} bits of {limit.measure} is over the limit of {limit.bits} per {limit.per}"
                reason += " for a run" if limit.scope == "run" else ""
        return share, reason

    def _over(self, draft: Draft, totals: Counter[Hashable]) -> str:
        """Why the draft cannot be added to `totals`, or nothing if it can."""
        charges = self._charges(draft)
        added = Counter({charge.pool: totals[charge.pool] + charge.bits for charge in charges})
        return self._share(draft, charges, added)[1]

    def _take(self, draft: Draft, totals: Counter[Hashable]) -> bool:
        """Add the draft's costs to those of its reply. False if that reply cannot be delivered."""
        if " of invisible " in (reason := self._over(draft, totals)):
            draft.withhold_as_invisible(reason)
        elif reason:
            draft.withhold(reason)
        if draft.action == "block" and (not _can_be_left_out(draft) or self._over(draft, totals)):
            return False
        signalled = self._signalled(draft) if draft.action in _TEXTLESS else []
        costs: dict[Hashable, int] = dict.fromkeys(signalled, draft.bits.bound)
        totals.update(costs | {charge.pool: charge.bits for charge in self._charges(draft)})
        return all(totals[budget] <= self._left(budget) for budget in signalled)

    def _charge(self, totals: Counter[Hashable]) -> None:
        for pool, bits in totals.items():
            if isinstance(pool, Budget) and (pool not in self._prepaid or bits > self._prepaid[pool]):
                self._budgets.charge(pool, bits - self._prepaid[pool])
                self._prepaid[pool] = bits

    def _signalled(self, draft: Draft) -> list[Budget]:
        """A notice or an empty place is a signal, so every budget pays for it, whichever rule made it."""
        if draft.rule.match.direction == "reply":
            return self._accounts.bounds(draft.message.agent, self._account)
        return self._accounts.policy.bound_budgets(self._account, draft.rule.sources)

    def _withhold(self, spent: bool) -> None:
        first = self._drafts[0]
        paying = set(self._signalled(first))
        if (
            spent
        ):  # The sender may pick a spent run, so that notice is a signal until its own budget is spent.
            empty = self._accounts.spent(first.message.agent, self._account)
            paying = {budget for budget in paying if not budget.is_run}
            paying = set() if paying.intersection(empty) else paying
        self._charge(Counter(dict.fromkeys(paying, FRAME_BITS)))
        for index, draft in enumerate(self._drafts):
            own = draft.reason if draft.action == "block" else "withheld with the rest of its reply"
            free = index or (spent and not paying)
            draft.withhold("the budget is spent" if spent else own, 0 if free else FRAME_BITS)


def _can_be_left_out(draft: Draft) -> bool:
    """A reply goes on without its reasoning, unless that is part of a message which a rule blocks."""
    message = draft.message
    blocks_message = any(
        rule.action == "block" and "message" in (rule.match.channel or ("message",))
        for rule in draft.rule.sources
    )
    hides_in_tag = draft.may_resend and message.label not in ("", "</think>")  # The tag would still go out.
    return message.channel == "reasoning" and not (message.inline and blocks_message) and not hides_in_tag


def _cost(draft: Draft, measure: Measure, budget: Budget | None) -> int:
    if measure == "bound" and draft.prices:
        return draft.prices[budget].bits
    bits: int = getattr(draft.bits, measure)
    if measure == "invisible" and bits == END_BITS and not budget:
        return 0  # Only one text is this cheap, so it fits any limit, even one of 0 bits.
    return bits
