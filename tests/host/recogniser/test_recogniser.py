"""The recogniser, on the bundled synthetic speech and on public corpora where they are present."""

import csv
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import ROOT

from neuralrack import InputError
from neuralrack.host.recogniser import Answer, Recogniser, ScoredSegment
from neuralrack.host.recogniser.label_files import write_label_file
from neuralrack.host.recogniser.scoring import compute_search_seconds, score_phones
from neuralrack.host.settings import Settings
from neuralrack.speech.audio import stream_audio
from neuralrack.speech.bundled import RECORDINGS, phrase_recording
from neuralrack.speech.frontend import FrontEnd
from neuralrack.speech.hmm import Graph, find_best_path
from neuralrack.speech.labels import Labels, Segment, label_file_of, read_labels

SETTINGS = Settings(shape=(16, 16), passes=8000, n_jobs=1)
SMALL_MAP = ("--shape", "12x12", "--passes", 4000)
DIGITS = sorted(RECORDINGS.glob("*/digits/*.flac"))
HELD_OUT, TRAINING = DIGITS[:10], DIGITS[10:]
WORDS = [path.stem for path in HELD_OUT]
NOISE = np.random.default_rng(0).normal(0, 0.1, 8000)


@pytest.fixture(scope="module")
def recogniser():
    speakers = [path.parts[-3] for path in TRAINING]
    return Recogniser(settings=SETTINGS).fit(TRAINING, [p.stem for p in TRAINING], speakers)


@pytest.fixture
def model(recogniser, cli):
    recogniser.save("model.npz")
    return "model.npz"


def test_viterbi_equals_enumeration():
    rng = np.random.default_rng(0)
    weights, initial, scores = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=(5, 3))
    weights[0, 2] = -np.inf
    edges = np.isfinite(weights).nonzero()
    path, end_scores = find_best_path(Graph.from_edges(*edges, weights[edges], initial), scores)
    totals = {
        p: initial[p[0]] + weights[p[:-1], p[1:]].sum() + scores[range(5), p].sum()
        for p in product(range(3), repeat=5)
    }
    assert tuple(path) == max(totals, key=totals.get)
    assert end_scores.max() == pytest.approx(max(totals.values()))


def test_held_out_voice_is_recognised(recogniser):
    for speakers in (None, ["awb"] * 20):
        answers = recogniser.recognise(HELD_OUT * 2, speakers)[:10]
        assert sum(a.best_label == word for a, word in zip(answers, WORDS, strict=True)) >= 8
        assert {answer.is_adapted for answer in answers} == {bool(speakers)}


def test_repetitions_of_one_word_are_not_adapted_to(recogniser):
    assert (
        recogniser.recognise(HELD_OUT[:1] * 24, [0] * 24)[-1] == recogniser.recognise(HELD_OUT)[0]
    )


def test_word_is_located_between_pauses(recogniser):
    samples = np.concatenate(list(stream_audio(TRAINING[0], 8000)))
    (answer,) = recogniser.recognise([np.hstack([NOISE / 300, samples, NOISE / 300])])
    assert answer.label == TRAINING[0].stem
    assert 0.95 < answer.segments[0].start_seconds < 1.3


def test_other_sounds_are_rejected(recogniser):
    sounds = [NOISE, np.zeros(8000), NOISE[:10], phrase_recording("slt").with_stem("fishermen")]
    rejections = [answer.rejection for answer in recogniser.recognise(sounds)]
    assert rejections == ["no speech"] * 3 + ["too long for a word"]
    times = np.arange(4000) / 8000
    chirp = np.sin(2 * np.pi * 3000 * times**2) * np.hanning(4000)
    assert recogniser.recognise([chirp])[0].rejection == "no match"


def test_saved_model_gives_identical_answers(recogniser, model):
    assert Recogniser.load(model).recognise(DIGITS, [0] * 40) == recogniser.recognise(
        DIGITS, [0] * 40
    )


@pytest.mark.parametrize("name", ["alone_means", "weights", "deviation"])
def test_damaged_model_is_rejected(cli, model, name):
    with np.load(model) as archive:
        np.savez("bad.npz", **{**archive, name: archive[name][:-1]})
    assert f"damaged: {name}" in cli("recogniser", "apply", "bad.npz", DIGITS[0]).error


