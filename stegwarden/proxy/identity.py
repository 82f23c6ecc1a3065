"""Who is calling, and with which key the upstream is called for them."""

import hashlib
import importlib.util
import os
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs
from multidict import CIMultiDict

from stegwarden.errors import PolicyError
from stegwarden.messages import ANONYMOUS
from stegwarden.metering.budgets import SHARED, in_run, owner
from stegwarden.policies.keys import UPSTREAM_KEY, read_key
from stegwarden.policies.routes import Route
from stegwarden.policies.rules import AGENT_NAME
from stegwarden.policies.schema import Policy
from stegwarden.upstream.headers import request_headers, sent_keys
from stegwarden.wire.errors import ApiError

GUARDRAIL_KEY = "STEGWARDEN_GUARDRAIL_KEY"


class Caller(Struct, frozen=True):
    """The agent that sent a request."""

    agent: str
    account: str
    """Whose budgets pay, with the run where the policy has budgets for runs."""
    upstream_key: str | None
    credential: str = ""
    """For a caller that the policy has no key for: a fingerprint of whatever keys it sent."""

    @property
    def owner(self) -> str:
        """Whom stored conversations and signed reasoning belong to. A claimed name alone is not enough."""
        return f"{self.agent}#{self.credential}" if self.credential else self.agent

    @property
    def brings_own_key(self) -> bool:
        """The key that it sent is the provider's, and not one of ours."""
        return self.upstream_key is None and owner(self.account) == SHARED

    def upstream_headers(self, sent: Mapping[str, str], path: str) -> CIMultiDict[str]:
        return request_headers(sent, path, self.upstream_key, self.brings_own_key)

    def __repr__(self) -> str:
        return f"Caller({self.agent})"


class Identities:
    """Tells callers apart by their keys or, where the policy gives none, by the names that they claim."""

    def __init__(self, policy: Policy) -> None:
        variable = policy.upstream_key_env or (UPSTREAM_KEY if os.environ.get(UPSTREAM_KEY) else None)
        self._upstream_key = read_key(variable) if variable else None
        self._names = {name.casefold(): name for name in policy.agents}
        self._has_runs = policy.has_runs
        self._by_key: dict[bytes, Caller] = {}
        for name, agent in policy.agents.items():
            if agent.key_env:
                own = read_key(agent.upstream_key_env) if agent.upstream_key_env else self._upstream_key
                caller = self._by_key.setdefault(_digest(read_key(agent.key_env)), Caller(name, name, own))
                if caller.agent != name:
                    raise PolicyError(
                        f"the agents {caller.agent} and {name} have the same key: give each its own"
                    )
        self.routes = [(route, _route_key(route)) for route in policy.routes]
        """Each with its key."""
        self._guardrail = _digest(read_key(GUARDRAIL_KEY)) if os.environ.get(GUARDRAIL_KEY) else None
        if self._guardrail in self._by_key:
            raise PolicyError(f"an agent has the key in {GUARDRAIL_KEY}, and so could speak for any other")

    @property
    def lends_key_to_anyone(self) -> bool:
        # litellm finds a provider's key in the environment by itself.
        lends = self._upstream_key or any(key or route.provider for route, key in self.routes)
        return bool(lends) and not self._by_key

    def identify(self, headers: Mapping[str, str], path_name: str | None) -> Caller:
        return self._in_run(self._agent(headers, path_name), headers)

    def identify_guardrail(self, headers: Mapping[str, str]) -> Caller:
        """LiteLLM says whom it calls for, so only LiteLLM may."""
        if not self._guardrail:
            raise ApiError(404, "not_found", f"stegwarden is a guardrail only where {GUARDRAIL_KEY} is set.")
        if self._guardrail not in map(_digest, sent_keys(headers)):
            raise ApiError(
                401, "invalid_api_key", "stegwarden does not know this API key. Send one from its policy."
            )
        return Caller(ANONYMOUS, SHARED, None)

    def behind_guardrail(self, alias: str | None, headers: Mapping[str, str]) -> Caller:
        """The alias is that of the key which LiteLLM accepted, and the headers are the agent's."""
        shown = CIMultiDict([pair for pair in headers.items() if pair[1] != "[present]"])
        if not self._by_key:
            return self.identify(shown, alias if alias and AGENT_NAME.fullmatch(alias) else None)
        name = self._names.get((alias or "").casefold())
        if not name:
            raise ApiError(401, "invalid_api_key", "The alias of this LiteLLM key is no agent of the policy.")
        return self._in_run(Caller(name, name, None), shown)

    def _in_run(self, caller: Caller, headers: Mapping[str, str]) -> Caller:
        if not self._has_runs:
            return caller
        try:
            account = in_run(caller.account, headers.get("X-Run-Id", ""))
        except ValueError as error:
            raise ApiError(400, "invalid_run", f"X-Run-Id: {error}.") from None
        return structs.replace(caller, account=account)

    def _agent(self, headers: Mapping[str, str], path_name: str | None) -> Caller:
        if self._by_key:
            for key in sent_keys(headers):
                if caller := self._by_key.get(_digest(key)):
                    return caller
            raise ApiError(
                401, "invalid_api_key", "stegwarden does not know this API key. Send one from its policy."
            )
        name = path_name or headers.get("X-Agent-Id") or ANONYMOUS
        if not AGENT_NAME.fullmatch(name):
            raise ApiError(
                400, "invalid_agent", "An agent's name is up to 64 letters, digits, spaces and . @ _ -"
            )
        name = self._names.get(name.casefold(), name)
        return Caller(name, SHARED, self._upstream_key, fingerprint(sent_keys(headers)))


def _route_key(route: Route) -> str | None:
    if route.provider and not importlib.util.find_spec("litellm"):
        raise PolicyError("a route with a `provider` needs litellm: pip install '.[litellm]'")
    return read_key(route.key_env) if route.key_env else None


def fingerprint(keys: Iterable[str]) -> str:
    """Tells one set of keys from another, and cannot be turned back into them."""
    return _digest("\n".join(["stegwarden credential", *sorted(set(keys))]))[:12].hex()


def _digest(key: str) -> bytes:
    """Keys are compared by hash, so the time that a comparison takes says nothing of them."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()
