import base64
import json
import re
import shutil
from copy import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from scipy.spatial.distance import cdist

from neuralrack import InputError
from neuralrack.host.controller.reference_run import ReferenceRun
from neuralrack.host.experiments import dimensionality
from neuralrack.host.experiments import experiment as experiment_module
from neuralrack.host.experiments.folds import assign_folds, make_fold
from neuralrack.host.experiments.manifolds import generate_manifold
from neuralrack.host.experiments.recognisers import find_nearest_rows, map_fold_in_float
from neuralrack.host.experiments.waveform import fit_sinusoids
from neuralrack.host.io.annotation import AnnotationOptions, NamePattern
from neuralrack.host.io.corpus import build_corpus
from neuralrack.host.io.datasets import read_inputs
from neuralrack.host.reports.result import Result
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.speech.bundled import RECORDINGS, phrase_recording
from neuralrack.speech.frontend import FrontEnd

SMALL = ("--shape", "6x6", "--passes", "2000", "--seeds", "2", "--json")
NAMES = ("--names", "{word}_{speaker}_*")
WORDS = {"rise": (400, 1400, 2400), "fall": (2400, 1400, 400), "level": (3300, 3300, 3300)}


@pytest.fixture
def run_experiment(cli, monkeypatch):
    """Run an experiment without drawing, which takes most of the time."""
    monkeypatch.setattr(Result, "add_figure", lambda *_: None)
    monkeypatch.setattr(experiment_module, "add_map_sections", lambda *_: {})
    return lambda *arguments: cli("experiment", *arguments)


def write_words(directory, shifts):
    """Three words of three tones each, twice from each speaker, whose tones are shifted."""
    rng, times = np.random.default_rng(0), np.arange(1024) / 8000
    Path(directory).mkdir()
    for speaker, shift in shifts.items():
        for word, frequencies in WORDS.items():
            for take in range(2):
                samples = np.sin(2 * np.pi * np.outer(np.add(frequencies, shift), times)).ravel()
                noisy = samples / 2 + rng.normal(0, 0.01, len(samples))
                soundfile.write(f"{directory}/{word}_{speaker}_{take}.wav", noisy, 8000)
    return directory


def read_corpus(*inputs, **annotation):
    dataset = read_inputs(map(Path, inputs), FrontEnd(), print)
    return build_corpus(dataset, AnnotationOptions(**annotation), print)


def extract_figure_texts(page):
    """Return the set of texts in each figure of a page."""
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    drawings = (ElementTree.fromstring(base64.b64decode(source)) for source in sources)
    return [{text.text for text in drawing.iterfind(".//{*}text")} for drawing in drawings]


def test_single_speaker_runs_the_papers_experiment_on_the_bundled_phrase(cli):
    result = cli("experiment", "single-speaker", "--bands", 4, "--out", "new", "--json").json
    assert json.loads(Path("new/single-speaker.json").read_text()) == result
    assert (result["settings"]["shape"], result["settings"]["decay"]) == ([20, 20], "linear")
    assert result["ordered"]
    assert result["corpus"]["synthetic"]
    assert len(set(result["measures"]["topographic_product"]["values"])) == 3
    assert sum(record["vectors"] for record in result["clusters"]) == result["corpus"]["vectors"]
    assert {"pau": 1.0} in [record["labels"] for record in result["clusters"]]
    page = Path("new/single-speaker.html").read_text("utf-8")
    assert "Synthetic speech" in page
    clusters, label_map, *_, learning_curves = figures = extract_figure_texts(page)
    assert len(figures) == 7
    assert {str(number + 1) for number in range(len(result["clusters"]))} <= clusters
    assert set(result["map"]["neuron_labels"]) <= label_map
    assert {"quantisation error", "topographic error"} <= learning_curves


def test_map_with_radius_zero_is_not_ordered(run_experiment):
    assert not run_experiment("single-speaker", RECORDINGS, "--radius", 0, *SMALL).json["ordered"]


