import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from support.commands import count_colours

from neuralrack.host.boltzmann import labeller
from neuralrack.host.boltzmann.labeller import PhoneNetwork, Viterbi, Votes
from neuralrack.host.boltzmann.sequences import count_phone_errors
from neuralrack.machine.lattice import Lattice
from neuralrack.speech.audio import stream_audio
from neuralrack.speech.bundled import phrase_recording

FORMANTS = 560, 1560, 2690


@pytest.fixture
def vowel(tmp_path):
    """Synthetic: a vowel from 0.3 to 0.9 s, with a gap of 40 ms, and a click in the silence."""
    signal = np.zeros(10_400)
    signal[2400:7200:64] = 1
    signal[4600:4920], signal[9000] = 0, 0.1
    for hz in FORMANTS:
        signal = lfilter([1], [1, -1.94 * np.cos(2 * np.pi * hz / 8000), 0.97**2], signal)
    signal = signal / np.abs(signal).max() + np.random.default_rng(0).normal(0, 1e-3, len(signal))
    soundfile.write(tmp_path / "vowel.wav", signal / 2, 8000)
    return "vowel.wav"


def test_sample_agrees_with_the_exact_confidence(cli):
    result = cli("boltzmann", "sample", "--clamp", "ALV", "--clamp", "K=off", "--json").json
    assert result["clamps"] == {"ALV": 1, "K": 0}
    assert result["confidence"] == pytest.approx(result["exact_confidence"], abs=0.04)
    assert {" ".join(s["on"]) for s in result["states"][:2]} == {"T STOP ALV", "S FRIC ALV"}


def test_anneal_reads_a_file_and_escapes_unit_names(cli):
    Path("n.toml").write_text(
        '[units]\n"<b>$\\\\x$" = -1\nB = -1\n[weights]\nB."<b>$\\\\x$" = 300\n[clamps]\nB = false'
    )
    options = "--clamp", "B=free", "--out", "r.html", "--picture", "p.png", "--json"
    result = cli("boltzmann", "anneal", "n.toml", *options).json
    assert result["states"][0] == {"on": ["<b>$\\x$", "B"], "energy": -298, "share": 1}
    assert result["optimum_energy"] == -298
    assert "&lt;b&gt;" in Path("r.html").read_text()
    assert count_colours("p.png") > 100


def test_gaussian_noise_deviates_unless_its_temperature_is_matched(cli):
    options = "--temperatures", "2", "--replicas", 20_000, "--sweeps", 20, "--clamp", "P"
    (row,) = cli("boltzmann", "noise", *options, "--json").json["distances"]
    assert row["logistic_sampled"] < 1.5 * row["perfect_sampled"] < row["gaussian_sampled"]
    assert 1e-3 < row["gaussian_at_nearest"] < 0.2 * row["gaussian"]
    assert row["nearest_temperature"] == pytest.approx(2 / 1.7, rel=0.1)


def test_peaks_are_the_formants(cli, vowel):
    result = cli("boltzmann", "peaks", vowel, "--at", 0.45, "--json").json
    assert result["recordings"][0]["peaks_hz"] == pytest.approx(FORMANTS, abs=125)
    assert result["optimum_reached"] == 1


def test_chain_bridges_a_gap_and_ignores_a_click_unlike_a_threshold(cli, vowel):
    (recording,) = cli("boltzmann", "speech", vowel, "--json", "--out", "r").json["recordings"]
    assert np.ravel(recording["speech_seconds"]) == pytest.approx([0.3, 0.9], abs=0.05)
    assert recording["energy"] == pytest.approx(recording["optimum_energy"])
    (baseline,) = cli("boltzmann", "speech", vowel, "--weights", "1:0:0", "--json").json[
        "recordings"
    ]
    assert len(baseline["speech_seconds"]) > 1


def test_ridges_follow_the_formants(cli, vowel):
    (result,) = cli("boltzmann", "ridges", vowel, "--json", "--picture", "p.svg").json["recordings"]
    seconds, hz = np.array(result["seconds"]), np.array(result["hz"])
    is_near = np.abs(hz[(seconds > 0.35) & (seconds < 0.55), None] - FORMANTS) <= 125
    assert is_near.any(axis=1).mean() > 0.9
    assert is_near.sum(axis=0).min() >= 18
    assert (seconds > 0.25).all()
    assert "Hz" in Path("p.svg").read_text()


def test_the_encoder_is_learned(cli):
    (run,) = cli("boltzmann", "encoder", "--seeds", 1, "--json").json["runs"]
    assert sorted(run["codes"]) == ["00", "01", "10", "11"]
    assert run["completion"] > 0.9


