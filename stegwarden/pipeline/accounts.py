"""The `bound` budgets of an agent as a whole, which pay for signals that have no text, such as errors."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

from stegwarden.metering.budgets import SHARED, Budget, Budgets, owner
from stegwarden.metering.meter import FAILURE_BITS
from stegwarden.metering.model_meter import ModelMeter
from stegwarden.policies.schema import Policy


class Accounts:
    """The budgets and the model meter of the rules in force or, with `shadow`, of the shadow rules."""

    def __init__(self, policy: Policy, budgets: Budgets, model: ModelMeter | None, shadow: bool) -> None:
        self.policy = policy
        self.budgets = budgets
        self.model = model
        self._shadow = shadow
        self._has_bounds = bool(policy.bound_budgets(SHARED, (r for r in policy.rules if r.shadow == shadow)))
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def bounds(self, agent: str, account: str) -> list[Budget]:
        if not self._has_bounds:
            return []
        return self.policy.bound_budgets(account, self.policy.reply_rules(agent, self._shadow))

    def spent(self, agent: str, account: str, prepaid: Mapping[Budget, int] = {}) -> list[Budget]:
        """The budgets that are too low to pay for a block or an error, either of which is a signal."""
        return [
            budget
            for budget in self.bounds(agent, account)
            if self.budgets.left(budget) + prepaid.get(budget, 0) < FAILURE_BITS
        ]

    def charge_all(self, agent: str, account: str, bits: int) -> None:
        for budget in self.bounds(agent, account):
            self.budgets.charge(budget, bits)

    def pricing_lock(self, account: str) -> asyncio.Lock:
        """Each charge moves a history, so replies that were priced side by side would be priced again."""
        return self._locks[owner(account).casefold()]
