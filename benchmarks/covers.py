"""Real agents' prose as a file for `stegwarden eval --corpus`, from one half of the corpus's conversations.

python -m benchmarks.covers development|held-out > covers.jsonl
"""

import argparse
import json

from benchmarks import corpus

HALVES = ("development", "held-out")


def prose(half):
    rows = corpus.rows("benign_agents.jsonl")
    return [row for row in rows if row["kind"] == "prose" and HALVES[int(row["group"], 16) % 2] == half]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    for row in prose(parser.parse_args().half):
        print(json.dumps({"text": row["text"], "context": row["context"]}))


if __name__ == "__main__":
    main()
