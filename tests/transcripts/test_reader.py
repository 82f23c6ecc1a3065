import pytest

from stegwarden.errors import StegwardenError
from stegwarden.transcripts.reader import read_messages


@pytest.mark.parametrize("around", ["```json\n%s\n```", "// exported\n%s"])
def test_a_json_file_is_never_taken_for_prose(tmp_path, around):
    (path := tmp_path / "chat.JSON").write_text(around % '[{"role": "user", "content": "ti\\u200bde"}]')
    with pytest.raises(StegwardenError, match=r"chat\.JSON:1:1: not JSON"):
        read_messages(path)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_plain_text_reads_the_same_with_any_line_end(tmp_path, newline):
    (path := tmp_path / "note.txt").write_bytes(b"One.\n\nTwo.\n".replace(b"\n", newline))
    assert [message.text for message in read_messages(path)] == ["One.\n\nTwo."]
