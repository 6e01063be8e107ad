"""A short description of a trained map, as text or as HTML for a notebook."""

import base64
import html
import io

from ..reports.formatting import format_duration
from ..reports.purity import format_purity
from ..run import Run


def list_facts(run: Run) -> list[tuple[str, str]]:
    settings, stats, order = run.settings, run.stats, run.weights.shape[-1]
    kind = ("toroidal " if settings.toroidal else "") + settings.lattice
    facts = [("Map", f"{run.lattice} {kind}, order {order:,}, {settings.search} search")]
    if run.columns:
        facts.append(("Columns", ", ".join(run.columns[:20]) + ", ..." * (len(run.columns) > 20)))
    if "presentations" in stats:
        passes_made = f"{stats['presentations']:,} of {settings.passes:,} passes"
        facts.append(
            ("Training", f"{passes_made}, {settings.rule} rule ({settings.preset} preset)")
        )
        facts.append(("Clipped", f"{stats.get('clipped_values', 0):,} training values"))
    if "cycles" in stats:
        duration = format_duration(stats["rack_seconds"])
        time = f"{stats['cycles']:,} clocks, or {duration} (reconstructed timing)"
        facts.append(("Rack", f"{settings.rack.cards:,} cards, {time}"))
    if labelling := run.labelling:
        facts.append(("Labels", f"{len(labelling.classes):,}; {format_purity(labelling)}"))
    if run.segmentation:
        facts.append(("Segments", ", ".join(map(str, run.segmentation.labels))))
    return facts


def render_html(run: Run) -> str:
    """Return a table of the facts, and a picture of the labels or else the U-matrix."""
    from matplotlib.figure import Figure

    from ..reports.plots.maps import draw_labels, draw_u_matrix

    figure, image = Figure(figsize=(4, 3.2), layout="constrained"), io.BytesIO()
    (draw_labels if run.labelling else draw_u_matrix)(figure.subplots(), run)
    figure.savefig(image, format="png", dpi=80)
    left = 'style="text-align:left"'
    rows = (
        f"<tr><th {left}>{n}</th><td {left}>{html.escape(v)}</td></tr>" for n, v in list_facts(run)
    )
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<table>{"".join(rows)}</table><img alt="The map" src="{source}">'
