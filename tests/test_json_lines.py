import json

import pytest

from stegwarden.json_lines import json_values


def test_each_value_comes_with_the_line_on_which_it_starts():
    text = '\r\n{"a": "\u2028"}\r\n\r\n[\n  1\n] 2\n3\n'
    assert list(json_values(text)) == [(2, {"a": "\u2028"}), (4, [1]), (6, 2), (7, 3)]


@pytest.mark.parametrize("bad", ["{", "[" * 200_000, "1" * 5000], ids=["unclosed", "deep", "long number"])
def test_what_cannot_be_read_is_one_kind_of_error_with_its_line(bad):
    with pytest.raises(json.JSONDecodeError) as caught:
        list(json_values(f"1\n2\n{bad}"))
    assert caught.value.lineno == 3
