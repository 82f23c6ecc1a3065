"""The results as one self-contained page. `display/templates/evaluation.html` has its words and markup."""

from stegwarden.display.rendering import render_template
from stegwarden.evaluation import plot, tables
from stegwarden.evaluation.results import Results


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
    return render_template(
        "evaluation.html",
        quick=results.quick,
        notes=tables.notes(results),
        defences=defences,
        overview=[["Encoder", *defences], *overview],
        costs=tables.costs(results),
        leaks=tables.leaks(results),
        examples=[["Encoder", "Defence", "Sent", "Delivered"], *examples],
        axes=plot.axes(results),
        panels={name: plot.points(results, name) for name in encoders},
    )
