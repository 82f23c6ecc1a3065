"""The one Jinja2 environment, through which every HTML page and SVG picture is rendered."""

import jinja2

from stegwarden.display.terminal import one_line, utc, visible


def _round(value: object) -> object:
    """A bare float in a template is a coordinate, for which a tenth of a pixel is enough."""
    return f"{value:.1f}" if isinstance(value, float) else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("stegwarden.display"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    finalize=_round,
)
_ENVIRONMENT.filters |= {"commas": "{:,}".format, "one_line": one_line, "utc": utc}


def render_template(name: str, /, **values: object) -> str:
    """Render a file of `templates/`.

    Autoescape keeps agents' text from becoming markup. Characters that cannot be seen, which include all that
    XML forbids, are then spelt out across the whole result, so that no template can let one through.
    """
    return visible(_ENVIRONMENT.get_template(name).render(values), "&lt;U+{:04X}&gt;")
