"""Finds the word in a recording that has silence or steady noise around it."""

import numpy as np

from neuralrack.speech.frontend import FrontEnd

from .acoustics import Utterance, get_hop_seconds

_FLOOR_PERCENTILE = 10
_MIN_RISE_DB = 3  # above the floor
_MIN_DEPTH_DB = 10  # the threshold is at least this far below the peak
_MAX_GAP_SECONDS = 0.3  # longer than the closure of a stop
_MARGIN_SECONDS = 0.064
_MIN_PAUSE_SECONDS = 0.15


def trim_utterance(utterance: Utterance, front_end: FrontEnd) -> Utterance:
    """Keep the strongest run of loud blocks. Feature files are kept whole."""
    vectors = utterance.vectors
    if front_end.features == "file" or not len(vectors):
        return utterance
    is_cepstrum = front_end.features == "mfcc"
    levels = vectors[:, 0] / front_end.bands**0.5 if is_cepstrum else vectors.mean(axis=1)
    floor_rank = len(levels) * _FLOOR_PERCENTILE // 100
    floor = np.partition(levels, floor_rank)[floor_rank]
    rows = np.flatnonzero(levels > min(floor + _MIN_RISE_DB, levels.max() - _MIN_DEPTH_DB))
    hop_seconds = get_hop_seconds(front_end)
    gaps = np.diff(utterance.blocks[rows], prepend=0) * hop_seconds
    groups = np.cumsum(gaps > _MAX_GAP_SECONDS)
    if groups[0] != groups[-1]:  # compare sums, not peaks: a click may be louder than the word
        rows = rows[groups == np.bincount(groups, levels[rows] - levels.min() + 1).argmax()]
    # Beside a pause, the floor is noise. Without one, it may be a weak fricative, so keep more.
    before, after = (
        0 if count * hop_seconds > _MIN_PAUSE_SECONDS else round(_MARGIN_SECONDS / hop_seconds)
        for count in (rows[0], len(levels) - 1 - rows[-1])
    )
    return utterance.select_rows(slice(max(rows[0] - before, 0), rows[-1] + after + 1))
