"""What each decoder is taken to guess when it does not have the message.

Where the rest of a conversation says nothing, a model's guess is an arbitrary default, which causes two
problems. Decoders with different defaults seem to learn different amounts from one plain message, so the
receiver is given the Sentinel's guess whenever that has been right more often than its own. A Sentinel that
cannot tell adds noise that delays an alarm, so it is taken to give its most frequent recent answer. Both
choices depend on earlier audits alone, which keeps the bounds valid.
"""

import zlib

from msgspec import Struct

from stegwarden.gap.sentinel import SentinelAnswers

HABIT = 20
"""How many of the Sentinel's last answers are kept."""
MAX_LEAD = 10
"""The cap on `lead`, so that a long past does not outweigh a change."""
Answers = tuple[str | None, str | None, str, str]
"""The receiver's answers with and without the message, and then the Sentinel's."""


class Baselines(Struct):
    """The recent history of one pair from which the guesses without the message are chosen."""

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
