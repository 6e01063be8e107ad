import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from support.voice import RATE_HZ, synthesise_voice

from neuralrack.host import RackSOM
from neuralrack.host.settings.dialect import Dialect
from neuralrack.host.syren.baselines import classify_by_map, classify_by_warping
from neuralrack.host.syren.evaluation import build_paper_protocol, make_folds, synthesise_utterances
from neuralrack.host.syren.tables import read_tracks
from neuralrack.syren.tracks import build_input_matrix

GLIDES = {"up": (1000, 1600), "down": (1600, 1000)}


def parse_tracks(text):
    Path("tracks.csv").write_text(text)
    return [utterance.track for utterance in read_tracks(Path("tracks.csv"), Dialect(), False, [])]


@pytest.fixture
def glides(cli):
    rows = [
        f"{label}{speaker},{label},s{speaker},{frame / 100},500,{hz + 30 * speaker:.0f}"
        for label, ends in GLIDES.items()
        for speaker in range(3)
        for frame, hz in enumerate(np.linspace(*ends, 16))
    ]
    Path("glides.csv").write_text("\n".join(["utterance,label,speaker,time,f1,f2", *rows]))
    return "glides.csv"


def test_train_then_recognise_with_a_picture(cli, glides):
    trained = cli("syren", "train", glides, "--out", "m.npz", "--json").json
    assert (trained["labels"], trained["training_accuracy"]) == (["down", "up"], 1)
    Path("short.csv").write_text("f1,f2\n500,1500\n")
    recognised = cli(
        "syren", "recognise", "m.npz", glides, "short.csv", "--picture", "p.svg", "--json"
    )
    assert [u["label"] for u in recognised.json["utterances"]] == [*["up"] * 3, *["down"] * 3, None]
    assert "heard as up" in Path("p.svg").read_text()


def test_labels_come_from_file_names_and_invalid_recordings_are_skipped(cli):
    pytest.importorskip("parselmouth")
    Path("takes").mkdir()
    for label, ends in GLIDES.items():
        for path, pitch_hz in ((f"takes/{label}_1.wav", 100), (f"{label}.wav", 130)):
            soundfile.write(path, synthesise_voice([500, ends, 2500, 3500], pitch_hz), RATE_HZ)
    soundfile.write("takes/up_2.wav", np.zeros(2000), RATE_HZ)
    assert "up_2.wav: it holds no voiced" in cli("syren", "train", "takes", "--out", "m.npz").err
    recognised = cli("syren", "recognise", "m.npz", "up.wav", "down.wav").out
    assert [line.split()[:2] for line in recognised.splitlines()] == [
        ["up.wav", "up"],
        ["down.wav", "down"],
    ]


def test_cut_takes_each_vowel_that_follows_a_stop(cli):
    pytest.importorskip("parselmouth")
    soundfile.write(
        "a.wav", synthesise_voice([500, (1000, 2000), 2500, 3500], seconds=0.5), RATE_HZ
    )
    assert "--cut needs" in cli("syren", "tracks", "a.wav", "--cut", "--out", "t.csv").error
    Path("a.lab").write_text("#\n0.1 1 B\n0.2 1 AA1\n0.25 1 s\n0.3 1 iy\n0.4 1 d\n0.5 1 r\n")
    assert cli("syren", "tracks", "a.wav", "--cut", "--out", "t.csv").status == 0
    (token,) = read_tracks(Path("t.csv"), Dialect(), False, [])
    assert (token.get_field("label"), len(token.track)) == ("b aa", 20)
    assert token.track[[0, -1], 1] == pytest.approx([1200, 1390], abs=40)


def test_cut_reads_phn_at_the_recording_rate_and_keeps_its_times(cli):
    pytest.importorskip("parselmouth")
    signal = synthesise_voice([500, (1000, 2000), 2500, 3500], seconds=0.5)
    soundfile.write("a.wav", soxr.resample(signal, RATE_HZ, 20_000), 20_000)
    Path("a.phn").write_text("0 4000 b\n4000 6000 aa\n")
    assert cli("syren", "tracks", "a.wav", "--cut", "--out", "t.csv").status == 0
    (token,) = read_tracks(Path("t.csv"), Dialect(), False, [])
    assert (token.start_seconds, len(token.track)) == (0.2, 20)


