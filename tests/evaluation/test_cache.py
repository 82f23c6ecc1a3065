"""What empties `eval`'s cache, and what must not."""

import ast
import shutil

import pytest

from stegwarden.evaluation import cache
from stegwarden.evaluation.cache import PACKAGE, ResultCache, version
from stegwarden.evaluation.defences import PIPELINE_FILES, defence
from stegwarden.evaluation.experiment import MODEL_ENCODER_FILES


def imported_from(start):
    """The source files that `start` imports, directly or not, at the top or inside a function."""
    found, waiting = set(), [PACKAGE / start]
    while waiting:
        if (path := waiting.pop()) in found or not path.exists():
            continue
        found.add(path)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("stegwarden."):
                module = PACKAGE.joinpath(*node.module.split(".")[1:])
                waiting += [module.with_suffix(".py"), *(module / f"{each.name}.py" for each in node.names)]
    return {path.relative_to(PACKAGE) for path in found}


@pytest.fixture
def package(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "stegwarden", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "PACKAGE", copy)
    return copy


def changes(file, observe):
    before = observe()
    with file.open("a") as opened:
        opened.write("\n")
    return observe() != before


def test_every_file_that_decides_what_is_delivered_is_noticed(package):
    code = imported_from("api.py")
    packages = {path.parts[0] for path in code if len(path.parts) > 1}
    assert {"canonical", "paraphrasers", "pipeline"} <= packages
    data = [file for name in packages for file in (package / name).rglob("*.*") if file.suffix != ".py"]
    added = [package / name / "new.tsv" for name in packages]
    for file in [*(package / path for path in code), *data, *added]:
        assert changes(file, lambda: version(*PIPELINE_FILES)), file


@pytest.mark.parametrize(
    ("name", "file", "noticed"),
    [
        ("paraphrase", "pipeline/pipeline.py", True),
        ("paraphrase", "proxy/server.py", False),
        ("paraphrase", "evaluation/tables.py", False),
        ("one-prompt", "pipeline/pipeline.py", False),
    ],
)
def test_a_defence_is_run_again_only_after_a_change_that_matters(package, name, file, noticed):
    assert changes(package / file, lambda: defence(name).setup) == noticed


def test_generated_texts_depend_on_the_coders_and_on_no_defence(package):
    assert all(list(package.glob(pattern)) for pattern in MODEL_ENCODER_FILES)
    assert changes(package / "stego/coders/arithmetic.py", lambda: version(*MODEL_ENCODER_FILES))
    assert not changes(package / "stego/encoders/wording.py", lambda: version(*MODEL_ENCODER_FILES))


def test_questions_with_one_key_are_computed_once():
    asked = []

    def compute(batch):
        asked.extend(batch)
        return [word.upper() for word in batch]

    assert ResultCache(None).get_or_compute("scope", ["a", "A", "b"], compute, str, str.lower) == list("AAB")
    assert len(asked) == 2
