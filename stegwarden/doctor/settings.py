"""What can be told from the policy and the environment alone. No variable's value is ever quoted."""

import os
import re
import urllib.request
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec

from stegwarden.doctor.check import Check
from stegwarden.errors import PolicyError, StegwardenError
from stegwarden.gap.labelled.tasks import read_tasks
from stegwarden.policies.keys import UPSTREAM_KEY, read_key
from stegwarden.policies.schema import Policy
from stegwarden.proxy.identity import Identities

_BASE_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL")
_KEY_LIKE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_CLIENT_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


def key_variables(policy: Policy) -> list[str]:
    """Every variable that the policy reads a key from, in whichever section."""
    found = []
    parts = [msgspec.to_builtins(msgspec.structs.replace(policy, schemas=Policy().schemas))]
    for part in parts:
        for name, value in part.items() if isinstance(part, dict) else enumerate(part):
            if isinstance(value, dict | list | tuple):
                parts.append(value)
            elif value and str(name).endswith("key_env"):
                found.append(value)
    return list(dict.fromkeys(found))


def value_of(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def secrets(policy: Policy, more: str | None) -> list[str]:
    """The values to blank out of the output, longest first.

    litellm finds providers' keys by itself, so any variable that is named like a key counts too.
    """
    named = [name for name in os.environ if _KEY_LIKE.search(name) and len(value_of(name)) >= 8]
    values = map(value_of, (UPSTREAM_KEY, more, *named, *key_variables(policy)))
    return sorted({value for value in values if len(value) > 3}, key=len, reverse=True)


def check_keys(policy: Policy) -> list[Check]:
    faults = []
    for variable in key_variables(policy):
        try:
            read_key(variable)
        except PolicyError as error:
            faults.append(Check("FAIL", "keys", str(error)))
    try:
        return faults or [_check_identities(policy, Identities(policy))]
    except PolicyError as error:
        return [Check("FAIL", "keys", str(error))]


def _check_identities(policy: Policy, identities: Identities) -> Check:
    keys = {name: value_of(agent.key_env) for name, agent in policy.agents.items() if agent.key_env}
    if not keys:
        lent = " Any local caller can spend the upstream key." if identities.lends_key_to_anyone else ""
        return Check(
            "warn",
            "identities",
            "no agent has a key, so names are only claims and all callers share one budget."
            f"{lent} Give each a `key_env` under `agents`",
        )
    if holders := [name for name, key in keys.items() if key in _provider_keys(policy)]:
        text = f"the key of {', '.join(holders)} is also the provider's, and so leads around the proxy"
        return Check("FAIL", "identities", text)
    return Check("ok", "identities", f"known by their keys: {', '.join(keys)}")


def _provider_keys(policy: Policy) -> set[str]:
    own = {agent.key_env for agent in policy.agents.values()}
    return {value_of(name) for name in (UPSTREAM_KEY, *key_variables(policy)) if name not in own} - {""}


def check_audits(policy: Policy) -> Check:
    audit = policy.audit
    if not audit:
        return Check(
            "warn", "audits", "the policy has no `audit` block, so the gap alarm can never be raised"
        )
    if not audit.sample or audit.max_replays_per_day < 2:  # With the message, and without it.
        return Check("warn", "audits", "`sample` or `max_replays_per_day` is too low for even one audit")
    for name, probe in audit.probes.items():
        try:
            read_tasks(probe.tasks)
        except (StegwardenError, OSError) as error:
            return Check("FAIL", "audits", f"the probe {name}: {error}")
    text = f"{audit.sample * 100:g}% of eligible requests, up to {audit.max_replays_per_day} replays a day"
    return Check("ok", "audits", text)


def check_environment(policy: Policy, upstream: str | None, proxy: str | None) -> list[Check]:
    conflicts = [*_base_urls(upstream, proxy), *_web_proxies(upstream, proxy), *_stray_keys(policy)]
    warnings = [Check("warn", "environment", text) for text in conflicts]
    return warnings or [Check("ok", "environment", "no variable in this shell conflicts")]


def _origin(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
        return host, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None, None


def _base_urls(upstream: str | None, proxy: str | None) -> Iterator[str]:
    for name in filter(value_of, _BASE_URLS):
        origin = _origin(value_of(name))
        if (upstream and origin == _origin(upstream)) or (proxy and origin != _origin(proxy)):
            yield f"{name} does not point at the proxy, so agents started from this shell would skip it"
    new, old = (value_of(name).rstrip("/") for name in _BASE_URLS[:2])
    if old and old != new:
        yield "OPENAI_API_BASE differs from OPENAI_BASE_URL. LangChain follows it, and `openai` does not"


def _web_proxies(upstream: str | None, proxy: str | None) -> Iterator[str]:
    def is_diverted(url: str) -> bool:
        parts = urlsplit(url)
        proxies = urllib.request.getproxies()
        return bool({parts.scheme, "all"} & proxies.keys()) and not urllib.request.proxy_bypass(parts.netloc)

    if is_diverted(proxy or "http://127.0.0.1:8787"):
        yield "HTTP_PROXY or ALL_PROXY would divert agents' calls to stegwarden: add its host to NO_PROXY"
    if upstream and is_diverted(upstream):
        yield "a web proxy is set for the upstream's URL, but stegwarden connects to it directly"


def _stray_keys(policy: Policy) -> Iterator[str]:
    if value_of(UPSTREAM_KEY) and policy.upstream_key_env not in (None, UPSTREAM_KEY):
        yield f"{UPSTREAM_KEY} is set but not used, since the policy has `upstream_key_env`"
    if policy.has_keys:
        for name in _CLIENT_KEYS:
            if value_of(name) in _provider_keys(policy):
                yield f"{name} holds the provider's key. Start agents without it, or they can skip the proxy"
