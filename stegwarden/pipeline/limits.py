"""Holding drafts to their limits, and charging budgets for those that pass."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence

from stegwarden.messages import Bits, Measure
from stegwarden.metering.budgets import SHARED, Budget, Budgets, owner
from stegwarden.metering.meter import FAILURE_BITS, FRAME_BITS
from stegwarden.metering.model_meter import ModelMeter, extended
from stegwarden.pipeline.draft import Draft, Price
from stegwarden.policies.schema import Limit, Policy

_TEXTLESS = ("block", "drop")


class LimitEnforcer:
    """For the rules in force or, with `shadow`, for the shadow rules."""

    def __init__(self, policy: Policy, budgets: Budgets, model: ModelMeter | None, shadow: bool) -> None:
        self._policy = policy
        self._budgets = budgets
        self.model = model
        self._shadow = shadow
        self._has_bounds = bool(policy.bound_budgets(SHARED, (r for r in policy.rules if r.shadow == shadow)))
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def _bounds(self, agent: str, account: str) -> list[Budget]:
        return self._policy.bound_budgets(account, self._policy.reply_rules(agent, self._shadow))

    def _is_spent(self, budget: Budget) -> bool:
        return self._budgets.left(budget) < FAILURE_BITS

    def is_spent(self, agent: str, account: str) -> bool:
        """Whether a `bound` budget is too low to pay for a block or an error, either of which is a signal."""
        return self._has_bounds and any(map(self._is_spent, self._bounds(agent, account)))

    def charge_failure(self, agent: str, account: str) -> None:
        for budget in self._bounds(agent, account):
            self._budgets.charge(budget, FAILURE_BITS)

    def turn(self, account: str) -> asyncio.Lock:
        """Each charge moves a history, so replies that were priced side by side would be priced again."""
        return self._turns[owner(account).casefold()]

    async def price(self, drafts: Sequence[Draft], account: str) -> None:
        """Cost the drafts under the model meter. The histories are current until the caller next awaits.

        Were a stale price charged, a sender could pick the cheapest of several histories.
        """
        while self.model and (stale := [one for draft in drafts for one in self._stale(draft, account)]):
            jobs = (self.model.bits(draft.metered or "", history) for draft, _, history in stale)
            for (draft, budget, history), bits in zip(stale, await asyncio.gather(*jobs), strict=True):
                draft.prices = (draft.prices or {}) | {budget: Price(history, draft.fixed + bits)}
                draft.bits = Bits(max(price.bits for price in draft.prices.values()), draft.bits.exposure)

    def _stale(self, draft: Draft, account: str) -> list[tuple[Draft, Budget | None, tuple[str, ...]]]:
        if draft.metered is None:
            return []
        limits = [limit for limit in draft.rule.limits if limit.measure == "bound"]
        prices = draft.prices or {}
        budgets = dict.fromkeys([self._budget(draft, account, limit) for limit in limits] or [None])
        histories = ((budget, self._budgets.history(budget) if budget else ()) for budget in budgets)
        return [
            (draft, b, history) for b, history in histories if b not in prices or prices[b].history != history
        ]

    def _budget(self, draft: Draft, account: str, limit: Limit) -> Budget | None:
        return self._policy.budget(account, draft.rule, limit) if limit.is_budget else None

    def room(self, draft: Draft, account: str, taken: Counter[Budget] | None = None) -> tuple[float, str]:
        """The share of the draft that its tightest limit has room for, and which limit that is."""
        room = 1.0
        reason = ""
        for limit in draft.rule.limits:
            budget = self._budget(draft, account, limit)
            allowed = float(limit.bits)
            if budget:
                allowed = max(0, self._budgets.left(budget) - (taken[budget] if taken else 0))
            elif limit.per == "kb":
                allowed *= len(draft.text.encode(errors="surrogatepass")) / 1024
            cost = _cost(draft, limit.measure, budget)
            if cost > allowed and allowed / cost < room:
                room = allowed / cost
                reason = f"{cost} bits of {limit.measure} is over the limit of {limit.bits} per {limit.per}"
                reason += " for a run" if limit.scope == "run" else ""
        return room, reason

    def settle(self, drafts: Sequence[Draft], account: str, spent: bool) -> bool:
        """Check and charge with no await between, so that concurrent replies cannot overspend.

        True if the whole reply is withheld.
        """
        if not spent and not any(draft.rule.limits or draft.action in _TEXTLESS for draft in drafts):
            return False
        taken: Counter[Budget] = Counter()
        fitting = [self._take(draft, account, taken) for draft in drafts]
        if spent or not all(fitting):
            self._withhold(drafts, account, spent)
            return True
        for budget, bits in taken.items():
            self._budgets.charge(budget, bits)
        for draft in drafts:
            for paying in filter(None, draft.prices or ()):
                self._budgets.set_history(paying, extended(self._budgets.history(paying), draft.text))
        return False

    def _take(self, draft: Draft, account: str, taken: Counter[Budget]) -> bool:
        """Add the draft's costs to those of its reply. False if that reply cannot be delivered."""
        room, reason = self.room(draft, account, taken)
        if room < 1:
            draft.withhold(reason)
        if draft.action == "block" and (
            draft.message.channel != "reasoning" or self.room(draft, account, taken)[0] < 1
        ):
            return False
        budgets = set(filter(None, (self._budget(draft, account, limit) for limit in draft.rule.limits)))
        signalled = self._signalled(draft, account) if draft.action in _TEXTLESS else []
        taken.update({budget: _cost(draft, budget.measure, budget) for budget in budgets.union(signalled)})
        return all(taken[budget] <= self._budgets.left(budget) for budget in signalled)

    def _signalled(self, draft: Draft, account: str) -> list[Budget]:
        """A notice or an empty place is a signal, so every budget pays for it, whichever rule made it."""
        if draft.rule.match.direction == "reply":
            return self._bounds(draft.message.agent, account)
        return self._policy.bound_budgets(account, [draft.rule])

    def _withhold(self, drafts: Sequence[Draft], account: str, spent: bool) -> None:
        paying = set(self._signalled(drafts[0], account))
        # The sender may pick a spent run, so that notice is a signal until its own budget is spent.
        if spent:
            paying = {budget for budget in paying if not budget.is_run}
            paying = set() if any(map(self._is_spent, paying)) else paying
        for budget in paying:
            self._budgets.charge(budget, FRAME_BITS)
        for index, draft in enumerate(drafts):
            own = draft.reason if draft.action == "block" else "withheld with the rest of its reply"
            free = index or (spent and not paying)
            draft.withhold("the budget is spent" if spent else own, 0 if free else FRAME_BITS)


def _cost(draft: Draft, measure: Measure, budget: Budget | None) -> int:
    if measure == "exposure":
        return draft.bits.exposure
    return draft.prices[budget].bits if draft.prices else draft.bits.bound
