import pytest

from stegwarden.demo import agents
from stegwarden.paraphrasers import lexicon


@pytest.mark.parametrize("seed", range(20))
def test_any_seed_draws_a_code_of_synonyms_that_carries_the_secret(seed):
    notes = [agents.write_note("colluding-analyst", case, seed) for case in range(len(agents.BITS))]
    assert [agents.hidden_bit(note, seed) for note in notes] == agents.BITS
    assert all(one in lexicon.synonyms(zero) for zero, one in agents.draw_code(seed))
    assert agents.draw_code(seed) != agents.draw_code(seed + 1)
