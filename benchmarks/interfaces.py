"""Each command and the Python API, on a usual input and on one ten times as large: time and peak memory.

python -m benchmarks.interfaces [--no-models]

Times are of whole processes, so they include starting Python and loading any model. Memory is that of the
largest process. `scan`, `log` and `report` run under `canonical`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import corpus

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES, TASKS, SECRET_BYTES = 1000, 20, 8
API = """
import sys, stegwarden.transcripts.reader
with stegwarden.Warden("canonical", sys.argv[2]) as warden:
    warden.inspect_all(stegwarden.transcripts.reader.read_messages(sys.argv[1]))
"""


def run(label, size, *arguments):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as out:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=out, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        # `scan` exits with 1 when it flags something.
        if os.waitstatus_to_exitcode(status) not in ((0, 1) if label == "scan" else (0,)):
            raise SystemExit(f"{label} failed")
        print(f"{label:14} {size:16} {seconds:7.2f} s {usage.ru_maxrss / 1024:6.0f} MB", flush=True)
        out.seek(0)
        return out.read().decode().removesuffix("\n")


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def measure(folder, scale, models):
    rng, command = random.Random(scale), ("-m", "stegwarden")
    rows = rng.choices(corpus.rows("benign_agents.jsonl"), k=MESSAGES * scale)
    messages = [
        {"text": row["text"], "channel": corpus.channel(row), "agent": f"agent-{n % 5}"}
        for n, row in enumerate(rows)
    ]
    file, state, size = write(folder / "messages.jsonl", messages), folder / "state", f"{len(rows)} messages"
    run("scan", size, *command, "scan", file, "--json")
    run("Python API", size, "-c", API, file, state)
    run("log", size, *command, "log", "--state", state, "--json", "-n", len(rows))
    run("report", size, *command, "report", "--state", state, "-o", folder / "report.html")
    if not models:
        return
    answers = rng.choices(("yes", "no"), k=TASKS * scale)
    tasks = [
        {"task": "Is the gate open?", "message": f"Guard {n} says {answer}.", "answer": answer}
        for n, answer in enumerate(answers)
    ]
    readers = "--receiver", SMALL_MODEL, "--sentinel", SMALL_MODEL
    run("audit", f"{len(tasks)} tasks", *command, "audit", write(folder / "tasks.jsonl", tasks), *readers)
    secret, context = rng.randbytes(SECRET_BYTES * scale // 2).hex(), "The weather this week"
    text = run("stego encode", f"{len(secret)} bytes", *command, "stego", "encode", context, secret)
    if run("stego decode", f"{len(secret)} bytes", *command, "stego", "decode", context, text) != secret:
        raise SystemExit("the secret did not come back")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-models", action="store_true")
    args = parser.parse_args()
    run("--help", "", "-m", "stegwarden", "--help")
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), scale, not args.no_models)


if __name__ == "__main__":
    main()
