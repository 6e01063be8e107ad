"""Writes the results of speed.py and speed_real.py into the manual."""

import re
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from neuralrack._util.files import write_text

DOCS = Path(__file__).parents[1] / "docs"
COMPARISONS = [
    f"{preset} {comparison}"
    for preset, metric in (("Default", "L2"), ('`"paper"`', "L1"))
    for comparison in (
        "`fit`, against the fastest online peer",
        "`fit`, against fastersom (batch)",
        f"`predict`, against faiss ({metric})",
    )
]


def format_table(header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_title(result):
    return result.job + " (paged)" * (result.pages > 1)


def compute_ratios(result):
    online = max(peer.per_second for peer in result.online)
    for preset, (predict, faiss) in result.searches.items():
        yield result.ours[preset].per_second / online
        yield result.ours[preset].per_second / result.batch.per_second
        yield predict.per_second / faiss.per_second


def format_summary(results):
    columns = ([f"**{ratio:.1f}**" for ratio in compute_ratios(result)] for result in results)
    rows = zip(COMPARISONS, *columns, strict=True)
    return format_table(["Times as fast", *map(format_title, results)], rows)


def format_label(row):
    return f"{row.name}, {row.setting}" if row.setting else f"ours, {row.name}"


def format_match(peer_seconds, own_seconds):
    return f"{own_seconds:.3g} s against {peer_seconds:.3g} s" if own_seconds else "not reached"


def format_details(result):
    matches = {name: format_match(*times) for name, times in result.seconds_to_match.items()}

    def format_row(row):
        errors = [f"{error:.3f}" for error in row.quality] if row.quality else ["", ""]
        return [format_label(row), f"{row.per_second:,.0f}", *errors, matches.get(row.name, "")]

    columns = ("Vectors/s", "Quant. error", "Topo. error", "Our time to match it")
    rows = (*result.ours.values(), *result.online, result.batch, *chain(*result.searches.values()))
    return format_table([format_title(result), *columns], map(format_row, rows))


def plot_speeds(results):
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    for ax, result in zip(figure.subplots(1, len(results), sharey=True), results, strict=True):
        rows = [*result.ours.values(), result.batch, *result.online]
        names = [row.name if row.setting else format_label(row) for row in rows]
        speeds = np.array([row.per_second for row in rows]) / 1000
        bars = ax.barh(names, speeds, color=["0.6" if row.setting else "C0" for row in rows])
        ax.bar_label(bars, [f"{speed:,.{int(speed < 10)}f}" for speed in speeds], padding=2)
        ax.set_xlim(0, 1.3 * max(speeds))
        ax.set(title=format_title(result), xlabel="thousand presentations/s")
    ax.invert_yaxis()
    figure.savefig(DOCS / "pictures/speed.png", dpi=90)


def replace_section(page, name, text):
    """Replace the text between the two `name` markers in `page`."""
    pattern = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    write_text(page, pattern.sub(lambda _: text + "\n", page.read_text("utf-8")))


def publish_results(results, environment):
    summary = format_summary(results)
    parts = [f"Measured on {environment}.", summary, *map(format_details, results)]
    print(text := "\n\n".join(parts))
    replace_section(DOCS / "speed.md", "peers", text)
    replace_section(DOCS.parent / "README.md", "peers", summary)
    plot_speeds(results)


def format_quality_row(result):
    """Compare with fastersom, and with the fastest online peer that finished its schedule."""
    finished = [peer for peer in result.online if peer.quality]
    online = max(finished, key=lambda peer: peer.per_second, default=None)
    cells = [result.job, "{:#.4g} ({:.2f})".format(*result.ours["default"].quality)]
    for peer in (online, result.batch):
        if not (peer and peer.quality):
            cells += ["", ""]
            continue
        name = f"{peer.name} " * (peer is online)
        error = "{:#.4g} ({:.2f})".format(*peer.quality)
        cells += [name + error, format_match(*result.seconds_to_match[peer.name])]
    return cells


def publish_real_results(results, environment):
    columns = ("Ours, default", "Online peer", "Our time to match it", "fastersom")
    quality = format_table(["Errors", *columns, columns[2]], map(format_quality_row, results))
    print(environment, *map(format_details, results), sep="\n\n")
    print(text := f"{format_summary(results)}\n\n{quality}")
    replace_section(DOCS / "speed.md", "real", text)
