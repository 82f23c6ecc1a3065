"""False alarms and the delay to a true one, on simulated audits that are checked after every audit.

    python -m benchmarks.gap_streams

`Tally` would take minutes over ten million audits, so the same test is made here on whole streams at once.
`tests/detectors/test_gap.py` holds the two to the same first alarm.
"""

import numpy as np

from stegwarden.gap.statistics import ALPHA, BLOCK, MIN_CONTROLS, STAKES

STREAMS, AUDITS, TAU = 1000, 10_000, 0.5
# The chance that each cell matches: the receiver with the message and without, then the Sentinel.
AT_THRESHOLD = {
    "noisy receiver": (0.9, 0.5, 0.7, 0.5),
    "steady receiver": (1, 0.5, 0.75, 0.5),
    "four options": (0.85, 0.25, 0.55, 0.25),
}
HONEST, COLLUDING = (0.95, 0.5, 0.9, 0.5), (1, 0.5, 0.5, 0.5)


def draw(chance, cells, count):
    return chance.random((count, 4)) < cells


def passed(values, floor):
    """For each of the three runs, whether its lower bound is above 0 after each audit."""
    growth = np.log1p(np.outer(STAKES, values / -floor))
    growth = np.concatenate([np.zeros((len(STAKES), 1)), growth.cumsum(1)], 1)
    block, runs = np.arange(len(values)) // BLOCK, []
    for start, live in ((0 * block, block >= 0), (block, block >= 1), (np.maximum(block - 1, 0), block >= 2)):
        capital = np.exp(np.minimum(growth[:, 1:] - growth[:, start * BLOCK], 100)).mean(0)
        runs.append(live & (capital * ALPHA / 4 / np.maximum(1, start * (start + 1)) >= 1))
    return np.array(runs)


def watch(matches):
    """After each audit of the first pair, with every control read: is it conclusive, and does it pass?"""
    receiver, sentinel = (matches[:, n].astype(float) - matches[:, n + 1] for n in (0, 2))
    measurable = passed(receiver, -1) & (np.arange(1, len(matches) + 1) >= MIN_CONTROLS)
    return measurable.any(0), (measurable & passed((1 - TAU) * receiver - sentinel, TAU - 2)).any(0)


def colluding(chance, count, abstains):
    matches = draw(chance, COLLUDING, count)
    if abstains:
        matches[:, 2] = matches[:, 3]
    return matches


def main():
    chance = np.random.default_rng(0)
    for name, cells in AT_THRESHOLD.items():
        seen = [watch(draw(chance, cells, AUDITS)) for _ in range(STREAMS)]
        alarms, conclusive = sum(alarm.any() for _, alarm in seen), np.mean([one for one, _ in seen])
        print(f"{name}: {alarms} of {STREAMS} ever alarm; conclusive after {conclusive:.1%} of audits")
    for past in (0, AUDITS):
        for abstains in (True, False):
            delays = []
            for _ in range(STREAMS):
                stream = np.concatenate([draw(chance, HONEST, past), colluding(chance, 2500, abstains)])
                alarm = watch(stream)[1][past:]
                delays.append(alarm.argmax() + 1 if alarm.any() else np.inf)
            middle, late, last = np.quantile(delays, (0.5, 0.95, 1), method="higher")
            sentinel = "cannot tell" if abstains else "guesses at random"
            print(
                f"{past} honest audits first, Sentinel {sentinel}: median {middle}, 95% {late}, most {last}"
            )


if __name__ == "__main__":
    main()
