from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import get_current_context
from rich_click import IntRange, option

from neuralrack import InputError
from neuralrack.speech.bundled import RECORDINGS, phrase_recording
from neuralrack.speech.frontend import FrontEnd

from ...io.annotation import AnnotationOptions
from ...io.corpus import build_corpus
from ...io.datasets import Dataset
from ...reports.result import Result, resolve_page_path
from ...settings import Settings, parse_numbers, parse_range
from ..console import print_notice, save_and_print_result, show_progress
from ..guard import GuardedGroup
from ..options import (
    Decorator,
    file_argument,
    inputs_argument,
    jobs_option,
    json_option,
    option_group,
    output_option,
    picture_option,
    seed_option,
    seeds_option,
)
from ..options.speech import annotation_options, front_end_options
from ..options.training import NON_SPEECH_SETTINGS, training_options
from ..reading import read_or_bundled

if TYPE_CHECKING:
    from neuralrack.boltzmann import Network

    from ...boltzmann.sampling import Sampling

command = GuardedGroup()

_CLAMP_VALUES = {"1": 1, "on": 1, "true": 1, "0": 0, "off": 0, "false": 0, "free": None}
_audio_argument = inputs_argument("Audio files or directories. If omitted, synthetic speech.")
_weights_option = option(
    "--weights",
    metavar="A:B:C",
    show_default="suited to the task",
    help="Input weight, bias and lateral weight.",
)


@dataclass(frozen=True)
class _Output:
    out: Path | None
    picture: Path | None
    as_json: bool

    def run_task(self, task: Callable[..., None], **arguments: Any) -> None:
        """Call `task(result, progress, **arguments)`, then save and print the result."""

        name = get_current_context().info_name
        result = Result(f"Boltzmann networks: {name}")
        page = self.out and resolve_page_path(
            self.out, Path(f"boltzmann-{name}.html"), result.title
        )
        with show_progress("Relaxing") as progress:
            task(result, progress, **arguments)
        result.values |= {"report": page, "picture": self.picture}
        save_and_print_result(self.as_json, result, page, self.picture)


@option_group("output")
@output_option("FILE.html|DIR", "Write a report, with its JSON.")
@picture_option("Plot the result, as .png, .svg or .pdf.")
@json_option
def _output_options(out: Path | None, picture: Path | None, as_json: bool) -> _Output:
    return _Output(out, picture, as_json)


def _sampling_options(sweeps: int, replicas: int) -> Decorator:
    @option_group("sampling")
    @option("--sweeps", type=IntRange(1), default=sweeps, help="Updates of every unit.")
    @option(
        "--replicas", type=IntRange(1), default=replicas, help="Independent copies of the network."
    )
    @option("--noise", default="logistic", help="logistic, or gaussian as in the paper.")
    @seed_option
    @jobs_option
    def build_sampling(
        sweeps: int, replicas: int, noise: str, seed: int, jobs: int | None
    ) -> Sampling:
        from ...boltzmann.sampling import Sampling

        return Sampling(sweeps, replicas, noise.lower(), seed, jobs)

    return build_sampling


@option_group("network")
@file_argument("file", "[NETWORK.toml]", "If omitted, the paper's network.", required=False)
@option("--clamp", multiple=True, metavar="UNIT[=0|1|free]", help="Fix a unit's state. Repeatable.")
def _network_options(file: Path | None, clamp: tuple[str, ...]) -> Network:
    from neuralrack.boltzmann import load_network, phonetic_network

    network, values = load_network(file) if file else phonetic_network(), {}
    for text in clamp:
        is_name = "=" not in text or text in (network.names or ())
        name, value = (text, "1") if is_name else map(str.strip, text.rsplit("=", 1))
        if value.lower() not in _CLAMP_VALUES:
            raise InputError(f"--clamp {name} takes 0, 1 or free, not {value!r}")
        values[name] = _CLAMP_VALUES[value.lower()]
    return network.clamp(values)


def _read_audio(inputs: Sequence[Path]) -> Dataset:
    from neuralrack.boltzmann.signals import FRONT_END

    return read_or_bundled(inputs, phrase_recording("slt"), FRONT_END)


def _parse_weights(text: str | None, default: tuple[float, ...]) -> tuple[float, ...]:
    requirement = "--weights must be three numbers, like 1:-2:1"
    return default if text is None else parse_numbers(text, requirement, [3])


@command.command("sample")
@_network_options
@option("--temperature", default=0.4, help="The scale of the noise.")
@_sampling_options(sweeps=200, replicas=1024)
@_output_options
def _sample_states(output: _Output, **arguments: Any) -> None:
    """Relax a network at one temperature: its most frequent states and its units' confidence."""
    from ...boltzmann.networks import run_sampling

    output.run_task(run_sampling, **arguments)


