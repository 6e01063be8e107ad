"""The options of the speech front end, and of speakers and labels."""

from functools import partial
from pathlib import Path
from typing import Any

from click import get_current_context
from rich_click import option

from neuralrack.speech.frontend import FEATURES, NORMALISATIONS, FrontEnd

from ...io.annotation import AnnotationOptions, NamePattern
from ..guard import InputPath
from . import Decorator, option_group

_option = partial(option, panel="Speech")


def front_end_options(
    default_rate_hz: int = FrontEnd.rate_hz,
    default_features: str = FrontEnd.features,
    default_normalise: str = FrontEnd.normalise,
    blocks_per_hop: float = 1,
) -> Decorator:
    hop_text = "--block" if blocks_per_hop == 1 else f"{blocks_per_hop:g} of --block"

    @option_group("front_end")
    @_option(
        "--features",
        default=default_features,
        metavar="|".join(FEATURES),
        help="Equal bands, mel bands, MFCCs, or a table of your own for each recording.",
    )
    @_option(
        "--normalise",
        default=default_normalise,
        metavar="|".join(NORMALISATIONS),
        help="Give each element mean 0 and variance 1 within this group.",
    )
    @_option("--rate", default=default_rate_hz, help="Audio is resampled to this rate, in Hz.")
    @_option("--block", default=FrontEnd.block_samples, help="Samples per block.")
    @_option("--hop", type=int, show_default=hop_text, help="Samples between blocks' starts.")
    @_option("--bands", type=int, show_default="16, or 24 mel", help="Bands of the spectrum.")
    @_option("--coefficients", default=FrontEnd.coefficients, help="MFCCs per vector.")
    def build_front_end(rate: int, block: int, hop: int | None, **values: Any) -> FrontEnd:
        if values["normalise"] == "speaker":  # a run records how its speakers were found
            values["speaker_pattern"] = get_current_context().params.get("names")
        return FrontEnd(rate, block, int(block * blocks_per_hop) if hop is None else hop, **values)

    return build_front_end


names_option = _option(
    "--names",
    metavar="PATTERN",
    show_default="one directory per speaker",
    help="Parse speakers and words from file names, like '{word}_{speaker}_*'.",
)


@option_group("annotation")
@names_option
@_option("--tier", metavar="NAME", show_default="the phone tier", help="TextGrid tier to read.")
@_option(
    "--label-folder",
    "label_directory",
    type=InputPath(),
    metavar="DIR",
    show_default="beside the audio",
    help="Directory of the label files.",
)
@_option("--phones/--no-phones", default=True, help="Read .TextGrid, .phn and .lab files.")
def annotation_options(
    names: str | None, tier: str | None, label_directory: Path | None, phones: bool
) -> AnnotationOptions:
    pattern = None if names is None else NamePattern(names)
    return AnnotationOptions(pattern, tier, label_directory, phones)
