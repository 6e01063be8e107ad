from dataclasses import replace
from pathlib import Path

import numpy as np
from rich_click import option

from neuralrack._util.files import check_output
from neuralrack.errors import validate_choice
from neuralrack.speech.bundled import PHRASE, VOICES, phrase_recording
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.labels import read_phones_at

from ...io.run_file import save_run
from ...reports.plots import save_figure
from ...run import train
from ...settings import Settings
from ..console import print_notice, print_result
from ..guard import guarded_command
from ..options import json_option, output_option, seed_option
from ..summary import describe_run, summarise_run

_RUN_MARKER = b"speech/recordings/"  # the demo's run file lists a bundled recording as its input


@guarded_command
@output_option("DIR", "Directory for the run file and its picture.", default="demo")
@option("--voice", default="slt", help=f"One of {', '.join(VOICES)}.")
@seed_option
@json_option
def command(out: Path, voice: str, seed: int, as_json: bool) -> None:
    validate_choice("voice", voice, VOICES)
    run_file, picture = out / "roy.npz", out / "roy.png"
    check_output(run_file, marker=_RUN_MARKER)
    check_output(picture)
    print_notice(f'Mapping "{PHRASE}" in the synthetic voice {voice}')

    from ...reports.plots.figures import plot_path

    front_end, recording = FrontEnd(), phrase_recording(voice)
    vectors = front_end.read(recording)
    speech_vectors = vectors[~front_end.is_silent(vectors)]
    settings = Settings(shape=(20, 20), passes=20_000, decay="linear", random_state=seed)
    run = replace(train(speech_vectors, settings, front_end), inputs=(recording,))
    quality = run.map(speech_vectors).quality
    phones = read_phones_at(
        recording.with_suffix(".lab"), front_end.seconds(np.arange(len(vectors)))
    )
    title = f'"{PHRASE}" (synthetic voice {voice})'
    save_run(run, run_file)
    save_figure(plot_path(run, run.winners(vectors), title, phones), picture)
    result = summarise_run(run, len(speech_vectors), quality) | {
        "out": run_file,
        "picture": picture,
    }
    text = describe_run(run, len(speech_vectors), quality)
    print_result(as_json, result, f"{text}\nSaved {run_file} and {picture}")
