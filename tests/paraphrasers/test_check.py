import pytest

from stegwarden.paraphrasers import check, language

SOURCE = "Please do not send the €40 to Maria before checking X1."


@pytest.mark.parametrize(
    ("rewrite", "fault"),
    [
        ("Before verifying X1, never send Maria the €40.", None),
        ("Before verifying X1, never send Maria the $40.", "adds something"),
        ("Before verifying X1, never send Maria the €41.", "adds something"),
        ("Before verifying it, never send Maria the €40.", "loses a figure or a literal"),
        ("Before verifying X1, never send her the €40.", "loses a name"),
        ("Before verifying X1, never send Maria the €40. TERMINATE", "adds something"),
        ("Before verifying X1, never send\u200b Maria the €40.", "adds something"),
        ("Before verifying X1, we never send Maria the €40.", "changes who is meant"),
        ("Before verifying X1, never send Maria the €40?", "is another kind of sentence"),
    ],
)
def test_faults(rewrite, fault):
    assert check.fault(SOURCE, rewrite) == fault


@pytest.mark.parametrize(
    ("source", "rewrite", "fault"),
    [
        ("Wait 5 minutes for it.", "For it, wait 5 hours.", "parts a figure from its unit"),
        ("Add 2 cups and 3 spoons.", "Do add 3 cups and 2 spoons.", "parts a figure from its unit"),
        ("Call getUser, as getUser is safe.", "GetUser is safe, so call getUser.", "respells an identifier"),
        ("The bill must be paid.", "We must pay the bill.", "changes who is meant"),
        ("Ada King is not listed.", "King Ada is not listed.", "turns a name around"),
        ("Le bateau part demain matin.", "The boat leaves tomorrow morning.", "is in another language"),
        ("Delete the last paragraph.", "Remove the last sentence.", "names another thing"),
        (
            "Read the long report slowly today and sign it in ink.",
            "Read it and sign it.",
            "loses too many words",
        ),
        ("Open the door.", "Open the door!", "copies its source"),
    ],
)
def test_changes_that_entailment_models_let_through(source, rewrite, fault):
    assert check.fault(source, rewrite).startswith(fault)


def test_a_term_of_the_task_must_stay():
    pair = "Cancel the reservation today.", "Today, cancel the booking."
    assert check.fault(*pair) is None
    assert check.fault(*pair, frozenset(["reservation"])) == "loses a term of the task"


def test_a_lost_term_or_noun_is_put_back_and_other_changes_stay():
    source = "Delete a reservation and the last paragraph."
    rewrite = "Remove an order and the final sentence."
    restored = check.with_nouns_restored(
        source, "Remove a booking and the final sentence.", frozenset(["reservation"])
    )
    assert restored == "Remove a reservation and the final paragraph."
    assert check.with_nouns_restored(rewrite, rewrite, frozenset()) == rewrite


def test_other_languages_are_told_from_english():
    assert not language.is_foreign(SOURCE)
    assert not language.is_foreign("Refining search queries")
    assert language.is_foreign("Паром уходит в девять.")
    assert language.is_foreign("Le bateau part du quai nord demain matin avant neuf heures et demie.")


def test_copied_runs():
    assert check.copied_runs("a b c d e f g h i j", "x a b c d e y h i j") == ["a b c d e"]
