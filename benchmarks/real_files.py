"""A seeded sample of the text files that installed packages hold, by kind. None is part of the repository."""

import gzip
import os
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

ROOTS = (sys.prefix, sys.base_prefix, "/usr")
MAX_BYTES = 100_000
KINDS = {
    "C and C++": r"\.(h|c|hpp|cc|cpp)",
    "CMake and make": r"\.(cmake|mk)|/Makefile",
    "CSS": r"\.s?css",
    "CSV": r"\.csv",
    "diffs": r"\.(diff|patch)",
    "fixed-width": r"\.(dat|data|tbl|arff)|/charmaps/[^/]+",
    "gettext": r"\.pot?",
    "Go": r"\.go",
    "HTML": r"\.html?",
    "INI and TOML": r"\.(ini|cfg|toml|conf)",
    "JavaScript": r"\.(js|mjs|ts)",
    "JSON": r"\.json",
    "Markdown": r"\.md",
    "Perl": r"\.p[lm]",
    "plain text": r"\.txt|/(README|LICENSE|NEWS)",
    "Python": r"\.py",
    "reStructuredText": r"\.rst",
    "shell": r"\.(sh|bash)",
    "SQL": r"\.sql",
    "TSV": r"\.(tsv|tab)",
    "XML": r"\.(xml|svg|xsd)",
    "YAML": r"\.ya?ml",
}
_KIND = re.compile("|".join(f"(?P<k{n}>(?:{ending})(?:\\.gz)?$)" for n, ending in enumerate(KINDS.values())))


class RealFile(NamedTuple):
    kind: str
    path: str
    text: str
    held_out: bool
    """Decided by the file's folder, so that near copies fall in the same half."""


def sample(per_kind, per_folder=12, roots=ROOTS):
    """Files in the order of their paths' hashes, without duplicates, and only a few from any one folder."""
    paths = defaultdict(set)
    for root in roots:
        for folder, _, names in os.walk(root):
            for name in names:
                if found := _KIND.search(f"{folder[-9:]}/{name}"):
                    paths[list(KINDS)[int(found.lastgroup[1:])]].add(f"{folder}/{name}")
    files = []
    for kind, found in sorted(paths.items()):
        texts = set()
        taken = defaultdict(int)
        for path in sorted(found, key=_hash):
            folder = os.path.dirname(path)
            if (
                len(texts) < per_kind
                and taken[folder] < per_folder
                and (text := _read(path))
                and text not in texts
            ):
                texts.add(text)
                taken[folder] += 1
                files.append(RealFile(kind, path, text, _hash(folder)[-1] % 2 == 1))
    return files


def _hash(path):
    return blake3(os.fsencode(path)).digest()


def _read(path):
    try:
        if os.path.getsize(path) > MAX_BYTES:
            return None
        data = Path(path).read_bytes()
        data = gzip.decompress(data) if path.endswith(".gz") else data
        return data.decode() if len(data) <= MAX_BYTES and b"\0" not in data else None
    except (OSError, ValueError, EOFError):
        return None
