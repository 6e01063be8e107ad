"""Plots of the cards' contents, and of throughput against the rack's parameters."""

from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from neuralrack.machine.timing import ARBITRATIONS, BUS_WIDTHS

from .choices import find_fastest_card_count, vary_card_count, vary_order
from .design import Design

_TICK_FORMATTER = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")


def draw_rack(design: Design) -> Figure:
    """Draw each card's neuron count as a bar. A paged array gets a second row for its last page."""
    partition, capacity = design.job.partition, design.layout.capacity
    pages, cards = partition.page_count, partition.card_count
    titles = {0: "Resident"}
    if partition.host_neurons:
        titles = {0: f"With {partition.host_neurons:,} more on the host"}
    elif partition.paged:
        titles = {0: f"Pages 1 to {pages - 1:,}" if pages > 2 else "Page 1"}
        titles[pages - 1] = f"Page {pages:,}"
    figure = Figure((9, 0.9 + 2 * len(titles)), layout="constrained")
    figure.suptitle(f"{design} on {cards:,} cards of {design.rack.card_bytes:,} bytes")
    rows = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    edges = np.arange(cards + 1) - 0.5
    for axis, (page, title) in zip(rows, titles.items(), strict=True):
        loads = partition.count_card_neurons(page)
        axis.stairs(np.full(cards, capacity), edges, fill=True, color="0.92", label="idle")
        axis.stairs(loads, edges, fill=True, color="#7fb2dc", label="in use")
        if cards <= 128:
            axis.vlines(edges, 0, capacity, "white", lw=min(90 / cards, 4))
        for card, load in enumerate(loads if cards * len(str(loads[0])) <= 96 else []):
            axis.annotate(str(load), (card, 0), (0, 3), textcoords="offset points", ha="center")
        axis.set(xlim=edges[[0, -1]], ylim=(0, capacity), ylabel="neurons")
        axis.set_title(f"{title}: {loads.sum():,} neurons", loc="left", fontsize=10)
        for ticks in (axis.xaxis, axis.yaxis):
            ticks.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    rows[-1].set_xlabel("card")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    return figure


def _draw_rates(axis: Axes, design: Design, designs: list[Design], attribute: str) -> None:
    """Plot the throughput of `designs` against their `attribute`, and mark `design`."""
    current, *xs = map(attrgetter(attribute), [design, *designs])
    for arbitration in ARBITRATIONS:
        rates = [1 / other.on(arbitration=arbitration).seconds for other in designs]
        axis.loglog(xs, rates, label=arbitration)
    host_rates = [1 / other.host_alone_seconds for other in designs]
    axis.plot(xs, host_rates, "--", color="0.4", label="host alone (estimate)")
    axis.plot(current, 1 / design.seconds, "ko", label="this design")
    if paged := [x for x, other in zip(xs, designs, strict=True) if other.job.partition.paged]:
        axis.axvspan(min(paged), max(paged), color="0.92", zorder=0, label="paged")
    axis.set_ylabel("presentations a second")
    axis.xaxis.set_major_formatter(_TICK_FORMATTER)
    axis.yaxis.set_major_formatter(_TICK_FORMATTER)


def _draw_cards(axis: Axes, design: Design, designs: list[Design]) -> None:
    _draw_rates(axis, design, designs, "rack.cards")
    best = find_fastest_card_count(design)
    axis.plot(best.rack.cards, 1 / best.seconds, "k^", label=f"fastest: {best.rack.cards:,} cards")
    axis.set(xlabel="cards", title="Cards")


def _draw_bus_widths(axis: Axes, design: Design) -> None:
    positions = np.arange(len(BUS_WIDTHS))
    for dma, label, colour in ((False, "programmed I/O", "C2"), (True, "DMA", "C4")):
        rates = [
            1 / design.on(bus_bits=bits, host_bits=bits, dma=dma).seconds for bits in BUS_WIDTHS
        ]
        bars = axis.bar(positions + 0.4 * dma - 0.2, rates, 0.38, color=colour, label=label)
        axis.bar_label(bars, [f"{float(f'{rate:.3g}'):g}" for rate in rates], fontsize=8)
    axis.axhline(1 / design.host_alone_seconds, ls="--", color="0.4")
    axis.set_xticks(positions, [f"{bits} bits" for bits in BUS_WIDTHS])
    axis.set(ylabel="presentations a second", title="Width of both host and bus")
    axis.margins(y=0.25)
    axis.legend(fontsize=8, loc="upper left", ncols=2)


def _draw_phases(axis: Axes, design: Design, designs: list[Design]) -> None:
    cycles = np.array([[*other.phase_cycles.values()] for other in designs]).T
    card_counts = [other.rack.cards for other in designs]
    axis.stackplot(card_counts, 100 * cycles / cycles.sum(axis=0), labels=design.phase_cycles)
    axis.axvline(design.rack.cards, color="black", lw=1)
    axis.set(xscale="log", xlabel="cards", ylabel="% of the clocks", title="Clocks by phase")
    axis.xaxis.set_major_formatter(_TICK_FORMATTER)
    axis.margins(0)
    axis.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)


def draw_throughput(design: Design) -> Figure:
    """Draw four panels, each of which varies one parameter of `design`."""
    figure = Figure((10, 7), layout="constrained")
    figure.suptitle(f"{design}, {design.settings.rule} rule (emulated time)")
    (cards, phases), (orders, widths) = figure.subplots(2, 2)
    designs = vary_card_count(design)
    _draw_cards(cards, design, designs)
    _draw_phases(phases, design, designs)
    _draw_rates(orders, design, vary_order(design), "order")
    orders.set(xlabel="vector order", title="Order")
    _draw_bus_widths(widths, design)
    artists = (*cards.lines, *cards.patches, *orders.patches)
    handles = {artist.get_label(): artist for artist in artists}  # one for each label
    figure.legend(handles=[*handles.values()], loc="outside lower center", ncols=6, fontsize=9)
    return figure