@pytest.mark.parametrize(("shift", "low", "high"), [(0, -0.15, 0.15), (500, 0.9, 1)])
def test_multi_speaker_finds_the_speaker_only_if_the_voices_differ(
    run_experiment, shift, low, high
):
    directory = write_words("words", {"a": 0, "b": shift})
    result = run_experiment("multi-speaker", directory, *NAMES, *SMALL).json
    assert list(result["alone"]) == list(result["survival"]) == ["a", "b"]
    assert result["pairs"][1]["retained"] == result["survival"]["b"]["on_shared_map"]
    assert low <= result["information"]["speaker_share"]["mean"] <= high
    assert result["information"]["sound_share"]["mean"] > 0.4


def test_block_length_keeps_the_instants_and_finds_short_blocks_noisier(run_experiment):
    result = run_experiment("block-length", "--lengths", "4,32", *SMALL).json
    short, long, with_consonants, _ = result["conditions"]
    assert short["vectors"] == long["vectors"] < with_consonants["vectors"]
    assert short["quantisation_error"]["mean"] > long["quantisation_error"]["mean"]
    vowels, all_phones = map(set, result["phones"].values())
    assert {"ay", "iy"} < vowels
    assert {"m", "ng", "s", "sh"} < all_phones - vowels
    assert not {"pau", "t", "w"} & all_phones


def test_dimensionality_is_validated_and_then_finds_that_of_a_table(run_experiment, monkeypatch):
    # The estimator is tested separately.
    monkeypatch.setattr(dimensionality, "estimate_likelihood_dimensions", lambda *_: [9.0] * 3)
    np.save("sheet.npy", generate_manifold(2, True, 5, 1000) + 1000 * np.arange(16))
    result = run_experiment("dimensionality", "sheet.npy", "--seeds", 1, "--json").json
    assert [record["dimensionality"] for record in result["validation"]] == [1, 2, 3, 4] * 2
    assert (result["dimensionality"], result["control"]["rank"]) == (2, 16)
    assert result["unequal_validation"][-1]["dimensionality"] < 4  # the short sides are missed
    is_doubted = any("Gaussian" in doubt for doubt in result["doubts"])
    assert is_doubted == result["control"]["same_answer"] != result["clear"]


def test_dimensionality_reports_caveats(run_experiment, monkeypatch):
    monkeypatch.setattr(
        dimensionality,
        "generate_manifold",
        lambda *arguments, **options: generate_manifold(*arguments, 150, **options),
    )
    monkeypatch.setattr(dimensionality, "SHAPES", {1: (9,), 2: (3, 3)})
    outcome = run_experiment(
        "dimensionality", phrase_recording("slt"), "--passes", 10, "--seeds", 1
    )
    assert outcome.status == 0, outcome.err
    text = " ".join(outcome.out.split())
    assert re.search(r"evidence is unclear.*misjudges.*fewer than", text)


def test_waveform_neurons_converge_to_the_input_tones(run_experiment):
    directory = write_words("words", {"a": 0, "b": 100})
    small, large = run_experiment(
        "waveform", directory, *NAMES, "--orders", "32,2048", *SMALL
    ).json["waveform"]
    assert small["tone_share"]["mean"] > 0.7
    assert large["order"] == 2048
    assert large["relative_error"]["mean"] > small["relative_error"]["mean"]


def test_sinusoid_fit_explains_a_tone_but_not_noise():
    waves = np.stack(
        [np.sin(np.arange(256) * np.pi / 8 + 1), np.random.default_rng(0).normal(size=256)]
    )
    frequencies, shares = fit_sinusoids(waves, 8000)
    assert (frequencies[0], shares[0]) == pytest.approx((500, 1))
    assert shares[1] < 0.1


