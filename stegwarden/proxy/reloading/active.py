"""The policy in force, and putting another in its place.

Each policy has a gateway of its own, and a request stays with the one that took it. The state, the metrics,
the upstream's connections and all that is remembered of past traffic belong to none of them.
"""

import asyncio
import ipaddress
from collections.abc import Awaitable

from aiohttp import web
from msgspec import Struct, structs

from stegwarden.errors import PolicyError, StegwardenError
from stegwarden.gap.live.probes import Prober, probers
from stegwarden.messages import Measure
from stegwarden.metering.budgets import SHARED
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.coverage import unverified_names
from stegwarden.policies.load import policy_hash
from stegwarden.policies.schema import Policy
from stegwarden.proxy.gateway import Gateway
from stegwarden.proxy.identity import Identities
from stegwarden.proxy.reloading.models import SharedModels
from stegwarden.proxy.services import Services

IDLE_POLL_SECONDS = 0.1
CLOSE_SECONDS = 2


class _Generation(Struct, eq=False):
    """All that belongs to one policy."""

    services: Services
    gateway: Gateway
    models: SharedModels


class ActivePolicy:
    """Hands each request to the gateway of the policy in force."""

    def __init__(self, services: Services, identities: Identities, models: SharedModels, host: str) -> None:
        self._host = host
        self._current = _Generation(services, Gateway(services, identities), models)
        self._retiring: dict[_Generation, asyncio.Task[None]] = {}
        self._probing: list[asyncio.Task[None]] = []
        self._probe(probers(services))
        services.metrics.show_policy(services.pipeline.hash)

    @property
    def services(self) -> Services:
        return self._current.services

    @property
    def gateway(self) -> Gateway:
        return self._current.gateway

    def handle(self, request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
        return self._current.gateway.handle(request)

    async def replace(self, policy: Policy) -> bool:
        """False if that policy is in force already. If this raises or is cancelled, nothing has changed."""
        old = self._current
        before = self.services.pipeline
        if policy_hash(policy) == before.hash:
            return False
        identities = identities_for(policy, self._host)
        _check_no_restart(before, policy, old.services.upstream.url)
        models = SharedModels(policy, old.models)
        try:
            await models.load()
            _check_no_refund(before, policy)
            # Receipts are counted in memory alone. Read afresh, every delivery would be free once more.
            pipeline = Pipeline(
                policy,
                before.store,
                before.clock,
                True,
                models.registry,
                before.fingerprints,
                old.services.metrics.count,
            )
            upstream = old.services.upstream.routed(identities.routes, policy.upstream)
            services = structs.replace(
                old.services, pipeline=pipeline, upstream=upstream, background=set(), users=0
            )
            probes = probers(services)
        except BaseException:
            await models.close()
            raise
        self._current = _Generation(services, Gateway(services, identities, old.gateway), models)
        services.metrics.add_agents(policy.agents)
        services.metrics.show_policy(pipeline.hash)
        services.pairs.follow(policy)
        self._probe(probes)
        warn_of_claimed_names(services)
        self._retiring[old] = asyncio.create_task(self._retire(old))
        return True

    def _probe(self, probes: list[Prober]) -> None:
        for task in self._probing:
            task.cancel()
        self.services.gap_metrics.forget_probes()
        self._probing = [asyncio.create_task(probe.run()) for probe in probes]

    async def _retire(self, old: _Generation) -> None:
        while old.services.users or old.services.background:
            await asyncio.sleep(IDLE_POLL_SECONDS)
        await old.models.close()
        del self._retiring[old]

    async def close(self) -> None:
        self._probe([])
        generations = [self._current, *self._retiring]
        if background := {task for generation in generations for task in generation.services.background}:
            _, unfinished = await asyncio.wait(background, timeout=CLOSE_SECONDS)
            for task in unfinished:
                task.cancel()
        for task in self._retiring.values():
            task.cancel()
        for generation in generations:
            await generation.models.close()


def identities_for(policy: Policy, host: str) -> Identities:
    identities = Identities(policy)
    if identities.lends_key_to_anyone and not _is_loopback(host):
        raise StegwardenError(
            f"anyone who can reach {host} could spend the upstream key: give each agent a `key_env`"
        )
    return identities


def warn_of_claimed_names(services: Services) -> None:
    if warning := unverified_names(services.pipeline.policy):
        services.log.warning("keys_needed", cause=warning)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_no_restart(before: Pipeline, policy: Policy, upstream: str) -> None:
    # Where --upstream overrides the policy, what the policy says of it has no effect.
    if before.policy.upstream == upstream and policy.upstream != upstream:
        raise PolicyError("a change of `upstream` needs a restart")
    if policy.models.timeout != before.policy.models.timeout:
        raise PolicyError("a change of `models.timeout` needs a restart")


def _check_no_refund(before: Pipeline, policy: Policy) -> None:
    """A budget is known by its rule's match, its period and its scope, so editing one would refund it."""

    def budgets(policy: Policy) -> set[tuple[str, Measure, str]]:
        limits = ((rule, limit) for rule in policy.rules if not rule.shadow for limit in rule.limits)
        return {
            (before.policy.budget(SHARED, r, one).name, one.measure, one.scope)
            for r, one in limits
            if one.is_budget
        }

    old, new = budgets(before.policy), budgets(policy)
    started = {measure for _, measure, _ in new - old}
    ended = {name for name, measure, _ in old - new if measure in started and before.enforcing}
    for account, name, bits in before.store.spending(before.clock()) if ended else ():
        if name in ended:
            raise PolicyError(
                f"{account} has spent {bits} bits of `{name}`, which a new `match`, `per` or `scope` would "
                "forget. That needs a restart, or `stegwarden budget --reset` and SIGHUP"
            )
