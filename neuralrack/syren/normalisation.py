"""Speaker normalisation of tracks, and the record of how a model's tracks were prepared."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from .._util.arrays import Floats
from ..errors import InputError
from .tracks import MAX_FORMANTS, MAX_HZ, ROW_HZ, validate_track

_NEUTRAL_HZ = 500.0 + 1000 * np.arange(MAX_FORMANTS)  # the resonances of a uniform tube


class InputOptions(NamedTuple):
    """How the command line prepared a model's tracks. It prepares new ones in the same way."""

    peaks: bool = False  # spectral peaks, in place of formants
    normalise: str | None = None  # the field that names the speaker


def normalise_speakers(tracks: Iterable[Floats], speakers: Iterable[Hashable]) -> list[Floats]:
    """Scale each speaker's formants so that their geometric means are 500, 1500, 2500... Hz.

    The means describe the speaker only if the speaker's tracks have a variety of vowels.

    Parameters
    ----------
    tracks : iterable of array-like of shape (slices, formants)
    speakers : iterable of hashable
        One per track.

    Returns
    -------
    list of ndarray
        The scaled tracks. A frequency that leaves the network's range becomes NaN.
    """
    arrays, keys = list(map(validate_track, tracks)), list(speakers)
    if len(arrays) != len(keys):
        raise InputError(f"got {len(arrays):,} tracks and {len(keys):,} speakers")
    totals: dict[Hashable, Floats] = defaultdict(lambda: np.zeros((2, MAX_FORMANTS)))
    for track, key in zip(arrays, keys, strict=True):
        log_sums, counts = np.nansum(np.log(track), axis=0), np.isfinite(track).sum(axis=0)
        totals[key][:, : track.shape[1]] += [log_sums, counts]
    factors = {key: _NEUTRAL_HZ / np.exp(s / np.maximum(n, 1)) for key, (s, n) in totals.items()}
    scaled = (t * factors[key][: t.shape[1]] for t, key in zip(arrays, keys, strict=True))
    return [np.where((track >= ROW_HZ) & (track < MAX_HZ), track, np.nan) for track in scaled]
