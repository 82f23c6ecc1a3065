"""What follows from a policy that its rules do not show: what it leaves open, and which replies it holds."""

from typing import get_args

from msgspec import structs

from stegwarden.messages import Channel, Message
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


def hold_reason(policy: Policy, rule: Rule, agent: str = "") -> str | None:
    """Why the replies that could meet this rule are held until they are whole, if they are."""
    match = rule.match
    if rule.shadow or match.direction != "reply":
        return None
    if rule.action in ("block", "drop", "choose", "summarize", "rederive"):
        return f"{rule.action} needs the whole reply"
    if "summarize" in rule.over_limit:
        return "a summary needs the whole reply"
    if match.finding:
        return "a finding may come late in the reply"
    if policy.models.meter and any(limit.measure == "bound" for limit in rule.limits):
        return "the model meter prices whole messages"
    if ("reasoning" in match.channel) != ("message" in match.channel):
        for name in [agent] if agent else match.agent or [""]:
            if _is_stricter_with_reasoning(policy, Message("", agent=name, alarmed=match.gap_alarm)):
                return "a late </think> would turn the text before it into reasoning"
    return None


def _is_stricter_with_reasoning(policy: Policy, message: Message) -> bool:
    plain = policy.rule_for(message, "reply")
    tagged = policy.rule_for(structs.replace(message, channel="reasoning", inline=True), "reply")
    return (tagged.action, tagged.thorough, len(tagged.limits)) != (
        plain.action,
        plain.thorough,
        len(plain.limits),
    )
