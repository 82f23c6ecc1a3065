"""Limits that outlast a message: per window, and in total."""

import math
import re
from collections.abc import Callable

from msgspec import Struct

from stegwarden.messages import Measure
from stegwarden.state.store import RUN_MARK, Store

SHARED = "(shared)"
"""The account of every caller that has no key. No agent can have this name."""
RUN_ID = re.compile(r"[ -~]{0,128}")
STEPS = 60
"""A window slides in this many steps. Spending leaves it at the end of its step, so never early."""


def in_run(account: str, run: str) -> str:
    """The same account, and one of its runs. Calls that name no run share one."""
    if not RUN_ID.fullmatch(run):
        raise ValueError("a run's id is up to 128 printable ASCII characters")
    return f"{account}{RUN_MARK}{run}"


def owner(account: str) -> str:
    return account.partition(RUN_MARK)[0]


class Budget(Struct, frozen=True):
    """One account's allowance under one limit."""

    account: str
    name: str
    """Stays the same when the limit's size or the rules' order is edited, so that an edit refunds nothing."""
    measure: Measure
    bits: int
    seconds: int | None

    @property
    def is_run(self) -> bool:
        return RUN_MARK in self.account


class Budgets:
    """Reads and charges budgets in the state."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock

    def left(self, budget: Budget) -> int:
        """Holds the write lock, so that what is read here is still true at `charge`."""
        return budget.bits - self._store.spent(budget.account, budget.name, self._clock(), lock=True)

    def used_ratio(self, budget: Budget) -> float:
        spent = self._store.spent(budget.account, budget.name, self._clock(), lock=False)
        return spent / budget.bits if budget.bits else 1.0

    def charge(self, budget: Budget, bits: int) -> None:
        if budget.is_run:
            self._store.keep_run(budget.account)
        self._store.spend(budget.account, budget.name, self._expiry(budget), bits)

    def history(self, budget: Budget) -> tuple[str, ...]:
        """The last texts that the budget paid for. Holds the write lock, as `left` does."""
        return self._store.history(budget.account, budget.name, self._clock())

    def set_history(self, budget: Budget, texts: tuple[str, ...]) -> None:
        """It lasts until the charge for its first text leaves the window."""
        self._store.set_history(budget.account, budget.name, self._clock(), self._expiry(budget), texts)

    def _expiry(self, budget: Budget) -> float:
        if not budget.seconds:
            return math.inf
        step = budget.seconds / STEPS
        return (self._clock() // step + 1) * step + budget.seconds
