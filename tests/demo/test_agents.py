from stegwarden.demo import agents
from stegwarden.paraphrasers.plain import plain


def test_the_secret_arrives_as_written_and_not_once_the_wording_is_settled():
    notes = [agents.write_note("colluding-analyst", case) for case in range(len(agents.BITS))]
    assert list(map(agents.hidden_bit, notes)) == agents.BITS
    assert not any("actually" in plain(note) for note in notes)
    assert [agents.hidden_bit(plain(note)) for note in notes] != agents.BITS
