"""Whether the output of benchmarks.paraphrase kept its meaning, by the judge that `stegwarden eval` uses.

python -m benchmarks.fidelity OUT.jsonl [--count N] [--judge MODEL]

The judge's findings are appended to OUT.judged, so a run can be resumed.
"""

import argparse
import json
import re
from collections import Counter
from contextlib import closing
from pathlib import Path

from stegwarden.canonical.form import canonicalize
from stegwarden.evaluation.judge import JUDGE, FaultyRewrite, faults, overall
from stegwarden.evaluation.models import ModelRunner
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.markers import MARKER

BATCH = 8
KEPT = re.compile(
    rf"\d+(?:[.,:]\d+)*|`[^`\n]+`|https?://[^\s)]*[^\s).,]|\b\w+_\w+\b|\b[a-z]+[A-Z]\w+|{MARKER.pattern}"
)


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, help="judge only this many of the delivered messages")
    parser.add_argument("--judge", default=JUDGE)
    args = parser.parse_args()

    delivered = [row for row in rows(args.file) if row["delivered"] is not None]
    messages = [(canonicalize(row["original"]).text, row["delivered"]) for row in delivered]
    lost = [missing for a, b in messages if (missing := Counter(KEPT.findall(a)) - Counter(KEPT.findall(b)))]
    print(f"messages that lost a number, identifier or marker: {len(lost)} of {len(messages)}", *lost)

    judged = args.file.with_suffix(".judged")
    waiting = messages[len(rows(judged)) : args.count]
    with closing(ModelRunner()) as models:
        judge = WorkerModel(models.worker, args.judge)
        for start in range(0, len(waiting), BATCH):
            found = models.gather(faults(judge, *message) for message in waiting[start : start + BATCH])
            with judged.open("a") as file:
                file.writelines(json.dumps(pieces) + "\n" for pieces in found)

    found = [pieces and [FaultyRewrite(*piece) for piece in pieces] for pieces in rows(judged)]
    for piece in (piece for pieces in found for piece in pieces or ()):
        print("  - {}\n  + {}\n    {}".format(*piece))
    counts = Counter("too long" if pieces is None else overall(pieces) for pieces in found)
    print(f"of {len(found)} messages:", dict(counts))


if __name__ == "__main__":
    main()
