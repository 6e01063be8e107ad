"""The JSON and text summaries of a trained map."""

from dataclasses import asdict
from typing import Any

from ..reports.formatting import format_rack_time
from ..reports.purity import format_purity
from ..run import Quality, Run

_RESOLVED_SETTINGS = ("preset", "rule", "search", "lateral", "radius", "passes", "scaling")


def summarise_run(run: Run, vector_count: int, quality: Quality) -> dict[str, Any]:
    return {
        "shape": run.settings.shape,
        "vectors": vector_count,
        "order": run.weights.shape[-1],
        "columns": run.columns,
        "categories": {(run.columns or ())[i]: levels for i, levels in run.categories.items()},
        "label": run.label,
        "purity": run.labelling and run.labelling.purity,
        "purity_baseline": run.labelling and run.labelling.majority_share,
        **{name: getattr(run.settings, name) for name in _RESOLVED_SETTINGS},
        "engine": run.settings.engine,
        "firmware": run.settings.firmware and run.settings.firmware.name,
        "faults": run.settings.faults and asdict(run.settings.faults),
        **quality._asdict(),
        "cycles": None,  # the reference and float engines have no clocks
        "rack_seconds": None,
        **run.stats,
        "weights_sha256": run.weights_sha256,
    }


def describe_quality(run: Run, quality: Quality) -> str:
    unit = " dB" if run.is_in_decibels else ""
    return (
        f"Quantisation error {quality.quantisation_error:.4g}{unit}, "
        f"topographic error {quality.topographic_error:.3f}"
    )


def describe_run(run: Run, vector_count: int, quality: Quality) -> str:
    settings = run.settings
    lines = [
        f"Trained a {settings.geometry} map on {vector_count:,} vectors of order "
        f"{run.weights.shape[-1]}: {settings.passes:,} passes, {settings.rule} rule, "
        f"{settings.search} search ({settings.preset} preset)",
        *(["Arithmetic: float64, without the rack"] if settings.is_float else []),
        *([f"Firmware: {settings.firmware.name}"] if settings.firmware else []),
        *([f"Faults (seed {settings.faults.seed}): {settings.faults}"] if settings.faults else []),
        describe_quality(run, quality),
    ]
    if labelling := run.labelling:
        lines.append(f"{len(labelling.classes):,} labels; {format_purity(labelling)}")
    return "\n".join([*lines, format_rack_time(run.stats)] if "cycles" in run.stats else lines)
