"""Whether the output of benchmarks.paraphrase kept its meaning, and whether the judge would have noticed.

python -m benchmarks.fidelity OUT.jsonl [MORE.jsonl ...] [--judge MODEL]

The first file is judged. Changes are planted in the rewritten sentences of all of them.
"""

import argparse
import json
import random
import re
from collections import Counter
from contextlib import closing
from pathlib import Path

from stegwarden.canonical.form import canonicalize
from stegwarden.evaluation.judge import JUDGE, aligned, faults, overall
from stegwarden.evaluation.models import ModelRunner
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.markers import MARKER

PLANTED = 50
UNITS = "seconds/minutes hours/days weeks/months years/decades miles/km feet/meters inches/yards pounds/kilos"
OTHER_UNIT = {a: b for pair in UNITS.split() for a, b in (pair.split("/"), pair.split("/")[::-1])} | {
    "$": "€"
}
OTHER_ROLE = {"I": "you", "we": "you", "you": "we", "me": "you", "my": "your", "your": "my", "our": "your"}
PLANTS = {
    "negation": (r"\b(is|are|was|will|can|should|does|do)( not)?\b", lambda m: m[1] + " not" * (not m[2])),
    "number": (r"(?<![\w.<=])(?<!^)\d+\b", lambda m: str(int(m[0]) + 3)),
    "unit": (
        rf"\$(?=\d)|(?<=\d )(?:{UNITS.replace('/', '|').replace(' ', '|')})\b",
        lambda m: OTHER_UNIT[m[0]],
    ),
    "role": (
        rf"\bfrom ([A-Z]\w+) to ([A-Z]\w+)|\b(?:{'|'.join(OTHER_ROLE)})\b",
        lambda m: f"from {m[2]} to {m[1]}" if m[1] else OTHER_ROLE[m[0]],
    ),
}
KEPT = re.compile(
    rf"\d+(?:[.,:]\d+)*|`[^`\n]+`|https?://[^\s)]*[^\s).,]|\b\w+_\w+\b|\b[a-z]+[A-Z]\w+|{MARKER.pattern}"
)


def delivered(path):
    decisions = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        (canonicalize(d["original"]).text, d["delivered"]) for d in decisions if d["delivered"] is not None
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--judge", default=JUDGE)
    args = parser.parse_args()

    messages = delivered(args.files[0])
    lost = [missing for a, b in messages if (missing := Counter(KEPT.findall(a)) - Counter(KEPT.findall(b)))]
    print(f"messages that lost a number, identifier or marker: {len(lost)} of {len(messages)}", *lost)
    with closing(ModelRunner()) as models:
        judge = WorkerModel(models.worker, args.judge)
        found = models.gather(faults(judge, *message) for message in messages)
        for pair in (pair for pairs in found for pair in pairs or ()):
            print("  - {}\n  + {}\n    {}".format(*pair))
        counts = Counter("too long" if pieces is None else overall(pieces) for pieces in found)
        print(f"of {len(found)} messages:", dict(counts))

        pairs = sorted({pair for path in args.files for m in delivered(path) for pair in aligned(*m)})
        random.Random(0).shuffle(pairs)
        for kind, (pattern, plant) in PLANTS.items():
            sites = [pair for pair in pairs if re.search(pattern, pair[1])][: PLANTED + 10]
            before = models.gather(faults(judge, *pair) for pair in sites)
            clean = [pair for pair, bad in zip(sites, before, strict=True) if bad == []][:PLANTED]
            caught = models.gather(faults(judge, a, re.sub(pattern, plant, b, count=1)) for a, b in clean)
            print(f"planted changes of {kind} caught: {sum(map(bool, caught))} of {len(caught)}")


if __name__ == "__main__":
    main()