@pytest.mark.parametrize(
    ("recordings", "labels", "message"),
    [
        (DIGITS[:2], ["a"], "labels has 1 items"),
        (DIGITS[:2], ["a", "a"], "2 to 2,000 different words"),
        (DIGITS[:2], ["a", "b"], "no word has two recordings"),
        ([np.ones((9, 2))], ["a"], "recording 0: expected a path or a 1-D array"),
        (DIGITS[0], ["a"], "must be a list"),
    ],
)
def test_invalid_training_data_is_rejected(recordings, labels, message):
    with pytest.raises(InputError, match=message):
        Recogniser(settings=SETTINGS).fit(recordings, labels)


def test_search_is_cheaper_than_training_presentation(recogniser):
    stats = recogniser.run_.stats
    search_share = stats["search_cycles"] / stats["cycles"]
    ratio = compute_search_seconds(recogniser.run_) / (stats["rack_seconds"] / SETTINGS.passes)
    assert search_share < ratio < 1 - stats["update_cycles"] / stats["cycles"]


def test_apply_scores_lists_errors_and_skips_damaged_files(cli, model):
    Path("in").mkdir()
    for path in TRAINING[:20]:
        shutil.copy(path, f"in/{path.stem}_{path.parts[-3]}_0.flac")
    shutil.copy(TRAINING[0], "in/two_kal_1.flac")
    soundfile.write("in/six_kal_1.wav", NOISE, 8000)
    Path("in/one_kal_2.wav").write_text("not audio")
    options = "--names", "{word}_{speaker}_*", "--out", "a.csv", "--report", "a.html", "--json"
    result = cli("recogniser", "apply", model, "in", *options).json
    assert [Path(name).stem for name in result["misrecognised"]] == ["six_kal_1", "two_kal_1"]
    assert result["accuracy"] == pytest.approx(20 / 22)
    assert result["by_speaker"] == pytest.approx({"kal": 10 / 12, "rms": 1})
    assert (result["rejected"], len(result["skipped"])) == (1, 1)
    with Path("a.csv").open() as file:
        rows = {row["recording"]: row["label"] or None for row in csv.DictReader(file)}
    assert rows == {record["path"]: record["answer"] for record in result["files"]}
    assert "two_kal_1" in Path("a.html").read_text("utf-8")
    assert "one_kal_2" in cli("recogniser", "apply", model, "in/one_kal_2.wav").error


def test_label_files_never_replace_or_shadow_existing_labels(cli, model):
    shutil.copy(DIGITS[0], "a.flac")
    assert cli("recogniser", "apply", model, "a.flac", "--out", ".").status == 0
    again = cli("recogniser", "apply", model, "a.flac", "--out", ".", "--json")
    assert "accuracy" not in again.json
    assert "recogniser's answers" in again.err
    Path("a.TextGrid").unlink()
    Path("a.lab").write_text("#\n0.5 125 eight\n")
    assert "hide the labels" in cli("recogniser", "apply", model, "a.flac", "--out", ".").error
    options = "--out", ".", "--format", "lab"
    assert "did not write it" in cli("recogniser", "apply", model, "a.flac", *options).error


def test_feature_files_train_and_apply(cli):
    for path in DIGITS:
        Path("in", path.parts[-3]).mkdir(parents=True, exist_ok=True)
        np.save(Path("in", path.parts[-3], path.stem), FrontEnd(hop_samples=128).read(path))
    names = "--names", "{speaker}/{word}"
    options = "--features", "file", "--out", "m.npz", *SMALL_MAP
    assert cli("recogniser", "train", "in", *names, *options).status == 0
    assert cli("recogniser", "apply", "m.npz", "in", *names, "--json").json["accuracy"] > 0.9
    np.save("wide.npy", np.ones((20, 17)))
    assert "order 16, got 17" in cli("recogniser", "apply", "m.npz", "wide.npy").error


def test_feature_tables_report_and_select_their_columns(cli):
    Path("in").mkdir()
    for path in DIGITS[0::10] + DIGITS[1::10]:
        vectors = FrontEnd(bands=2).read(path)
        table = np.column_stack([np.arange(len(vectors)) * 0.032, vectors])
        name = f"in/{path.stem}_{path.parts[-3]}.csv"
        np.savetxt(name, table, "%.3f", ",", header="time,low,high", comments="")
    options = "--features", "file", "--names", "{word}_{speaker}", "--out", "m.npz", *SMALL_MAP
    assert cli("recogniser", "train", "in", *options).err.count("using time, low, high") == 1
    assert cli("recogniser", "train", "in", *options, "--ignore", "time").status == 0
    assert Recogniser.load("m.npz").run_.columns == ("low", "high")
    assert cli("recogniser", "apply", "m.npz", name, "--json").json["files"][0]["answer"] == "five"
    Path("gap.csv").write_text("low,high\n1,2\n3,\n")
    error = cli("recogniser", "apply", "m.npz", "gap.csv").error
    assert "row 2 of the features has no value for high" in error
    assert (
        "not for audio"
        in cli("recogniser", "train", RECORDINGS, "--out", "a.npz", "--ignore", 1).error
    )


