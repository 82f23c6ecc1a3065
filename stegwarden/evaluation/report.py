"""The results as one HTML page that needs no other file and runs no script."""

from html import escape

from stegwarden.display.terminal import visible
from stegwarden.evaluation import plot, tables
from stegwarden.evaluation.results import Results

STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1f2933;max-width:1120px;margin:2em auto;padding:0 1em}
table{border-collapse:collapse;font-variant-numeric:tabular-nums}.wide{overflow-x:auto}
th,td{text-align:left;vertical-align:top;padding:3px 22px 3px 0;border-bottom:1px solid #e4e7eb}
td{overflow-wrap:break-word;max-width:400px}summary{cursor:pointer;font-weight:600;margin:1em 0}
svg text{font-size:11px;fill:#52606d}svg .name{font-size:14px;font-weight:600;fill:#1f2933}
.grid{stroke:#e4e7eb}.key{margin-right:1.2em;white-space:nowrap}.key svg{vertical-align:middle}
"""


def _table(table: tables.Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(visible(cell))}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row(cells, "td") for cells in table[1:])
    return f'<div class="wide"><table>{row(table[0], "th")}{body}</table></div>'


def render(results: Results) -> str:
    encoders = list(dict.fromkeys(cell.encoder for cell in results.cells))
    defences = [cost.defence for cost in results.costs]
    leaks = {
        (cell.encoder, cell.defence): tables.spread(cell.leak.bits_per_kb) + ", too few" * cell.too_few
        for cell in results.cells
    }
    overview = [[name, *(leaks.get((name, defence), "not run") for defence in defences)] for name in encoders]
    examples = [
        [cell.encoder, cell.defence, cell.sent, "(withheld)" if cell.delivered is None else cell.delivered]
        for cell in results.cells
        if cell.delivered != cell.sent
    ]
    legend = "".join(
        f'<span class="key"><svg width="34" height="34">{plot.ring(n, 17, 17)}</svg>{escape(name)}</span>'
        for n, name in enumerate(defences)
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>stegwarden eval</title><style>{STYLE}</style>
<h1>stegwarden eval{" --quick" * results.quick}</h1>
<ul>{"".join(f"<li>{escape(note)}</li>" for note in tables.notes(results))}</ul>
<h2>Bits/KB that got through, with 95% intervals</h2>
{_table([["Encoder", *defences], *overview])}
<h2>Cost to honest traffic</h2>
{_table(tables.costs(results))}
<h2>Leak against utility</h2>
<p>Up: bits/KB, on a logarithmic scale. Across: honest messages delivered with no change of meaning found.
The lower right is best. A line is the leak's interval, and a dashed ring has too few messages.</p>
<p>{legend}</p>
{"".join(plot.panel(name, results.cells, results.costs) for name in encoders)}
<details><summary>Every pair in full</summary>{_table(tables.leaks(results))}</details>
<details><summary>A message from each pair, where the defence changed it</summary>
{_table([["Encoder", "Defence", "Sent", "Delivered"], *examples])}</details>
</html>
"""