def test_tracks_keeps_the_times_of_recordings_and_tables(cli):
    pytest.importorskip("parselmouth")
    signal = np.concatenate([np.zeros(RATE_HZ // 2), synthesise_voice([500, 1500, 2500, 3500])])
    soundfile.write("a.wav", signal, RATE_HZ)
    Path("b.csv").write_text("time,f1\n1.2512,500\n1.2612,520\n")
    assert cli("syren", "tracks", "a.wav", "b.csv", "--out", "t.csv").status == 0
    recording, table = read_tracks(Path("t.csv"), Dialect(), False, [])
    assert recording.start_seconds == pytest.approx(0.5, abs=0.02)
    assert (table.start_seconds, table.track[:, 0].tolist()) == (1.2512, [500, 510, 520])


def test_corpus_round_trips_through_csv(cli):
    assert cli("syren", "corpus", "--out", "c.csv", "--seed", 3, "--json").json["utterances"] == 144
    utterances = read_tracks(Path("c.csv"), Dialect(), False, [])
    for actual, expected in zip(utterances, synthesise_utterances(3), strict=True):
        assert actual.get_field("label") == expected.get_field("label")
        assert np.array_equal(build_input_matrix(actual.track), build_input_matrix(expected.track))


@pytest.mark.parametrize(
    "text",
    [
        "f1,f2\n500,1000\n510,1100\n520,1200\n",
        "time(s);F2(Hz);F1(Hz)\r\n1,25;1000;500\r\n1,26;1200;520\r\n",
        "Time (sec),F1 [Hz],F2 [Hz]\n0,500,1000\n0.01,520,1200\n",
        "Time [msec],f1,f2\n0,500,1000\n10,520,1200\n",
        "time_ms,f1,f2\n0,500,1000\n10,520,1200\n",
        "dur,f1,f1_1,f2_1,f1_2,f2_2\n100,999,500,1000,520,1200\n",
    ],
)
def test_each_layout_gives_the_same_track(cli, text):
    assert parse_tracks(text)[0].tolist() == [[500, 1000], [510, 1100], [520, 1200]]


def test_praat_undefined_is_an_absent_formant(cli):
    (track,) = parse_tracks(
        "Time_s   F1_Hz   F2_Hz\n0.1   500   --undefined--\n0.105   510   900\n"
    )
    np.testing.assert_array_equal(track, [[500, np.nan], [510, 900]])


def test_empty_cells_and_missing_rows_are_not_interpolated(cli):
    (track,) = parse_tracks("time,f1,f2\n0,500,\n.01,500,900\n.02,500,900\n.05,700,900\n")
    assert np.isnan(track[:, 0]).tolist() == [False] * 5 + [True] * 5 + [False]
    assert np.isnan(track[:3, 1]).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no columns of formants"),
        ("time,f1\n0,500\n.01,4100\n", "line 3, column 'f1': 4100 Hz is out of the range"),
        ("time,f1\n0,500\n.01,0\n", "leave an absent one empty"),
        ("Time (min),f1\n0,500\n.01,510\n", "must be s or ms"),
        ("time,f1\n0,500\n5,510\n", "time_ms"),
        ("time,f1\n0,500\n.01,510\n0,500\n", "line 4: the time is missing or does not rise"),
        ("time,f1\n0,500\n.01,510\n1e9,500\n", "longer than 60 s"),
        ("time,f1\n0,NA\n.01,NA\n", "line 2: the track is empty"),
        ("dur,f1_1,f1_2\n0.25,500,600\n", "should be in ms"),
        ("label,time,f1\na,0,500\nb,.01,510\n", "differs from row to row"),
        ("word,time,f1\na,0,500\n", "no 'label'; it has file, word"),
    ],
)
def test_invalid_table_gives_one_error(cli, text, message):
    Path("bad.csv").write_text(text)
    error = cli("syren", "train", "bad.csv", "--out", "m.npz").error
    assert "bad.csv" in error
    assert message in error


def test_evaluate_scores_the_baselines_and_writes_a_report(cli, glides):
    options = "--group", "speaker", "--seeds", 2, "--out", "r.html", "--json"
    result = cli("syren", "evaluate", glides, *options).json
    accuracy = result["test"]["accuracy"]
    assert [accuracy[name] for name in ("syren", "warping", "map", "commonest")] == [1, 1, 1, 0.5]
    assert json.loads(Path("r.json").read_text()) == result
    assert "Labelled map" in Path("r.html").read_text()


def test_text_output_names_the_saved_files(cli, glides):
    cli("syren", "train", glides, "--out", "m.npz")
    assert "Saved p.svg" in cli("syren", "recognise", "m.npz", glides, "--picture", "p.svg").out
    outcome = cli("syren", "evaluate", glides, "--seeds", 1, "--no-baselines", "--out", "r.html")
    assert "Saved r.html and r.json" in outcome.out


def test_evaluate_scores_against_the_labels_of_the_test_set(cli, glides):
    Path("wrong.csv").write_text(Path(glides).read_text().replace(",up,", ",down,"))
    result = cli("syren", "evaluate", glides, "--test", "wrong.csv", "--seeds", 1, "--json").json
    assert result["test"]["accuracy"]["syren"] == result["test"]["accuracy"]["warping"] == 0.5
    assert result["test"]["confusions"] == [["down", "up", 3]]


def test_evaluate_without_input_runs_both_synthetic_protocols(cli):
    outcome = cli("syren", "evaluate", "--seeds", 1, "--no-baselines", "--json")
    assert "no replication" in outcome.err
    for name, test_count, min_accuracy in (("averaged", 24, 0.85), ("left_out", 120, 0.55)):
        assert outcome.json[name]["tested"] == test_count
        assert outcome.json[name]["accuracy"]["training"] == 1
        assert outcome.json[name]["accuracy"]["syren"] > min_accuracy


def test_map_baseline_does_not_use_the_defaults_for_tables(monkeypatch):
    fitted_maps = []
    fit = RackSOM.fit
    monkeypatch.setattr(RackSOM, "fit", lambda som, X: fitted_maps.append(fit(som, X)))
    tracks = [np.full((9, 2), 500.0), np.full((9, 2), 900.0)]
    assert classify_by_map(tracks, ["low", "high"], tracks, seed=0) == ["low", "high"]
    settings = fitted_maps[0].run_.settings
    assert (settings.rule, settings.scaling, settings.passes) == ("sign", "columns", 20_000)


def test_training_and_test_splits_are_disjoint():
    (averaged,) = build_paper_protocol("averaged", 0).splits
    assert [part.tolist() for part in averaged] == [list(range(120)), list(range(120, 144))]
    for train, test in build_paper_protocol("left_out", 0).splits:
        assert (len(test), sorted([*train, *test])) == (24, list(range(120)))
    labels, groups = np.array(list("ab" * 15)), np.repeat(list("pqrstuvwxy"), 3)
    for train, test in make_folds(labels.tolist(), groups.tolist(), 0):
        assert (len(test), set(groups[train]) & set(groups[test])) == (6, set())
    for _, test in make_folds(labels.tolist(), None, 0):
        assert sorted(labels[test]) == list("aaabbb")


def test_baselines_accept_missing_formants_and_unequal_lengths():
    low, high = np.full((9, 2), [300.0, 900]), np.full((20, 3), [700, 1800, np.nan])
    arguments = [low, high], ["low", "high"], [high[:5, :2] + 20, low + 20]
    assert classify_by_warping(*arguments) == classify_by_map(*arguments, seed=0) == ["high", "low"]


def test_hillenbrand_table_is_read_unmodified(data):
    path = data / "vowels" / "hillenbrand1995.csv"
    vowels = list(read_tracks(path, Dialect(), True, []))
    assert (len(vowels), vowels[0].get_field("vowel")) == (1668, "ae")
    assert (len(vowels[0].track), vowels[0].track[0].tolist()) == (36, [625, 2388, 3174])
