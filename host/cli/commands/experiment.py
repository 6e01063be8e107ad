from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from click import get_current_context
from rich_click import option

from neuralrack import InputError
from neuralrack.speech.bundled import RECORDINGS, VOICES, phrase_recording
from neuralrack.speech.frontend import FrontEnd

from ...io.annotation import AnnotationOptions
from ...io.columns import ColumnSelection
from ...io.corpus import Corpus, build_corpus
from ...io.datasets import Dataset
from ...reports.result import Result, resolve_page_path
from ...settings import Settings
from ..console import print_notice, save_and_print_result, show_progress
from ..guard import GuardedGroup
from ..options import (
    Decorator,
    inputs_argument,
    json_option,
    option_group,
    report_option,
    seeds_option,
)
from ..options.speech import annotation_options, front_end_options
from ..options.table import table_options
from ..options.training import NON_SPEECH_SETTINGS, training_options
from ..reading import read_or_bundled

command = GuardedGroup()


@dataclass(frozen=True)
class _Request:
    """The options that all experiments share."""

    name: str
    report_path: Path
    inputs: tuple[Path, ...]
    seeds: int
    as_json: bool
    settings: Settings
    front_end: FrontEnd
    annotation: AnnotationOptions

    def read_dataset(
        self, bundled: Path = RECORDINGS, selection: ColumnSelection | None = None
    ) -> Dataset:
        return read_or_bundled(self.inputs, bundled, self.front_end, selection)

    def build_corpus(self, dataset: Dataset | None = None) -> Corpus:
        return build_corpus(dataset or self.read_dataset(), self.annotation, print_notice)

    def run_experiment(self, function: Callable[..., Any], *arguments: Any) -> None:
        from ...experiments.experiment import Experiment

        values = {"experiment": self.name, "inputs": self.inputs}
        result = Result(f"The {self.name} experiment", values)
        with show_progress("Experimenting") as progress:
            function(Experiment(self.settings, self.seeds, result, progress), *arguments)
        save_and_print_result(self.as_json, result, self.report_path)


def _request_options(*exclude: str, **defaults: Any) -> Decorator:
    """The shared options, without the settings in `exclude`. The decay is the paper's: linear."""

    @option_group("request")
    @inputs_argument("Files or directories. If omitted, the bundled synthetic speech.")
    @report_option
    @seeds_option(3)
    @json_option
    @front_end_options()
    @annotation_options
    @training_options(exclude=(*exclude, *NON_SPEECH_SETTINGS), decay="linear", **defaults)
    def build_request(out: Path | None, **values: Any) -> _Request:
        name = str(get_current_context().info_name)
        path = resolve_page_path(out, Path(f"{name}.html"), f"The {name} experiment")
        return _Request(name, path, **values)

    return build_request


def _parse_list[T](flag: str, text: str, parse: Callable[[str], T]) -> list[T]:
    try:
        return [parse(item) for item in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} must be numbers with commas between, not {text!r}") from None


@command.command("single-speaker")
@option("--speaker", show_default="the first", help="The speaker to map.")
@_request_options()
def _run_single_speaker(request: _Request, speaker: str | None) -> None:
    """Is one speaker's map ordered, what clusters does it have, and which phones are they?"""
    from ...experiments.single_speaker import run_single_speaker

    bundled = phrase_recording(speaker or "slt") if speaker in (None, *VOICES) else RECORDINGS
    corpus = request.build_corpus(request.read_dataset(bundled))
    if speaker is None:
        speaker = corpus.speakers[0]
        if len(corpus.speakers) > 1:
            print_notice(f"took the first speaker, {speaker!r}; --speaker names another")
    request.run_experiment(run_single_speaker, corpus.select_speaker(speaker))


@command.command("multi-speaker")
@_request_options()
def _run_multi_speaker(request: _Request) -> None:
    """Do the clusters persist across speakers, and does a winner encode speaker or sound?"""
    from ...experiments.multi_speaker import run_multi_speaker

    request.run_experiment(run_multi_speaker, request.build_corpus())


@command.command("block-length")
@option("--lengths", default="4,8,16,32", help="Block lengths, in ms.")
@option("--vowels", default="", show_default="detected", help="Labels of vowels, like 'a e i'.")
@option(
    "--consonants", default="", show_default="detected", help="Labels of nasals and fricatives."
)
@_request_options()
def _run_block_length(request: _Request, lengths: str, vowels: str, consonants: str) -> None:
    """Compare blocks of 4 to 32 ms, on vowels alone and with nasals and fricatives."""
    from ...experiments.block_length import run_block_length

    lengths_ms = _parse_list("--lengths", lengths, float)
    phones = (text.replace(",", " ").split() for text in (vowels, consonants))
    request.run_experiment(run_block_length, request.build_corpus(), lengths_ms, *phones)


@command.command("dimensionality")
# Random initial weights leave some maps twisted, which would be measured as folding.
@_request_options("shape", "lattice", "toroidal", "input_range", shape=(16, 16), init="pca")
@table_options
def _run_dimensionality(request: _Request, selection: ColumnSelection) -> None:
    """Find the fewest lattice axes that give an ordered map, of speech or of any table."""
    from ...experiments.dimensionality import run_dimensionality

    dataset = request.read_dataset(selection=selection)
    data = request.build_corpus(dataset) if dataset.front_end else dataset.vectors
    request.run_experiment(run_dimensionality, data)


@command.command("waveform")
@option("--orders", default="16,64,256,1024,2048", help="Samples per vector, at most 2048.")
@_request_options("input_range")
def _run_waveform(request: _Request, orders: str) -> None:
    """Maps of raw samples: what do the neurons learn, and do they ignore the speaker?"""
    from ...experiments.waveform import run_waveform

    sample_counts = _parse_list("--orders", orders, int)
    request.run_experiment(run_waveform, request.build_corpus(), sample_counts)


@command.command("recognise")
@_request_options(rule="proportional")  # the rule of the float map that it is compared with
def _run_recognition(request: _Request) -> None:
    """Recognise held-out frames and words with a calibrated map."""
    from ...experiments.recognition import run_recognition

    request.run_experiment(run_recognition, request.build_corpus())
