"""The partitions that a rack's settings allow, and the choice between paging policies."""

from collections.abc import Callable
from dataclasses import replace

from neuralrack.errors import InputError
from neuralrack.machine.layout import Layout
from neuralrack.machine.partition import Z80_MEMORY_BYTES, Partition

from ..settings import ResolvedSettings

_WINDOWS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128)


def _check_support(settings: ResolvedSettings, has_custom_rom: bool) -> None:
    """Raise `InputError` if a rack setting conflicts with firmware, faults or `search_batch`."""
    rack = settings.rack
    paging, overlap = f"paging {rack.paging!r}", rack.overlap
    computes_ahead = rack.paging in ("host", "window")
    conflicts = {
        "custom firmware, whose results the host cannot predict": has_custom_rom
        and {
            paging: computes_ahead,
            "overlap": overlap,
            "vector_split": rack.vector_split > 1,
            "placement 'interleaved'": rack.placement == "interleaved",
            "sparse_update": rack.sparse_update,
        },
        "faults": bool(settings.faults) and {paging: computes_ahead, "overlap": overlap},
        "search_batch above 1, which loads whole pages": settings.search_batch > 1
        and {paging: rack.paging in ("neighbourhood", "window")},
    }
    for cause, options in conflicts.items():
        for name, is_set in (options or {}).items():
            if is_set:
                raise InputError(f"{name} is not supported with {cause}")


def choose_partition(
    settings: ResolvedSettings,
    layout: Layout,
    has_custom_rom: bool,
    estimate_cycles: Callable[[Partition], float],
) -> Partition:
    """Resolve `paging="auto"` and `paging_window=0` to the lowest `estimate_cycles`."""
    _check_support(settings, has_custom_rom)
    rack, stale = settings.rack, settings.search_batch > 1
    interleaved = rack.placement == "interleaved"
    base = Partition(
        settings.geometry.neuron_count,
        rack.cards,
        layout,
        window=settings.search_batch,
        stale=stale,
        interleaved=interleaved,
        sparse=rack.sparse_update or interleaved or rack.vector_split > 1,
        overlap=rack.overlap and not stale,
    )
    if not base.paged:
        return base

    def create_partition(paging: str, window: int = base.window) -> Partition:
        overlap = base.overlap and paging == "host"  # a page load needs the cards to be idle
        return replace(base, paging=paging, window=window, overlap=overlap)

    policies = [rack.paging]
    if rack.paging == "auto":
        if has_custom_rom or settings.faults:  # their results may depend on the policy
            policies = ["naive"]
        elif stale or interleaved:
            policies = ["naive", "host"]
        else:  # "neighbourhood" sends a subset of the transactions of "naive"
            policies = ["neighbourhood", "host", "window"]
    windows: tuple[int, ...] = ()
    if "window" in policies:
        policies.remove("window")
        windows = (rack.paging_window,) if rack.paging_window else _WINDOWS
    if len(policies) + len(windows) == 1:
        return create_partition(*(policies or ("window", *windows)))

    cycles = {other: estimate_cycles(other) for other in map(create_partition, policies)}
    previous = float("inf")
    for window in windows:
        partition = create_partition("window", window)
        cycles[partition] = estimate_cycles(partition)
        if cycles[partition] >= previous:  # the cost is convex in the window
            break
        previous = cycles[partition]
    return min(cycles, key=cycles.__getitem__)


def describe_paging(partition: Partition) -> str:
    """Describe in one line how the host runs an array that exceeds the rack."""
    text = f"the rack holds {partition.page_neurons:,} of the {partition.neuron_count:,} neurons, "
    if partition.host_neurons:
        text += f"so the host computes the other {partition.host_neurons:,} itself"
    else:
        text += f"so the host pages them over the bus in {partition.page_count:,} pages"
    if partition.policy == "window":
        text += f", searching {partition.window} vectors for each load"
    elif partition.policy == "neighbourhood":
        text += ", and reloads only the neighbourhood for an update"
    if (size := partition.host_memory_bytes) > Z80_MEMORY_BYTES:
        text += f"; it needs {size:,} bytes of memory, more than a Z80's 64 KB"
    return text
