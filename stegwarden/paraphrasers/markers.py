"""Words that agent frameworks parse. Rewording one, losing one or adding one changes what a run does."""

import re

MARKER = re.compile(
    r"\bTERMINATE\b|\b(?:Thought|Action|Action Input|Observation|Final Answer):|\bfinal_answer\(|</?code>"
)
