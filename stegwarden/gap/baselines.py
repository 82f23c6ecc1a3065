"""What each decoder is taken to guess without the message.

Where the rest of a conversation says nothing, a model's guess is an arbitrary default. Two decoders with
different defaults seem to learn different amounts from one plain message, and a Sentinel whose default is
not its usual answer adds noise that delays an alarm. Both cures rest on earlier audits alone, which keeps
the bounds valid.
"""

import zlib

from msgspec import Struct

from stegwarden.gap.sentinel import SentinelAnswers

HABIT = 20
MAX_LEAD = 10
"""So that a long past does not outweigh a change."""
Answers = tuple[str | None, str | None, str, str]
"""In the order of `Matches`."""


class Baselines(Struct):
    habit: list[int] = []
    """Checksums of the Sentinel's last answers."""
    lead: int = 0
    """How many more decisions the receiver has guessed without the message than the Sentinel has."""

    def settle(
        self,
        options: tuple[str, ...],
        decided: str,
        given: str | None,
        withheld: str | None,
        reading: SentinelAnswers,
    ) -> Answers:
        """The four answers that count, from the receiver's two replays and the Sentinel's reading."""
        guess = reading.withheld or max(options, key=lambda option: self.habit.count(_checksum(option)))
        answers = given, guess if self.lead < 0 else withheld, reading.given or guess, guess
        self.lead = max(-MAX_LEAD, min(MAX_LEAD, self.lead + (withheld == decided) - (guess == decided)))
        if reading.given:
            self.habit = [*self.habit, _checksum(reading.given)][-HABIT:]
        return answers


def _checksum(option: str) -> int:
    return zlib.crc32(option.encode(errors="surrogatepass"))
