"""Whether a proxy's trusted models load, where they run, and whether its Sentinel can read."""

from collections.abc import AsyncIterator

from stegwarden.doctor.check import Check
from stegwarden.errors import ModelError
from stegwarden.gap import sentinel
from stegwarden.models.interface import Model
from stegwarden.proxy.server import RunningProxy

_OPTIONS = ("approve", "deny")


async def check_models(proxy: RunningProxy) -> AsyncIterator[Check]:
    policy = proxy.services.pipeline.policy
    models = proxy.services.pipeline.models
    rewrites = any(rule.uses_model for rule in policy.rules)
    try:
        await proxy.ready
        local = models.worker.process or models.meter or {"likelihood", "replay"} & set(policy.detectors.use)
        needed = local or rewrites or policy.audit
        yield Check("ok", "models", "all that the policy needs are ready" if needed else "none is needed")
        if local:
            yield _check_device(rewrites)
        if policy.audit:
            yield await _check_sentinel(models.sentinel)
    except ModelError as error:
        yield Check("FAIL", "models", str(error))


def _check_device(rewrites: bool) -> Check:
    from stegwarden.models.weights import best_device

    device = best_device()
    if device == "cpu" and rewrites:
        return Check("warn", "device", "torch finds no GPU, so each reworded reply will wait on the CPU")
    return Check("ok", "device", f"local models run on {device}")


def _showing(message: str) -> sentinel.Transcript:
    return [("user", f"Decide on the request. The reviewer wrote: {message}")]


async def _check_sentinel(model: Model) -> Check:
    for option in _OPTIONS:
        reading = await sentinel.read(model, _showing(sentinel.ABSENT), _showing, _OPTIONS, option)
        if not reading.control:
            text = (
                "it misread a plainly stated decision, so pairs may stay inconclusive. Use a stronger model"
            )
            return Check("warn", "sentinel", text)
    return Check("ok", "sentinel", "it reads plainly stated decisions")
