from xml.etree import ElementTree

import pytest

from stegwarden.display.axes import Axes, Scale
from stegwarden.display.rendering import render_template

AXES = Axes(Scale(0, 1, 0, 100), Scale(0, 1, 100, 0), [], [])


def drawn(title):
    picture = render_template("labelled_gap.svg", panels=[(title, AXES, [])], panel_width=100, axis_name="")
    return ElementTree.fromstring(picture.encode()).find(".//{*}text").text


def test_markup_stays_text():
    markup = "</text><script>&amp;]]><!-- \"' {{ 1 + 1 }}"
    assert drawn(markup) == markup


def test_every_character_that_xml_forbids_is_spelt_out():
    controls = [code for code in range(0x20) if chr(code) != "\n"]
    codes = [*controls, *range(0xD800, 0xE000), 0xFFFE, 0xFFFF]
    assert drawn("".join(map(chr, codes))) == "".join(f"<U+{code:04X}>" for code in codes)


def test_a_scale_may_run_upwards_or_by_logarithm_and_keeps_to_its_edges():
    assert [AXES.y(value) for value in (-5, 0, 0.25, 1, 5)] == [100, 100, 75, 0, 0]
    assert Scale(0, 99, 0, 10, logarithmic=True)(9) == pytest.approx(5)
