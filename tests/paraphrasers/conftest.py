import pytest

from stegwarden.models.local import WorkerModel

CUES = ("Sure", "Thanks", "years old", "honestly")
"""The scripted writer finds a text with one of these to be needless."""


@pytest.fixture
def asked(monkeypatch):
    """Scripted models, and the jobs that they got.

    The writer swaps "The" for "That" and copies all else. The masked model's one opinion is that "start" is
    likelier than "begin". The checker believes anything.
    """
    jobs = []

    async def ask(self, job):
        jobs.append(job)
        match type(job).__name__:
            case "Generate":
                return (job.avoid or job.prompt.text).replace("The ", "That ")
            case "Choose":
                sentence = job.prompt.text.rpartition("Sentence:")[2]
                return [1.0, 0.0] if any(cue in sentence for cue in CUES) else [0.0, 1.0]
            case "Fill":
                return [-3.0, [["start", -1.0, 0.7]] if job.word == "begin" else []]
        return 1.0

    monkeypatch.setattr(WorkerModel, "_ask", ask)
    return jobs
