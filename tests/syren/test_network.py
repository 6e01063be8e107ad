import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from neuralrack import InputError
from neuralrack._util.archive import read_archive, write_archive
from neuralrack.syren import Syren, adaptive
from neuralrack.syren.corpus import stand_in
from neuralrack.syren.network import compute_firings
from neuralrack.syren.vetoes import VetoNetwork
from neuralrack.syren.wiring import DETECTORS

UP, DOWN = np.linspace([400, 900], [400, 1500], 30), np.linspace([400, 1500], [400, 900], 30)


@pytest.fixture(scope="module")
def corpus():
    generated = stand_in(0)
    return (
        [t for tracks in generated.repetitions for t in tracks],
        generated.syllables * 5,
        generated,
    )


@pytest.fixture(scope="module")
def trained(corpus):
    return Syren(random_state=0).fit(*corpus[:2])


@pytest.mark.filterwarnings("ignore:no node fired")
def test_fits_the_stand_in_and_generalises_to_the_averaged_set(corpus, trained):
    tracks, labels, generated = corpus
    assert trained.predict(tracks).tolist() == labels
    assert trained.score(generated.averaged, generated.syllables) >= 22 / 24


def test_vetoes_remove_false_alarms_but_no_training_label(corpus, trained):
    tracks, labels, _ = corpus
    results = trained.recognise(tracks)
    assert all(
        s in trained.classes_[f.unblocked_nodes] for f, s in zip(results, labels, strict=True)
    )
    assert sum(len(f.unblocked_nodes) for f in results) < sum(f.fired.sum() for f in results)
    unvetoed = clone(trained).set_params(veto=False)
    unvetoed.network_ = trained.network_
    assert not any(result.blocked.any() for result in unvetoed.recognise(tracks))


def test_veto_is_enabled_only_for_one_way_misfires():
    evidence = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1.0]])
    vetoes = VetoNetwork.from_evidence(evidence, np.arange(4))
    assert np.argwhere(vetoes.enabled).tolist() == [[0, 1]]
    assert vetoes.thresholds == pytest.approx([0.95] * 4)


def test_learning_matches_a_dense_implementation_of_the_rule(corpus):
    firings = compute_firings(corpus[0][8:9])[0]
    layer = adaptive.AdaptiveLayer(node_count=2, spread=0)
    layer.learn_utterance(firings, 1, 0.01)

    steady = np.array([not detector.rate for detector in DETECTORS])
    s_nodes = np.zeros((len(firings.starts) + 3, len(DETECTORS), 200))
    s_nodes[firings.slices, firings.detectors, firings.rows] = firings.activations
    delays, traces = np.zeros((2, len(DETECTORS), 5, 200))
    weights = np.zeros((*delays.shape, 2))
    for activations in s_nodes:
        delays = np.concatenate([activations[:, None], delays[:, :-1]], axis=1)
        traces = np.where(traces / 2 < 0.04, 0, traces / 2) + delays / 2
        target = np.array([0, min(0.2 + 0.1 * delays[~steady].sum(), 1)])
        eligibility = traces * np.where(steady, 0.3, 1)[:, None, None]
        weights += 0.01 * (target - np.tensordot(delays, weights, 3)) * eligibility[..., None]
    assert weights.max() > 0.005
    np.testing.assert_allclose(layer.weights, weights, atol=1e-6)


def test_spread_generalises_to_other_frequencies_and_rates():
    fast, slow = ([np.linspace([2000], [2000 + s * 400], n) for s in (1, -1)] for n in (21, 41))
    unseen = [track + 110 for track in slow]
    with pytest.warns(UserWarning, match="guesses"):  # the evidence is below the thresholds
        assert Syren().fit(fast, "ud").predict(unseen).tolist() == ["u", "d"]
    assert all(r.is_unresponsive for r in Syren(spread=0).fit(fast, "ud").recognise(unseen))


def test_overlapping_classes_stop_training_early():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    tracks = [np.full((8, 1), hz) for hz in rng.normal(1000 + 200 * labels, 150)]
    syren = Syren().fit(tracks, labels)
    assert syren.network_.cycles_run == 20
    assert syren.predict([np.full((8, 1), hz) for hz in (850, 1350)]).tolist() == [0, 1]


