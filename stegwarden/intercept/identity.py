"""Who is calling: the name and password in the proxy's URL, which leaves `Authorization` to the server."""

import base64
from collections.abc import Mapping

from multidict import CIMultiDict

from stegwarden.metering.budgets import SHARED, in_run
from stegwarden.policies.schema import Policy
from stegwarden.proxy.identity import Caller, Identities, fingerprint
from stegwarden.upstream.headers import KEY_HEADERS, sent_keys
from stegwarden.wire.errors import ApiError

CREDENTIALS = "Proxy-Authorization"


class _ProxyCaller(Caller, frozen=True):
    @property
    def brings_own_key(self) -> bool:
        return self.upstream_key is None


class ProxyIdentities(Identities):
    """Tells callers apart by their proxy credentials."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.policy = policy
        self.keyed = policy.has_keys

    def identify_by_proxy_url(self, headers: Mapping[str, str], lend_key: bool) -> Caller:
        try:
            encoded = headers.get(CREDENTIALS, "").partition(" ")[2]
            name, _, key = base64.b64decode(encoded).decode().partition(":")
        except ValueError:
            raise challenge() from None
        said = CIMultiDict({one: headers[one] for one in ("X-Agent-Id", "X-Run-Id") if one in headers})
        said["Authorization"] = key
        try:
            caller = self.identify(said, name)
        except ApiError as refusal:
            raise challenge() if refusal.status == 401 else refusal from None
        credential = caller.credential and fingerprint([key, *sent_keys(headers)])
        return _ProxyCaller(
            caller.agent, caller.account, caller.upstream_key if lend_key else None, credential
        )

    def without_our_keys(self, headers: Mapping[str, str]) -> CIMultiDict[str]:
        """An agent may well send its key from the policy as an API key too."""
        return CIMultiDict(pair for pair in headers.items() if not self._is_ours(*pair))

    def _is_ours(self, header: str, value: str) -> bool:
        if not self.keyed or header.lower() not in KEY_HEADERS:
            return False
        try:
            self.identify({header.lower(): value}, None)
        except ApiError:
            return False
        return True

    def server(self, name: str, run: str) -> Caller:
        """The agent behind an A2A server, which is known by its URL."""
        known = next((one for one in self.policy.agents if one.casefold() == name.casefold()), None)
        account = known if known and self.keyed else SHARED
        return Caller(known or name, in_run(account, run) if self.policy.has_runs else account, None)


def challenge() -> ApiError:
    refusal = ApiError(407, "invalid_api_key", "stegwarden needs an agent's key: http://NAME:KEY@HOST:PORT.")
    refusal.headers["Proxy-Authenticate"] = 'Basic realm="stegwarden"'
    return refusal
