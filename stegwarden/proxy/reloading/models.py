"""The models of one policy after another. One that stays is not loaded again, and one that goes is closed."""

import copy
from collections import Counter

from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.schema import ModelSettings, Policy

_ROLES = [
    name for name in ModelSettings.__struct_fields__ if name not in ("timeout", "passages", "multilingual")
]


class SharedModels:
    """A policy's models, of which those that did not change are shared with the policy before it.

    A changed one gets a new worker, so that traffic does not wait while it loads.
    """

    def __init__(self, policy: Policy, before: "SharedModels | None" = None) -> None:
        fresh = ModelRegistry(policy.models)
        self.registry = copy.copy(fresh)
        self._settings = policy.models
        self._used = _roles_used(policy)
        self._openers = dict.fromkeys(_ROLES, fresh)
        self._unloaded = list(self._used)
        self._users: Counter[ModelRegistry] = before._users if before else Counter()
        for role in _ROLES:
            if before and getattr(self._settings, role) == getattr(before._settings, role):
                setattr(self.registry, role, getattr(before.registry, role))
                self._openers[role] = before._openers[role]
                if role in self._used and role in before._used:
                    self._unloaded.remove(role)
        self._held = {fresh, *(self._openers[role] for role in self._used)}
        self._users.update(self._held)

    async def load(self) -> None:
        for role in self._unloaded:
            await getattr(self.registry, role).load()

    async def close(self) -> None:
        """Close the registries that no other policy uses a model of."""
        held = self._held
        self._held = set()
        self._users.subtract(held)
        for registry in held:
            if self._users.get(registry) == 0:
                del self._users[registry]
                await registry.close()


def _roles_used(policy: Policy) -> list[str]:
    roles = ["paraphraser", "checker", "synonyms"] if any(rule.uses_model for rule in policy.rules) else []
    roles += [name for name in policy.detectors.use if name in _ROLES]
    return roles + ["sentinel"] * bool(policy.audit) + ["meter"] * bool(policy.models.meter)