def make_noisy_winners(rng, frames):
    """Synthetic: three phones in segments of 8 frames, whose winner is wrong 4 times in 10."""
    labels = rng.integers(3, size=frames // 8).repeat(8)
    return 2 * np.where(rng.random(frames) < 0.6, rng.integers(3, size=frames), labels), labels


def test_the_network_and_viterbi_both_beat_single_frames(monkeypatch):
    rng = np.random.default_rng(0)
    (winners, labels), (queries, truth) = (
        make_noisy_winners(rng, 2000),
        make_noisy_winners(rng, 800),
    )
    labels[100:120] = -1
    votes = Votes(Lattice((5,)), winners, labels, 3)
    network = PhoneNetwork(votes)
    network.learn([winners], [labels], steps=60)
    monkeypatch.setattr(labeller, "_CHUNK_FRAMES", 300)
    baseline = (votes.compute_probabilities(queries).argmax(axis=1) == truth).mean()
    assert (network.confidence(queries).argmax(axis=1) == truth).mean() > baseline + 0.1
    viterbi = Viterbi(votes, [winners], [labels])
    assert (viterbi.decode(queries) == truth).mean() > baseline + 0.1

    evidence = viterbi.scale * np.log(votes.compute_probabilities(queries[:7]) / votes.prior)
    paths = np.array(list(product(range(3), repeat=7)))
    scores = evidence[np.arange(7), paths].sum(axis=1) + np.log(votes.prior)[paths[:, 0]]
    scores += viterbi._log_transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    assert np.array_equal(viterbi.decode(queries[:7]), paths[scores.argmax()])


def test_phone_errors_are_an_edit_distance():
    def count_errors(predicted, truth):
        return count_phone_errors(
            *(np.array([ord(c) for c in text]) for text in (predicted, truth))
        )

    assert count_errors("kkitten", "sitting") == (3, 6)
    assert count_errors("abxyzc", "aabbc") == (3, 3)
    assert count_errors("c", "abc") == (2, 3)
    assert (count_errors("", "abc"), count_errors("ab", "")) == ((3, 3), (2, 0))


def test_phone_errors_equal_dynamic_programming():
    rng = np.random.default_rng(0)
    for lengths in rng.integers(1, 90, (20, 2)):
        predicted, truth = (rng.integers(1, 4, length).cumsum() % 4 for length in lengths)
        row = list(range(len(predicted) + 1))
        for phone in truth:
            previous, row = row, [row[0] + 1]
            for i, other in enumerate(predicted):
                row.append(min(row[i] + 1, previous[i + 1] + 1, previous[i] + (phone != other)))
        assert count_phone_errors(predicted, truth) == (row[-1], len(truth))


def test_phone_network_improves_on_held_out_sentences(cli, data):
    files = sorted((data / "arctic" / "slt").glob("*.wav"))[:30]
    options = "--seeds", 1, "--steps", 50, "--held-out", 0.1, "--picture", "p.png", "--json"
    result = cli("boltzmann", "phones", *files, *options).json
    assert result["held_out"] == [file.name for file in files[-3:]]
    assert min(result["methods"][name]["gain"]["mean"] for name in ("network", "Viterbi")) > 0.03


def test_real_speech_and_formants_are_found(cli, data):
    file = data / "emu-ae" / "msajc003.wav"
    scores = cli("boltzmann", "speech", file, "--score", "--json").json["scores"]
    assert scores["chain"]["agreement"] > 0.97
    assert scores["chain"]["stretches"] == scores["labels"]["stretches"]
    pytest.importorskip("parselmouth")
    scores = cli("boltzmann", "ridges", file, "--score", "--json").json["scores"]
    assert scores["network"]["precision"] > scores["network, wrong times"]["precision"] + 0.2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample --clamp ALVE", "unknown unit 'ALVE'; did you mean 'ALV'"),
        ("sample --clamp ALV=2", "0, 1 or free"),
        ("sample --temperature -1", "negative"),
        ("sample missing.toml", "missing.toml: no such file"),
        ("sample vowel.wav", "vowel.wav: not TOML"),
        ("anneal --temperatures 1:-1", "negative"),
        ("anneal --picture p.gif", ".png"),
        ("noise --temperatures 1,2", "like 1:2:4"),
        ("peaks vowel.wav --at 9", "vowel.wav: --at must be from 0 to 1.29"),
        ("speech vowel.wav --weights 1:2", "three numbers"),
        ("speech vowel.wav --score", "needs label files"),
        ("phones vowel.wav", "phone labels"),
    ],
)
def test_invalid_input_gives_one_error(cli, vowel, line, message):
    assert message in cli("boltzmann", *line.split()).error


def test_speech_detector_ignores_noise_and_beats_constant_answer(cli):
    rng, recording = np.random.default_rng(0), phrase_recording("slt")
    soundfile.write("noise.wav", rng.normal(0, 1e-3, 24_000), 8000)
    (record,) = cli("boltzmann", "speech", "noise.wav", "--json").json["recordings"]
    assert record["speech_seconds"] == []
    samples = np.concatenate(list(stream_audio(recording, 8000)))
    soundfile.write("noisy.wav", samples + rng.normal(0, samples.std() / 10, len(samples)), 8000)
    shutil.copy(recording.with_suffix(".lab"), "noisy.lab")
    scores = cli("boltzmann", "speech", "noisy.wav", "--score", "--json").json["scores"]
    assert scores["chain"]["agreement"] > scores["always speech"]["agreement"] > 0.5
