"""Formant tracks, and the binary input matrix of the network."""

from typing import Any

import numpy as np

from .._util.arrays import Flags, Floats
from ..errors import InputError

ROW_COUNT = 200
ROW_HZ = 20
MAX_HZ = ROW_COUNT * ROW_HZ
SLICE_SECONDS = 0.005
MAX_SLICES = 12_000  # one minute
MAX_FORMANTS = 8


def validate_track(values: Any) -> Floats:
    """Return a float64 array, (slices, formants), in Hz with NaN where a formant is absent."""
    try:
        track = np.asarray(values).astype(np.float64, casting="same_kind")
    except TypeError, ValueError:
        raise InputError("a track must be an array of numbers, (slices, formants)") from None
    if np.isnan(track).all():
        raise InputError("the track is empty: it has no slices, or every formant is absent")
    if track.ndim != 2 or track.shape[1] > MAX_FORMANTS:
        expected = f"(slices, formants) with up to {MAX_FORMANTS} formants"
        raise InputError(f"a track must have shape {expected}, got {track.shape}")
    if len(track) > MAX_SLICES:
        raise InputError(f"the track has {len(track):,} slices; the limit is {MAX_SLICES:,}")
    # Row 0 is rejected too, to catch values in kHz and 0 as a marker for an absent formant.
    if (is_out_of_range := (track < ROW_HZ) | (track >= MAX_HZ)).any():
        time, formant = np.argwhere(is_out_of_range)[0]
        raise InputError(
            f"F{formant + 1} is {track[time, formant]:g} Hz in slice {time}, out of the range from "
            f"{ROW_HZ} Hz to under {MAX_HZ} Hz; an absent formant is NaN"
        )
    return track


def build_input_matrix(track: Floats) -> Flags:
    """[row, slice]: true where a formant's frequency lies in that row's 20 Hz."""
    track = validate_track(track)
    slices, formants = np.nonzero(~np.isnan(track))
    matrix = np.zeros((ROW_COUNT, len(track)), bool, order="F")
    matrix[(track[slices, formants] // ROW_HZ).astype(int), slices] = True
    return matrix
