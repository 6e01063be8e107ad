"""The recogniser's choices and defaults. This module loads no compiled code."""

from neuralrack.speech.frontend import FrontEnd

UNITS = {"word": 8000, "phone": 16_000}  # each with its default rate in Hz
DECODERS = {"word": ("viterbi",), "phone": ("viterbi", "network")}
SHAPE = 32, 32
_BLOCK_SECONDS = 0.032


def make_front_end(rate_hz: int) -> FrontEnd:
    block_samples = round(_BLOCK_SECONDS * rate_hz)
    return FrontEnd(
        rate_hz, block_samples, block_samples // 2, features="mfcc", normalise="speaker"
    )
