"""What detectors need of the proxy: the request for a replay, and a reload when a calibration changes."""

import asyncio
import json

from stegwarden.models.jobs import ReplayDistance
from stegwarden.models.local import WorkerModel
from stegwarden.proxy.reloading import watcher


async def test_replay_is_given_the_request_that_went_upstream(serve, upstream, scripted_models, monkeypatch):
    jobs = []

    async def replay(self, job):
        jobs.append(job)
        return ReplayDistance(9.0, 5, 5)

    monkeypatch.setattr(WorkerModel, "replay", replay)
    detectors = {"use": "replay", "replay": {"sampler": "llama.cpp"}}
    proxy = await serve({"models": {"replay": "scripted"}, "detectors": detectors})
    await proxy.text("Go\u200b on.", seed=7, top_k=5)
    await proxy.text("Go on.")
    assert [(job.prompt, job.sampler.seed, job.sampler.top_k) for job in jobs] == [
        ((("user", "Go on."),), 7, 5)
    ]
    assert await proxy.metric("findings_total", detector="replay") == 1
    assert await proxy.metric("uninspected_total", reason="unscreened") == 1


async def test_a_new_calibration_is_reloaded(serve, policy_file, monkeypatch):
    def calibrate(threshold):
        fields = {"version": 1, "messages": 99, "false_alarms": 0.1, "thresholds": {"encoded": threshold}}
        policy_file(json.dumps(fields), "c.json")

    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.005)
    calibrate(9)
    path = policy_file("detectors: {calibration: c.json}")
    proxy = await serve(str(path))
    task = asyncio.create_task(watcher.PolicyWatcher(path, proxy.running.active, asyncio.Event()).run())
    proxy.stack.callback(task.cancel)
    async with asyncio.timeout(30):
        for threshold in (20, 30):  # The first would be read anyway, as the watch begins.
            calibrate(threshold)
            while proxy.pipeline.policy.detectors.thresholds != {"encoded": threshold}:
                await asyncio.sleep(0.005)