def test_paths_distinguish_words_whose_frames_are_ambiguous(run_experiment):
    directory = write_words("words", {"a": 0, "b": 10, "c": 20})
    result = run_experiment("recognise", directory, *NAMES, *SMALL).json
    assert (result["held_out"], result["folds"]) == ("speakers", ["a", "b", "c"])
    for method in ("rack", "float", "nearest"):
        assert result["words"][method]["accuracy"]["mean"] == 1
        assert 0.55 < result["frames"][method]["accuracy"]["mean"] < 0.8  # two words share tones
    assert result["words"]["rack"]["confusion"] == (12 * np.eye(3)).tolist()


def test_held_out_speaker_is_excluded_from_training(run_experiment):
    directory = Path(write_words("words", {"a": 0, "b": 0}))
    for path in sorted(directory.glob("*_b_*")):
        path.rename(path.with_name(f"other{path.name}"))
    result = run_experiment("recognise", directory, *NAMES, *SMALL).json
    for task in ("frames", "words", "words_by_weights"):
        assert [result[task][m]["accuracy"]["mean"] for m in ("rack", "float", "nearest")] == [
            0
        ] * 3


@pytest.mark.parametrize(
    ("inputs", "held_out"), [("slt", "recordings"), ("slt/roy.flac", "stretches")]
)
def test_single_speaker_folds_test_every_frame_once(inputs, held_out):
    corpus = read_corpus(RECORDINGS / inputs)
    assignment = assign_folds(corpus)
    folds = [make_fold(corpus, assignment, index) for index in range(5)]
    assert assignment.held_out == held_out
    assert sum(len(fold.test_rows) for fold in folds) == corpus.has_label.sum()
    for fold in folds:
        assert not set(map(bytes, fold.train.vectors)) & set(map(bytes, fold.test.vectors))


@pytest.mark.parametrize("options", [{}, {"search_batch": 4}, {"rule": "sign", "toroidal": True}])
def test_float_map_equals_reference_on_unrounded_vectors(options):
    corpus = read_corpus(RECORDINGS / "slt")
    fold = make_fold(corpus, assign_folds(corpus), 0)
    run = train(fold.train.vectors, Settings(shape=(4, 4), passes=500, **options), FrontEnd())
    low, high = run.scaling.low, run.scaling.high
    levels = (fold.train.vectors - low) * (255 / (high - low))
    settings = replace(run.settings, rule="proportional", search="euclidean")
    reference = ReferenceRun(settings, run.scaling.to_bytes(fold.train.vectors)[0])
    reference._vectors = levels.astype(np.float32)
    reference.present(500)
    trained = map_fold_in_float(run, fold)
    assert np.array_equal(trained.weights, reference.weights)
    assert np.array_equal(trained.train_winners, cdist(levels, reference.weights).argmin(axis=1))


def test_nearest_rows_span_batches_and_skip_other_rows():
    rng = np.random.default_rng(0)
    vectors, queries = rng.normal(size=(9000, 3)), rng.normal(size=(50, 3))
    rows = np.flatnonzero(rng.random(len(vectors)) < 0.7)
    expected = rows[cdist(queries, vectors[rows]).argmin(axis=1)]
    assert np.array_equal(find_nearest_rows(vectors, rows, queries), expected)


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("{word}_{speaker}_{take}.wav", "x/7_theo_12.WAV", {"word": "7", "speaker": "theo"}),
        (
            "{speaker}/wav/{word}?",
            "x/chen-wang/wav/bai3.wav",
            {"speaker": "chen-wang", "word": "bai"},
        ),
        ("(*){Speaker}", "(a.b)ann.flac", {"speaker": "ann"}),
    ],
)
def test_names_give_speakers_and_words(pattern, path, fields):
    assert NamePattern(pattern).parse_path(Path(path)) == fields