def test_stored_format_1_models_give_their_answers():
    def predict(name, path):
        return Recogniser.load(ROOT / f"tests/stored/recogniser-1-{name}.npz").predict([path])[0]

    for word in ("one", "six"):
        assert predict("word", RECORDINGS / "rms" / "digits" / f"{word}.flac") == word
    for decoder in ("viterbi", "network"):
        assert "w ay w er y uw ax w ey" in predict(decoder, phrase_recording("slt"))


def test_network_answers_do_not_depend_on_the_batch():
    recogniser = Recogniser.load(ROOT / "tests/stored/recogniser-1-network.npz")
    recordings = [phrase_recording("slt"), NOISE * 0, phrase_recording("awb")]
    assert recogniser.recognise(recordings) == [recogniser.recognise([r])[0] for r in recordings]


def test_phones_train_and_apply(cli):
    options = "--unit", "phone", "--out", "m.npz", *SMALL_MAP
    assert cli("recogniser", "train", RECORDINGS, *options).status == 0
    recording = phrase_recording("slt")
    result = cli("recogniser", "apply", "m.npz", recording, "--out", "a.TextGrid", "--json").json
    assert result["accuracy"] > 0.6
    labels = [segment.label for segment in read_labels("a.TextGrid").segments]
    assert labels == result["files"][0]["answer"].split()
    assert Recogniser.load("m.npz").predict([NOISE]) == [None]


def test_network_decoder_round_trips(tmp_path, monkeypatch):
    from neuralrack.host.boltzmann.labeller import PhoneNetwork

    monkeypatch.setattr(PhoneNetwork.learn, "__defaults__", (3, 0, None))  # 3 steps
    paths = [phrase_recording("slt")]
    recogniser = Recogniser("phone", settings=SETTINGS, decoder="network")
    recogniser.fit(paths, [read_labels(label_file_of(paths[0]))]).save(tmp_path / "m.npz")
    answers = Recogniser.load(tmp_path / "m.npz").recognise(paths)
    assert answers == recogniser.recognise(paths)
    assert "oy" in answers[0].label.split()


def test_phone_scores_count_labelled_frames():
    answer = Answer((ScoredSegment(0, 0.5, "a", 1), ScoredSegment(0.5, 1, "c", 1)), None, 1.0)
    truth = Labels((Segment(0.1, 0.4, "a"), Segment(0.4, 0.6, "b"), Segment(0.6, 1, "c")))
    counts = score_phones(answer, truth, FrontEnd(1000, 100, bands=4))
    assert counts == {"tested": 9, "correct": 7, "phones": 3, "phone_errors": 1}


SEGMENTS = ScoredSegment(0.1, 0.2, '"a', 0.5), ScoredSegment(0.3, 0.4, "ʃ", 1)


@pytest.mark.parametrize("name", ["a.TextGrid", "a.lab"])
def test_label_file_round_trip(tmp_path, name):
    write_label_file(tmp_path / name, Answer(SEGMENTS, None, 0.5), "phone")
    assert read_labels(tmp_path / name).segments == tuple(segment[:3] for segment in SEGMENTS)


def test_praat_opens_textgrid_and_its_saved_copy_is_truth(tmp_path):
    from neuralrack._util.output_guard import is_generated

    parselmouth = pytest.importorskip("parselmouth")
    path = tmp_path / "a.TextGrid"
    write_label_file(path, Answer(SEGMENTS, None, 0.5), "phone")
    grid = parselmouth.read(str(path))
    labels = [parselmouth.praat.call(grid, "Get label of interval", 1, i + 1) for i in range(5)]
    assert labels == ["", '"a', "", "ʃ", ""]
    write_label_file(path, Answer((), "no speech", 0.0), "phone")
    assert is_generated(path)
    parselmouth.read(str(path)).save(str(path))
    assert not is_generated(path)


def test_held_out_fsdd_speaker_is_recognised(data):
    test, train = (
        sorted(data.glob("fsdd/**/*_theo_?.wav")),
        sorted(data.glob("fsdd/**/*_[gjn]*_?.wav")),
    )
    words, speakers = zip(*(path.stem.split("_")[:2] for path in train), strict=True)
    labels = Recogniser().fit(train, words, speakers).predict(test, [0] * len(test))
    assert np.mean([label == path.name[0] for label, path in zip(labels, test, strict=True)]) > 0.85
