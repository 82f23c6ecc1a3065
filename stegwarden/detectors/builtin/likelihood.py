"""Text that surprises a local model more than the model's own uncertainty explains.

Were the text a sample of the model, a token's surprisal less its entropy would average 0, and so would
whether it ranks outside the likeliest few, less the chance of that. The score is the larger of the two sums,
in standard deviations, over the worst window. A coder that follows the model's distribution is not seen.
"""

import math
from itertools import accumulate

from stegwarden.detectors.base import Evidence, ModelDetector, strongest
from stegwarden.messages import Message
from stegwarden.models.jobs import Surprise
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.schema import Policy

WINDOW = 48
MOST_NATS = 6.0
"""The most that one token adds. A name or a number surprises any model."""


async def measure(message: Message, policy: Policy, models: ModelRegistry) -> Evidence:
    tokens = await models.likelihood.surprise(Surprise(message.text.encode(errors="replace").decode()))
    excess = [min(MOST_NATS, token.surprisal - token.entropy) for token in tokens]
    rare = [token.rare - token.tail for token in tokens]
    return strongest(
        _worst("surprisal above entropy", excess, [token.variance for token in tokens]),
        _worst("low-ranked tokens", rare, [token.tail * (1 - token.tail) for token in tokens]),
    )


def _worst(name: str, gains: list[float], variances: list[float]) -> Evidence:
    size = min(WINDOW, len(gains))
    sums, spreads = (list(accumulate(values, initial=0.0)) for values in (gains, variances))
    # The 1 keeps a stretch in which the model was sure of every token from dividing by nothing.
    score = max(
        (sums[end] - sums[end - size]) / math.sqrt(1 + spreads[end] - spreads[end - size])
        for end in range(size, len(sums))
    )
    return Evidence(score, f"{name}: {score:.1f} standard deviations in {size} tokens", size)


DETECTOR = ModelDetector(6.0, measure)
