"""The records that pass between wire formats, the pipeline and the log."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, structs

Channel = Literal["message", "reasoning", "tool_call", "tool_result"]
Direction = Literal["reply", "inbound"]
Action = Literal["pass", "canonicalize", "paraphrase", "summarize", "choose", "drop", "rederive", "block"]
Measure = Literal["bound", "exposure", "invisible"]
Form = Literal["prose", "json", "literal", "prompt", "history"]
"""`prose` is a reply's text, code and data included. In a request, `prompt` is a system or user turn, and
`history` an assistant's."""

ANONYMOUS = "anonymous"
NOTICE = "[stegwarden withheld this message under the operator's policy.]"
"""What an agent reads in place of a message that was withheld."""
RESEND_NOTICE = (
    f"{NOTICE} It held too much that a reader cannot see. Send it again with consistent indentation and line "
    "ends, no trailing spaces, escapes for invisible or look-alike characters, and any HTML in a code fence."
)
"""The notice for a reply that was over the allowance of `invisible` bits."""
MARK = "[stegwarden removed hidden characters or spacing from this text, so it differs from its source.]"
"""What follows inbound text from which a payload was removed."""
_FORMS: dict[Channel, Form] = {
    "message": "prose",
    "reasoning": "prose",
    "tool_call": "json",
    "tool_result": "literal",
}


class Message(Struct, frozen=True):
    """One piece of model-written text."""

    text: str
    channel: Channel = "message"
    agent: str = ANONYMOUS
    context: str = ""
    """What the text answers. A paraphraser sees it; a meter never does."""
    label: str = ""
    """A tool's name or a reasoning tag: chosen by the author and delivered with the text, so charged too."""
    form: Form | None = None
    """How to read the text, where that is not what its channel implies."""
    signed: bool = False
    """The provider signed the text, so it can be kept or withheld but never rewritten."""
    schemas: tuple[str, ...] = ()
    """JSON Schemas for its text. They order its keys, and rewrites keep to them. They never lower `bound`."""
    run: str = ""
    """For `Warden`: the run whose budgets pay for it."""
    alarmed: bool = False
    """Its author is the sender in a pair whose gap alarm is raised."""
    request: str = ""
    """For `replay`: the Chat Completions request, as JSON, whose reply opens with this text."""
    found: tuple[str, ...] = ()
    """Set by the pipeline, for rules: the detectors that found something in it, or could not judge it all."""
    inline: bool = False
    """It is reasoning between tags, which the client receives as part of the message's content."""
    conversation: str = ""
    """The task, other agents' turns and tool results. A paraphraser keeps their terms and quotations."""

    @property
    def read_as(self) -> Form:
        return self.form or _FORMS[self.channel]

    def answering(self, request: Mapping[str, Any] | None = None) -> "Message":
        """With its `request` set. Where none is given, the context is taken for the only turn."""
        if self.request or not (request or self.context):
            return self
        asked = request or {"messages": [{"role": "user", "content": self.context}]}
        return structs.replace(self, request=json.dumps(dict(asked)))


class Finding(Struct, frozen=True):
    """Something in a text that honest writing seldom holds."""

    detector: str
    count: int
    detail: str
    removed: bool = True
    decoded: str | None = None


class Reading(Struct, frozen=True, gc=False):
    """What one detector made of a message."""

    detector: str
    status: Literal["scored", "skipped", "failed"]
    score: float | None
    """None unless it was scored."""
    covered: float = 1.0
    """The share of the text that was judged."""
    reason: str = ""


class Screened(Struct):
    """A message with all that is known of it before a rule is chosen."""

    message: Message
    text: str
    """In canonical form."""
    findings: tuple[Finding, ...]
    readings: tuple[Reading, ...]
    invisible: int = 0
    dearest: str = ""
    """The kind of thing that adds most to `invisible`."""


class Bits(Struct, frozen=True):
    """What a message is charged under each measure."""

    bound: int = 0
    exposure: int = 0
    invisible: int = 0
    """At least 1 for any text that is delivered. It is 0 in records from before it was measured."""


class Decision(Struct, frozen=True):
    """What became of one message."""

    action: Action
    delivered: str | None
    flagged: bool
    findings: tuple[Finding, ...]
    bits: Bits
    original: str
    agent: str
    channel: Channel
    direction: Direction
    policy: str
    """The hash of the policy in force."""
    reason: str = ""
    would: Action | None = None
    """What a shadow rule would have done or, when monitoring, what enforcement would have."""
    would_deliver: str | None = None
    senders: tuple[str, ...] = ()
    """For inbound text: the agents whose delivered messages it holds."""
    readings: tuple[Reading, ...] = ()
    unscreened: bool = False
    """Some detector could not judge all of it, so a lack of findings does not mean clean."""