def test_seed_determines_the_weights(corpus):
    def fit_weights(seed):
        return Syren(cycles=1, random_state=seed).fit(corpus[0][:9], corpus[1][:9]).network_.weights

    assert np.array_equal(fit_weights(1), fit_weights(1))
    assert not np.array_equal(fit_weights(1), fit_weights(2))


def test_evidence_is_invariant_to_silence_and_formant_order(corpus, trained):
    track, pause = corpus[0][3], np.full((50, 3), np.nan)
    expected, *others = trained.recognise([track, np.vstack([pause, track, pause]), track[:, ::-1]])
    for other in others:
        assert other.evidence == pytest.approx(expected.evidence, abs=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [7, -1],
        [1, "1"],
        [("b", 1), ("d", 2)],
        [None, 0.5],
        np.array([9, 8]),
        ["x", "x"],
    ],
    ids=str,
)
def test_hashable_labels_round_trip_through_the_model_file(labels, tmp_path):
    syren = Syren().fit([UP, DOWN[:, 1:]], labels)
    syren.save(tmp_path / "model.npz")
    loaded = Syren.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.network_.weights, syren.network_.weights)
    for model in (syren, loaded):
        assert model.predict([UP, DOWN]).tolist() == list(labels)


@pytest.mark.parametrize(
    ("track", "message"),
    [
        ([], "empty"),
        (np.zeros((0, 3)), "empty"),
        (np.full((9, 3), np.nan), "every formant is absent"),
        ([[500, 1500], [500, 4000]], "F2 is 4000 Hz in slice 1, out of the range"),
        ([[0, 1500]], "F1 is 0 Hz.*absent formant is NaN"),
        ([[-5]], "out of the range"),
        ([[np.inf]], "out of the range"),
        ([500, 600], r"\(slices, formants\)"),
        (UP.T, "up to 8 formants"),
        ([["500"]], "array of numbers"),
        ([[500], [500, 600]], "array of numbers"),
        (np.full((12_001, 1), 500), "the limit is 12,000"),
    ],
)
def test_invalid_track_error_names_its_index(track, message, trained):
    with pytest.raises(InputError, match=f"track 1: .*{message}"):
        Syren().fit([UP, track], "ab")
    with pytest.raises(InputError, match=f"track 1: .*{message}"):
        trained.predict([UP, track])


@pytest.mark.parametrize(
    ("syren", "tracks", "labels", "message"),
    [
        (Syren(), [UP], "ab", "1 tracks and 2 labels"),
        (Syren(), [], [], "at least one track"),
        (Syren(), [UP], [[1]], "must be hashable"),
        (Syren(), [UP], [np.nan], "NaN"),
        (Syren(), [UP[:1]], "a", "no detector fires"),
        (Syren(rate=0), [UP], "a", "rate must be"),
        (Syren(cycles=0), [UP], "a", "cycles must be"),
    ],
)
def test_invalid_training_input_is_rejected(syren, tracks, labels, message):
    with pytest.raises(InputError, match=message):
        syren.fit(tracks, labels)


def test_predict_before_fit_raises():
    with pytest.raises(NotFittedError):
        Syren().predict([UP])


@pytest.mark.parametrize(
    ("version", "corrupt", "message"),
    [
        (2, lambda weights: weights, "newer neuralrack"),
        (1, lambda weights: weights[:, :, :100], "damaged"),
        (1, lambda weights: weights * np.nan, "damaged"),
    ],
)
def test_newer_or_corrupt_model_is_rejected(version, corrupt, message, tmp_path):
    path = tmp_path / "model.npz"
    Syren().fit([UP, DOWN], "ab").save(path)
    with read_archive(path, "SYREN model", 1) as (record, arrays):
        corrupted = {name: arrays[name] for name in VetoNetwork._fields}
        corrupted["weights"] = corrupt(arrays["weights"])
    write_archive(path, "SYREN model", 1, record | {"version": version}, corrupted)
    with pytest.raises(InputError, match=message):
        Syren.load(path)
