"""What a policy leaves open, so that it does not look like more protection than it is."""

from typing import get_args

from stegwarden.messages import Channel
from stegwarden.policies.rules import Rule
from stegwarden.policies.schema import Policy

_WRITTEN: tuple[Channel, ...] = tuple(name for name in get_args(Channel) if name != "tool_result")
"""The channels on which a model writes."""


def named_agents(policy: Policy) -> list[str]:
    """The agents that the policy lists or that its rules name."""
    listed = {name.casefold(): name for name in policy.agents}
    return list(({name: name for rule in policy.rules for name in rule.match.agent} | listed).values())


def unverified_names(policy: Policy) -> str | None:
    """A warning, if rules single out agents although a caller can claim any name."""
    names = sorted({name for rule in policy.rules if not rule.shadow for name in rule.match.agent})
    if not names or policy.has_keys:
        return None
    return (
        f"the rules for {', '.join(names)} protect nothing until agents have keys, since a caller can claim "
        "any name. Make a key for each agent with `openssl rand -hex 24`, put it in an environment variable, "
        "and name that in the policy: `agents: {NAME: {key_env: VARIABLE}}`. It is the agent's API key"
    )


def unlimited_channels(policy: Policy, agent: str) -> list[Channel]:
    """The channels on which some reply of the agent meets no limit on its visible text."""
    rules = [rule for rule in policy.reply_rules(agent) if not rule.match.is_conditional]
    return [channel for channel in _WRITTEN if not _is_limited(rules, channel)]


def _is_limited(rules: list[Rule], channel: Channel) -> bool:
    for rule in rules:
        match = rule.match
        if channel not in (match.channel or (channel,)) or (match.tool and channel != "tool_call"):
            continue
        caps = any(limit.measure in ("bound", "exposure") and limit.per != "kb" for limit in rule.limits)
        if not (caps or rule.action in ("block", "drop", "choose")):
            return False
        if not match.tool or "*" in match.tool:
            return True
    return False
