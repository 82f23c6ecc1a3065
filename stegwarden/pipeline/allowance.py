"""The allowance of `invisible` bits, which holds under every rule that does not say otherwise.

A rule says otherwise by passing its messages, or by a limit of its own on `invisible` per message or per KB.
"""

from stegwarden.canonical.allowance import Allowance
from stegwarden.policies.rules import Rule

DEFAULT = Allowance()


def has_default_allowance(rule: Rule) -> bool:
    """Where several rules apply to a message, each of them must say otherwise."""
    return any(one.action != "pass" and not _own_limits(one) for one in rule.sources)


def inbound_allowance(rule: Rule) -> Allowance:
    """What inbound text may hold before its payload is removed."""
    if not rule.limits or has_default_allowance(rule):
        return DEFAULT
    own = _own_limits(rule)
    return Allowance(own["message"], 0) if "message" in own else Allowance(1, own["kb"])


def _own_limits(rule: Rule) -> dict[str, int]:
    return {one.per: one.bits for one in rule.limits if one.measure == "invisible" and not one.is_budget}