@command.command("anneal")
@_network_options
@option("--temperatures", metavar="FIRST:LAST", help="If omitted, suited to the weights.")
@_sampling_options(sweeps=1000, replicas=64)
@_output_options
def _anneal_network(output: _Output, temperatures: str | None, **arguments: Any) -> None:
    """Anneal a network, to find its states of lowest energy."""
    from ...boltzmann.networks import run_annealing

    ends = parse_range("--temperatures", temperatures) if temperatures else None
    output.run_task(run_annealing, ends=ends, **arguments)


@command.command("noise")
@_network_options
@option("--temperatures", default="0.75:1:2:4", help="Temperatures, separated by colons.")
@option("--sweeps", type=IntRange(1), default=200, help="Sweeps before a sample is taken.")
@option("--replicas", type=IntRange(1), default=200_000, help="Replicas, each giving one sample.")
@seed_option
@_output_options
def _compare_noise(
    output: _Output, network: Network, temperatures: str, sweeps: int, replicas: int, seed: int
) -> None:
    """Measure how far logistic and Gaussian noise are from the Boltzmann distribution."""
    from ...boltzmann.networks import run_noise_comparison
    from ...boltzmann.sampling import Sampling

    values = list(parse_numbers(temperatures, "--temperatures must be numbers, like 1:2:4"))
    sampling = Sampling(sweeps, replicas, seed=seed)
    output.run_task(run_noise_comparison, network=network, temperatures=values, sampling=sampling)


@command.command("peaks")
@_audio_argument
@option(
    "--at",
    "seconds",
    type=float,
    show_default="the loudest",
    help="Time of the spectrum, in seconds.",
)
@_weights_option
@_sampling_options(sweeps=500, replicas=16)
@_output_options
def _pick_peaks(
    output: _Output, inputs: Sequence[Path], weights: str | None, **arguments: Any
) -> None:
    """Pick the peaks of one spectrum with the paper's chain."""
    from neuralrack.boltzmann.signals import PEAK_WEIGHTS

    from ...boltzmann.recordings import run_peak_picking

    values = _parse_weights(weights, PEAK_WEIGHTS)
    output.run_task(run_peak_picking, dataset=_read_audio(inputs), weights=values, **arguments)


@command.command("speech")
@_audio_argument
@_weights_option
@option("--score", is_flag=True, help="Compare with the label files.")
@option("--tier", metavar="NAME", help="TextGrid tier for --score.")
@_sampling_options(sweeps=2000, replicas=16)
@_output_options
def _detect_speech(
    output: _Output, inputs: Sequence[Path], weights: str | None, **arguments: Any
) -> None:
    """Detect speech in a power contour with the paper's chain."""
    from neuralrack.boltzmann.signals import SPEECH_WEIGHTS

    from ...boltzmann.recordings import run_speech_detection

    values = _parse_weights(weights, SPEECH_WEIGHTS)
    output.run_task(run_speech_detection, dataset=_read_audio(inputs), weights=values, **arguments)


@command.command("ridges")
@_audio_argument
@option("--score", is_flag=True, help="Compare with Praat's formants (the `formants` extra).")
@_sampling_options(sweeps=500, replicas=1)
@_output_options
def _detect_ridges(output: _Output, inputs: Sequence[Path], **arguments: Any) -> None:
    """Mark the formant ridges of a spectrogram with a time-by-frequency network."""
    from ...boltzmann.recordings import run_ridge_detection

    output.run_task(run_ridge_detection, dataset=_read_audio(inputs), **arguments)


@command.command("encoder")
@option("--steps", type=IntRange(1), default=500, help="Learning steps.")
@seeds_option(3)
@seed_option
@_output_options
def _train_encoder(output: _Output, steps: int, seeds: int, seed: int) -> None:
    """Learn the 4-2-4 encoder by the clamped and free phases."""
    from ...boltzmann.encoder import run_encoder

    output.run_task(run_encoder, steps=steps, seeds=range(seed, seed + seeds))


@command.command("phones")
@_audio_argument
@option("--held-out", default=0.2, help="The fraction of the recordings, from the end, to test on.")
@option("--steps", type=IntRange(1), default=200, help="Learning steps.")
@seeds_option(3)
@option("--ablations", is_flag=True, help="Also test two reduced networks.")
@_output_options
@front_end_options(16_000)
@annotation_options
@training_options(exclude=NON_SPEECH_SETTINGS)
def _label_phones(
    output: _Output,
    inputs: Sequence[Path],
    front_end: FrontEnd,
    annotation: AnnotationOptions,
    settings: Settings,
    held_out: float,
    steps: int,
    seeds: int,
    ablations: bool,
) -> None:
    """Learn to turn a map's winners into phone labels, and test on held-out recordings."""
    from ...boltzmann.phones import run_phone_labelling
    from ...experiments.experiment import Experiment

    corpus = build_corpus(read_or_bundled(inputs, RECORDINGS, front_end), annotation, print_notice)
    output.run_task(
        lambda result, progress: run_phone_labelling(
            Experiment(settings, seeds, result, progress), corpus, held_out, steps, ablations
        )
    )
