"""A message on its way to a decision: its present text, and what that would cost."""

from msgspec import Struct, structs

from stegwarden.canonical.form import Canonical, canonicalize, canonicalize_message, price_as_written
from stegwarden.canonical.payload import remove_payload
from stegwarden.messages import Action, Bits, Decision, Direction, Finding, Message, Reading, Screened
from stegwarden.metering.budgets import Budget
from stegwarden.metering.meter import FRAME_BITS, CompressionMeter
from stegwarden.paraphrasers.result import Rewrite
from stegwarden.pipeline.allowance import inbound_allowance
from stegwarden.policies.rules import Rule

_FREE = Bits()


class Price(Struct, frozen=True):
    """A `bound` under the model meter. It holds only while the budget's history is this one."""

    history: tuple[str, ...]
    bits: int


class HeadStart(Struct, frozen=True):
    """The beginning of a text in canonical form, and the rewrite that has been made of it already."""

    source: str
    rewrite: Rewrite


class Draft(Struct):
    """A message while it is being decided. Each stage fills in its part."""

    message: Message
    rule: Rule
    action: Action
    text: str
    findings: tuple[Finding, ...]
    frame: int
    """The cost of all but its text: its place in the reply, and its label."""
    bits: Bits = _FREE
    reason: str = ""
    unchecked: bool = False
    """Some of its prose has no rewrite that passed the check."""
    over_allowance: bool = False
    """More natural language has no checked rewrite than `unchecked: cap` lets through."""
    metered: str | None = None
    """The part of it that is charged as text."""
    fixed: int = 0
    """The `bound` of all the rest."""
    prices: dict[Budget | None, Price] | None = None
    """For each budget. The price under None has no history, and is for limits on one message."""
    readings: tuple[Reading, ...] = ()
    invisible: int = 0
    """The `invisible` measure of its present text."""
    dearest: str = ""
    """The kind of thing that adds most to that."""
    may_resend: bool = False
    """It was withheld for what a reader cannot see, which its author can put right."""
    head_start: HeadStart | None = None

    @classmethod
    def begin(
        cls, message: Message, rule: Rule, meter: CompressionMeter | None, screened: Screened | None = None
    ) -> "Draft":
        """Do all that needs no model. With no meter, the caller is to set the cost."""
        if screened:
            canonical = Canonical(screened.text, screened.findings, screened.invisible, screened.dearest)
        else:
            canonical = canonicalize_message(message)
        if rule.match.direction == "inbound" and rule.action == "canonicalize":
            canonical = remove_payload(canonical, message.read_as, inbound_allowance(rule))
        findings = canonical.findings
        frame = FRAME_BITS + (meter.bits(message.label) if message.label else 0) if meter else 0
        draft = cls(message, rule, "canonicalize", canonical.text, findings, frame)
        draft.invisible = canonical.bits
        draft.dearest = canonical.dearest
        action = rule.action
        if screened:
            draft.readings = screened.readings
        if action == "block":
            causes = " or ".join(name for name in rule.match.finding if name in message.found)
            draft.withhold(f"a rule blocks what {causes} does not clear" if causes else "a rule blocks it")
            return draft
        if action == "drop":
            draft.action, draft.text, draft.bits = action, "", Bits(frame)
            return draft
        if action == "pass":
            draft.action = action
            draft.restore()
            draft.findings = tuple(Finding(f.detector, f.count, f.detail, False, f.decoded) for f in findings)
        elif message.signed:
            if action != "canonicalize" or any(finding.removed for finding in findings):
                draft.withhold("signed text cannot be rewritten")
                return draft
            draft.restore()
        if meter:
            draft.measure(meter)
        if action == "choose" and message.read_as != "prose" and draft.metered is not None:
            draft.withhold("it is not prose, and no pinned schema lists all its values")
        return draft

    def restore(self) -> None:
        """Go back to the text as its author wrote it."""
        if self.text != self.message.text:
            self.text = self.message.text
            self.invisible = price_as_written(self.text, self.message.read_as)

    def _adopt(self, action: Action, canonical: Canonical) -> None:
        self.action = action
        self.text = canonical.text
        self.invisible = canonical.bits
        self.dearest = canonical.dearest

    def measure(self, meter: CompressionMeter) -> None:
        """Cost the text as if it were all in the sender's wording."""
        place, choices, rest = (
            meter.split(self.message, self.text, self.frame) if meter.pinned else (self.frame, 0, self.text)
        )
        bits = choices if rest is None else choices + meter.bits(rest)
        self.bits = Bits(place + bits, bits, self.invisible)
        self.metered = rest
        self.fixed = place + choices
        self.prices = None

    @property
    def wants_model(self) -> bool:
        """Structured output is reworded with other text, and arguments where the rule names them."""
        message = self.message
        rule = self.rule
        if not rule.uses_model or self.action == "block" or message.signed:
            return False
        form = message.read_as
        if form == "json" and message.channel != "tool_call":
            return rule.action in ("paraphrase", "summarize")
        return form == "prose" or (form == "json" and bool(rule.arguments))

    def reword(self, action: Action, rewrite: Rewrite, meter: CompressionMeter, reason: str = "") -> None:
        self.unchecked = rewrite.failed > 0
        self.over_allowance = rewrite.is_over_allowance
        if rewrite.failed:
            total = rewrite.failed + rewrite.reworded
            reason = f"{rewrite.failed} of {total} sentences had no rewrite that passed the check"
        elif self.over_allowance:
            reason = f"about {rewrite.unchecked_bytes} bytes of natural language could not be reworded"
        dropped = rewrite.dropped and f"sentences dropped as not needed: {rewrite.dropped}"
        self.reason = "; ".join(filter(None, (reason, dropped or "")))
        if rewrite.reworded or rewrite.text != self.text:
            # A stream may have sent the text's own leading blank lines before anything was reworded.
            text = rewrite.text.rstrip("\n") if self.text.startswith("\n") else rewrite.text.strip("\n")
            self._adopt(action, canonicalize_message(structs.replace(self.message, text=text)))
            self.measure(meter)
            exposure = min(meter.bits(rewrite.exposed), self.bits.exposure) if rewrite.exposed else 0
            self.bits = structs.replace(self.bits, exposure=exposure)

    def substitute(self, text: str, meter: CompressionMeter, options: int | None) -> None:
        """Take text that the sender did not write: one of `options` that it had no hand in, if given."""
        self._adopt("choose", canonicalize(text))
        self.measure(meter)
        if options:
            self.metered, self.fixed = None, self.frame + (options - 1).bit_length()
        self.bits = Bits(self.fixed if options else self.bits.bound, 0, self.invisible)

    def withhold(self, reason: str, bits: int | None = None) -> None:
        """The notice takes the text's place, and so still costs the frame."""
        self.action, self.reason, self.bits = "block", reason, Bits(self.frame if bits is None else bits)
        self.metered = self.prices = None

    def withhold_as_invisible(self, reason: str) -> None:
        self.withhold(reason + (f": mostly {self.dearest}" if self.dearest else ""))
        self.findings += (Finding("invisible", self.invisible, self.reason, removed=False),)
        self.may_resend = True

    def decision(self, direction: Direction, policy: str, senders: tuple[str, ...]) -> Decision:
        message = self.message
        unscreened = False
        for reading in self.readings:
            unscreened |= reading.covered < 1
        return Decision(
            action=self.action,
            delivered=None if self.action == "block" else self.text,
            flagged=bool(self.findings),
            findings=self.findings,
            bits=self.bits,
            original=message.text,
            agent=message.agent,
            channel=message.channel,
            direction=direction,
            policy=policy,
            reason=self.reason,
            senders=senders,
            readings=self.readings,
            unscreened=unscreened,
        )
