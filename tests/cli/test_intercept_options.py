"""The options of `intercept`, which are checked without mitmproxy."""

import pytest

from stegwarden.cli import main


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "name what is to be inspected"),
        ("--mcp tools.example", "--mcp: expected an http or https URL"),
        ("--mcp https://me:secret@tools.example", "no password"),
        ("--a2a https://writer.example/?a=b", "expected NAME=URL"),
        ("--upstream https://api.example/v1?key=secret", "no query"),
        ("--mcp https://a.example/x --a2a w=https://A.example:443/x/", "named twice"),
        ("--mcp https://a.example/mcp --allow https://a.example", "allow a narrower path"),
    ],
)
def test_a_mistake_is_named(options, cause, capsys):
    assert main(["intercept", *options.split()]) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert "secret" not in error