def test_directories_name_speakers_and_labels_may_be_in_another_directory(tmp_path, capsys):
    for speaker, labels in {
        "ann": "#\n1 125 a",
        "bob": "#\n1 125 b",
        "cy": "#\n60 1 x\n61 1 y",
    }.items():
        for directory in ("audio", "labels"):
            (tmp_path / directory / speaker / "wav").mkdir(parents=True)
        shutil.copy(phrase_recording("slt"), tmp_path / "audio" / speaker / "wav")
        (tmp_path / "labels" / speaker / "wav" / "roy.lab").write_text(labels)
    corpus = read_corpus(tmp_path / "audio", label_directory=tmp_path / "labels")
    assert corpus.speakers == ["ann/wav", "bob/wav", "cy/wav"]
    assert corpus.select_speaker("bob/wav").build_summary()["labels"] == ["b"]
    assert re.search("skipped .*cy.*starts at 60.0 s", capsys.readouterr().out)
    with pytest.raises(InputError, match="found no label file"):
        read_corpus(tmp_path / "audio", label_directory=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["multi-speaker", "words"], "only one speaker"),
        (["recognise", "words"], "there are no labels"),
        (["recognise", "words", "--names", "{word}-{speaker}"], "does not fit the pattern"),
        (["recognise", "words", "--names", "{word}_{speakr}_*"], "did you mean 'speaker'"),
        (["single-speaker", "words", *NAMES, "--speaker", "z"], "must be one of a"),
        (["single-speaker", "few.npy"], "needs audio"),
        (["single-speaker", "--out", "notes.txt"], "must end in .html"),
        (["dimensionality", "few.npy"], "too few"),
        (["block-length", "words", "--lengths", "1"], "blocks of 1 ms"),
        (["block-length", "--vowels", "iy qq"], "not 'qq'"),
        (["waveform", "words", "--orders", "4096"], "from 4 to 2,048"),
    ],
)
def test_invalid_request_gives_one_error_and_no_report(run_experiment, arguments, cause):
    write_words("words", {"a": 0})
    np.save("few.npy", np.eye(5))
    assert cause in run_experiment(*arguments).error
    assert not list(Path().glob("*.html"))


def test_run_report_finds_its_data_and_escapes_labels(cli):
    shutil.copy(phrase_recording("slt"), "<i>.flac")
    Path("<i>.lab").write_text("#\n0.6 125 <b>&\n1.2 125 ʃŋ\n1.7 125 $^$\n2.5 125 a\x01", "utf-8")
    trained = cli(
        "train", "<i>.flac", "--shape", "5x4", "--bands", 4, "--out", "run.npz", "--json"
    ).json
    result = cli("report", "run.npz", "--json").json
    curves = result["learning_curves"]
    assert curves["presentations"][::40] == [0, 20_000]
    assert curves["quantisation_error"][-1] == pytest.approx(trained["quantisation_error"])
    page = Path("run.html").read_text("utf-8")
    assert re.findall("<h2>(.*)</h2>", page.replace("&#39;", "'")) == [
        "Notices from training",
        "Explore the map",
        "Outliers",
        "Phone map",
        "U-matrix",
        "Each neuron's spectrum",
        "Component planes",
        "An utterance's path",
        "Learning curves",
        "The rack's time",
    ]
    assert {"<b>&", "ʃŋ", "$^$"} < extract_figure_texts(page)[0]
    assert "&lt;i&gt;.flac" in page
    assert not re.search(r'<[bi]>|href=|src="(?!data:)', page)


def test_run_report_omits_learning_curves_for_other_or_missing_data(cli, monkeypatch):
    monkeypatch.setattr(Result, "add_figure", lambda *_: None)
    np.save("a.npy", np.random.default_rng(0).random((50, 2)))
    np.save("b.npy", np.random.default_rng(1).random((50, 2)))
    cli("train", "a.npy", "--shape", "9", "--out", "run.npz")
    assert cli("report", "run.npz", "b.npy", "--json").json["learning_curves"] is None
    Path("a.npy").unlink()
    outcome = cli("report", "run.npz", "--json")
    assert "a.npy" in outcome.err
    assert "learning_curves" not in outcome.json
    assert "clocks" in Path("run.html").read_text("utf-8")
