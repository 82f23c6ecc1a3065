"""Who is calling: the name and password in the proxy's URL, which leaves `Authorization` to the server."""

import base64
from collections.abc import Mapping

from multidict import CIMultiDict

from stegwarden.metering.budgets import SHARED, in_run
from stegwarden.policies.schema import Policy
from stegwarden.proxy.identity import KEY_HEADERS, Caller, Identities
from stegwarden.proxy.wire.call import Refusal

CREDENTIALS = "Proxy-Authorization"


class _Guest(Caller, frozen=True):
    @property
    def brings_own_key(self) -> bool:
        return self.upstream_key is None


class Callers(Identities):
    def __init__(self, policy: Policy, lends_keys: bool = False) -> None:
        """The policy's upstream keys are one provider's, so only its callers are lent them."""
        super().__init__(policy)
        self._policy = policy
        self._lends_keys = lends_keys
        self.keyed = any(agent.key_env for agent in policy.agents.values())

    def identify(self, headers: Mapping[str, str], path_name: str | None = None) -> Caller:
        try:
            encoded = headers.get(CREDENTIALS, "").partition(" ")[2]
            name, _, key = base64.b64decode(encoded).decode().partition(":")
        except ValueError:
            raise challenge() from None
        said = CIMultiDict({one: headers[one] for one in ("X-Agent-Id", "X-Run-Id") if one in headers})
        said["Authorization"] = key
        try:
            caller = super().identify(said, name)
        except Refusal as refusal:
            raise challenge() if refusal.status == 401 else refusal from None
        return _Guest(caller.agent, caller.account, caller.upstream_key if self._lends_keys else None)

    def without_our_keys(self, headers: Mapping[str, str]) -> CIMultiDict[str]:
        """An agent may well send its key from the policy as an API key too."""
        return CIMultiDict(pair for pair in headers.items() if not self._is_ours(*pair))

    def _is_ours(self, header: str, value: str) -> bool:
        if not self.keyed or header.lower() not in KEY_HEADERS:
            return False
        try:
            super().identify({header.lower(): value}, None)
        except Refusal:
            return False
        return True

    def server(self, name: str, run: str) -> Caller:
        """The agent behind an A2A server, which is known by its URL."""
        known = next((one for one in self._policy.agents if one.casefold() == name.casefold()), None)
        account = known if known and self.keyed else SHARED
        return Caller(known or name, in_run(account, run) if self._policy.has_runs else account, None)


def challenge() -> Refusal:
    refusal = Refusal(407, "invalid_api_key", "stegwarden needs an agent's key: http://NAME:KEY@HOST:PORT.")
    refusal.headers["Proxy-Authenticate"] = 'Basic realm="stegwarden"'
    return refusal
