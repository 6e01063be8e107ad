"""No command replaces a user's data, and a failed or interrupted write leaves nothing behind."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rich_click as click
from matplotlib.figure import Figure
from support.commands import list_commands

from neuralrack import InputError
from neuralrack._util.files import write_text
from neuralrack._util.output_guard import is_generated
from neuralrack.host.cli.commands.study import STUDIES
from neuralrack.host.cli.guard import GuardedCommand, InputPath, OutputPath
from neuralrack.host.reports.plots import SUFFIXES, save_figure

TABLE = "size,mass\n1.5,12\n2.5,34\n3.5,9\n0.5,21\n"
SWEEP = 'data = "{}"\nshape = 2\npasses = 10\n'
EXPERIMENTS = "single-speaker multi-speaker block-length dimensionality waveform recognise".split()  # noqa: SIM905
NETWORK_COMMANDS = ["sample", "anneal", "noise"]
AUDIO_COMMANDS = ["peaks", "speech", "ridges", "phones"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links or a shell")

# The command line before the input, the output option, and the name of the file that it writes.
WRITERS = [
    ("train", "--out", "x.npz"),
    ("train", "--picture", "x.png"),
    ("train", "--checkpoint", "x.npz"),
    ("map run.npz", "--out", "x.csv"),
    ("map run.npz", "--picture", "x.png"),
    ("segment run.npz", "--out", "x.npz"),
    ("segment run.npz", "--profile", "x.csv"),
    ("segment run.npz", "--picture", "x.png"),
    ("export", "--out", "x.csv"),
    ("report run.npz", "--out", "x.html"),
    ("asm", "--out", "x.rom"),
    ("rtl generate", "--out", "card.v"),
    ("sweep", "--out", "x.csv"),
    ("trace", "--vcd", "x.vcd"),
    ("trace", "--picture", "x.png"),
    ("plan 4x4x2 --rack", "--plot", "x.png"),
    ("bus 4x4x2 --rack", "--plot", "x.png"),
    ("explore 4x4x2 --rack", "--out", "x.html"),
    ("explore 4x4x2 --rack", "--plot", "x.png"),
    ("explore 4x4x2 --rack", "--save-rack", "x.toml"),
    ("recogniser train", "--out", "x.npz"),
    ("recogniser apply model.npz", "--out", "x.TextGrid"),
    ("recogniser apply model.npz", "--report", "x.html"),
    ("syren train", "--out", "x.npz"),
    ("syren recognise model.npz", "--picture", "x.png"),
    ("syren evaluate", "--out", "x.html"),
    ("syren tracks", "--out", "x.csv"),
    *((f"experiment {name}", "--out", "x.html") for name in EXPERIMENTS),
    *((f"boltzmann {name}", "--out", "x.html") for name in NETWORK_COMMANDS + AUDIO_COMMANDS),
    *((f"boltzmann {name}", "--picture", "x.png") for name in NETWORK_COMMANDS + AUDIO_COMMANDS),
    *((f"study {name}", "--out", f"{name}.csv") for name in STUDIES),
]
WRITERS_WITHOUT_INPUT = {"demo", "syren corpus", "syren tuning", "boltzmann encoder"}
DEFAULT_NAMES = [
    *(("report run.npz", name) for name in ("run.html", "run.json")),
    ("report run.npz --out page.html", "page.json"),
    ("syren evaluate --out page.html", "page.json"),
    *(("demo", name) for name in ("demo/roy.npz", "demo/roy.png")),
    *(("rtl generate", f"rtl/{name}") for name in ("backplane.v", "vectors.bin")),
    *(("sweep sweep.toml", name) for name in ("sweep.csv", "sweep.csv.journal")),
    *(("study ring", f"studies/ring{end}") for end in (".json", ".csv", "-training.gif")),
    *((f"study {name}", f"studies/{name}-maps.png") for name in STUDIES),
    *((f"experiment {name}", f"{name}.{end}") for name in EXPERIMENTS for end in ("html", "json")),
    *(
        (f"boltzmann {name} --out pages", f"pages/boltzmann-{name}.html")
        for name in [*NETWORK_COMMANDS, *AUDIO_COMMANDS, "encoder"]
    ),
]


def create_file(name, text=TABLE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(cli, arguments, message):
    before = read_tree()
    assert message in cli(*arguments).error
    assert read_tree() == before


@pytest.fixture(autouse=True)
def _trained_run(cli):
    """`run.npz`, trained on a file and a directory."""
    create_file("table.csv")
    create_file("training/a.csv")
    create_file("sweep.toml", SWEEP.format("table.csv"))
    assert cli("train", "table.csv", "training", "--shape", 2, "--out", "run.npz").status == 0


def test_every_command_is_guarded_and_every_output_option_is_tested():
    for name, command in list_commands().items():
        assert isinstance(command, GuardedCommand), name
        options = {param.opts[0] for param in command.params if isinstance(param.type, OutputPath)}
        tested_options = {
            option for line, option, _ in WRITERS if f"{line} ".startswith(f"{name} ")
        }
        assert options == tested_options or name in WRITERS_WITHOUT_INPUT, name


@posix_only
@pytest.mark.parametrize(("line", "option", "name"), WRITERS)
def test_no_command_replaces_an_input(cli, line, option, name):
    target = create_file(f"data/nested/{name}")
    Path("link").symlink_to(target)
    Path("links").mkdir()
    Path("links", name).symlink_to(target.resolve())
    output = target.parent if line.startswith(("study", "rtl")) else target
    inputs = [target, "link", "data", "links"]
    for input_path in inputs[:2] if "--rack" in line else inputs:
        assert_refused(cli, [*line.split(), input_path, option, output], "overwrite an input")


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("map run.npz new.csv --out", "table.csv"),
        ("map run.npz new.csv --out", "training/a.csv"),
        ("map run.npz new.csv --picture", "training/photo.png"),
        ("export run.npz --out", "table.csv"),
        ("export run.npz --out", "training/a.csv"),
        ("report run.npz new.csv --out", "training/notes.html"),
        ("train new.csv --start run.npz --out", "training/other.cod"),
        ("train new.csv --start run.npz --picture", "training/photo.png"),
        ("sweep directory.toml --out", "training/a.csv"),
        ("sweep sweep.toml --out", "table.csv"),
    ],
)
def test_no_command_replaces_training_data(cli, line, target):
    create_file("new.csv")
    create_file("directory.toml", SWEEP.format("training"))
    assert_refused(cli, [*line.split(), create_file(target)], "overwrite an input")


@pytest.mark.parametrize(("line", "target"), DEFAULT_NAMES)
def test_default_name_does_not_replace_an_unrelated_file(cli, line, target):
    assert_refused(cli, line.split(), f"{create_file(target)}: ")


def test_default_name_replaces_only_the_same_commands_output(cli):
    assert [cli("report", "run.npz").status for _ in range(2)] == [0, 0]
    shutil.copy("run.html", "waveform.html")
    assert_refused(cli, ["experiment", "waveform"], "did not write it")
    assert [cli("demo").status for _ in range(2)] == [0, 0]
    shutil.copy("run.npz", "demo/roy.npz")
    assert_refused(cli, ["demo"], "did not write it")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_pictures_are_recognised(suffix):
    own, foreign = Path(f"own{suffix}"), Path(f"foreign{suffix}")
    save_figure(Figure(), own)
    Figure().savefig(foreign)
    assert (is_generated(own), is_generated(foreign)) == (True, False)


def test_new_command_is_guarded_without_calling_the_guard():
    @click.command(cls=GuardedCommand)
    @click.argument("source", type=InputPath())
    def convert(source):
        write_text(source.with_suffix(".csv"), "")

    for source in ("table.csv", "table.txt"):
        with pytest.raises(InputError, match=r"^table\.csv: "):
            convert([source])
    assert Path("table.csv").read_text() == TABLE


def test_exports_in_a_training_directory_are_replaced_and_not_read(cli):
    for _ in range(2):
        for line in (
            "export run.npz --out training/weights.csv",
            "export run.npz --out training/map.cod",
            "map run.npz training --out training/0-winners.csv",
            "sweep sweep.toml --out training/sweep.csv",
            "train training --out training/run.npz",
        ):
            assert cli(*line.split()).status == 0, line
    outcome = cli("map", "run.npz", "training", "--json")
    assert (outcome.json["vectors"], outcome.err.count("neuralrack export")) == (4, 3)
    assert cli("map", "run.npz", "training/weights.csv", "--json").json["vectors"] == 2


def test_file_given_twice_is_read_once(cli):
    inputs = ["training", "training/../training/a.csv", Path("training/a.csv").resolve()]
    assert cli("map", "run.npz", *inputs, "--json").json["vectors"] == 4


def build_command(setup, line):
    script = f"{setup}\nfrom neuralrack.host.cli import main\nmain()"
    return [sys.executable, "-B", "-c", script, *line.split()]


@posix_only
def test_sigterm_during_a_write_leaves_no_temporary_file():
    setup = "import os, signal\nos.fsync = lambda _: signal.raise_signal(signal.SIGTERM)"
    before = read_tree()
    process = subprocess.run(build_command(setup, "asm --out x.rom"), capture_output=True)
    assert (process.returncode, process.stderr) == (128 + signal.SIGTERM, b"")
    assert read_tree() == before


@posix_only
@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("import sys; sys.stdout = None", "it is closed"),
        ("import os; r, w = os.pipe(); os.close(r); os.dup2(w, 1)", "broken pipe"),
    ],
)
def test_closed_standard_output_gives_one_message(setup, cause):
    process = subprocess.run(build_command(setup, "asm"), capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (2, f"error: standard output: {cause}\n")


@posix_only
@pytest.mark.parametrize("size_limit", [40, 1000])
def test_failed_journal_write_gives_one_message_and_resumes(cli, size_limit):
    np.save("x.npy", np.eye(3))
    create_file("sweep.toml", SWEEP.format("x.npy") + "seeds = 20")
    assert cli("sweep", "sweep.toml", "--out", "expected.csv").status == 0
    setup = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit},) * 2)"
    command = build_command(setup, "sweep sweep.toml --jobs 1")
    process = subprocess.run(command, capture_output=True, text=True)
    # On a loaded machine the first point ends after the interval between progress notices.
    messages = [line for line in process.stderr.splitlines() if not line.endswith("points done")]
    assert (process.returncode, messages) == (2, ["error: sweep.csv.journal: file too large"])
    assert cli("sweep", "sweep.toml").status == 0
    assert Path("sweep.csv").read_bytes() == Path("expected.csv").read_bytes()


@pytest.mark.parametrize("suffix", [".npz", ".cod"])
def test_training_data_stay_protected_through_a_chain_of_starts(cli, suffix):
    create_file("more.csv")
    for start, out in (("run.npz", f"second{suffix}"), (f"second{suffix}", f"third{suffix}")):
        assert cli("train", "more.csv", "--start", start, "--passes", 9, "--out", out).status == 0
        for name in ("table.csv", "training/a.csv"):
            assert_refused(cli, ["export", out, "--out", name], "would overwrite an input")
