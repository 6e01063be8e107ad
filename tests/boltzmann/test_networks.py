"""Files, the paper's phonetic network, continuous input, spread networks and learning."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from neuralrack import InputError
from neuralrack.boltzmann import (
    Cosines,
    Layer,
    Link,
    Network,
    Spread,
    apply_biases,
    apply_fictional,
    apply_ranges,
    apply_thresholds,
    boltzmann_distribution,
    encode_ranges,
    enumerate_states,
    gradient,
    learn,
    learn_network,
    load_network,
    log_likelihood,
    lowest_states,
    phonetic_network,
    save_network,
)
from neuralrack.boltzmann.signals import chain

PHONETIC = phonetic_network()
T, S = PHONETIC.state("T", "STOP", "ALV"), PHONETIC.state("S", "FRIC", "ALV")


def test_phonetic_lowest_states_are_the_complete_phones():
    assert (set(PHONETIC.weights.data), set(PHONETIC.biases)) == ({2, -2}, {-1})
    lowest = {" ".join(PHONETIC.on(state)) for state in lowest_states(PHONETIC)}
    assert lowest == {"P STOP BILAB", "T STOP ALV", "K STOP VELAR", "S FRIC ALV"}


@pytest.mark.parametrize("noise", ["logistic", "gaussian"])
@pytest.mark.parametrize(
    ("partial", "expected"), [("STOP ALV", "T STOP ALV"), ("P", "P STOP BILAB")]
)
def test_phonetic_network_completes_a_pattern(partial, expected, noise):
    clamped = PHONETIC.clamp(dict.fromkeys(partial.split(), 1))
    states = clamped.anneal(np.geomspace(2, 0.1, 500), 100, noise)
    assert (states == PHONETIC.state(*expected.split())).all(axis=1).mean() > 0.95


def test_clamping_alv_makes_a_replica_alternate_between_t_and_s():
    network, state, visits = PHONETIC.clamp({"ALV": 1}), T, []
    for step in range(400):
        (state,) = network.sample(0.3, 50, 1, seed=step, start=state)
        visits.append(int((state == T).all()) - int((state == S).all()))
    visits = np.array(visits)
    assert min((visits == 1).mean(), (visits == -1).mean()) > 0.3
    assert np.count_nonzero(np.diff(visits[visits != 0])) > 20


def test_network_file_round_trip(tmp_path):
    names = ['a "b".c', "ʃ😀\\", "x\n\x7f"]
    network = Network([[0, 1e-9, 0], [1e-9, 0, -3], [0, -3, 0]], [0.1, 2, 0], names, {names[2]: 0})
    save_network(network, tmp_path / "n.toml")
    loaded = load_network(tmp_path / "n.toml")
    assert (loaded.names, loaded.clamps) == (network.names, {2: 0})
    assert (loaded.weights != network.weights).nnz == 0
    assert np.array_equal(loaded.biases, network.biases)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"no \[units\]"),
        ("version = 2", "format 2"),
        ("[unit]\nA = 1", "did you mean 'units'"),
        ("[units]\nA = 'one'", "the bias of A"),
        ("[units]\nA = nan", "the bias of A"),
        ("[units]\nA = 1,5", "line 2"),
        ("units = ['A']", "must be a table"),
        ("[units]\nA = 1\n[weights]\nA = 2", "A under"),
        ("[units]\nA = 1\n[weights]\nA.B = 2", "unknown unit 'B'"),
        ("[units]\nA = 1\n[weights]\nA.A = 2", "A is connected to itself"),
        ("[units]\nA = 1\nB = 1\n[weights]\nA.B = 2\nB.A = 3", "symmetric"),
        ("[units]\nA = 1\n[clamps]\nA = 2", "0 or 1"),
        ("[units]\nA = 1\n[clamps]\nA = [1, [0]]", "0 or 1"),
    ],
)
def test_invalid_file_error_names_the_file_and_cause(tmp_path, text, message):
    (tmp_path / "n.toml").write_text(text)
    with pytest.raises(InputError, match=rf"n\.toml: .*{message}"):
        load_network(tmp_path / "n.toml")


def test_file_may_have_a_bom_and_a_repeated_pair(tmp_path):
    text = "\ufeff[units]\r\nA = 0\r\nB = 0\r\n[weights]\r\nA.B = 2\r\nB.A = 2.0\r\n"
    (tmp_path / "n.toml").write_bytes(text.encode())
    assert load_network(tmp_path / "n.toml").energy([1, 1]) == -2


def test_thresholds_and_ranges_clamp_units():
    template = Network(np.zeros((6, 6)), 0, "abcdef")
    assert apply_thresholds(template, "fab", [3, 1, 2], 2).clamps == {5: 1, 0: 0, 1: 0}
    assert encode_ranges([-9, 0, 0.5, 9], [0, 1]).argmax(axis=1).tolist() == [0, 1, 1, 2]
    coded = apply_ranges(template, ["abc", "def"], [0.5, 7], [0, 1])
    assert coded.on(coded.sample(5, 1, 1)[0]) == ["b", "f"]


def test_apply_biases_gives_logistic_probabilities():
    values = np.array([-1, 0, 0.5])
    network = apply_biases(Network(np.zeros((3, 3)), 0.5), range(3), values, gain=2)
    assert network.confidence(1, 500, 64) == pytest.approx(expit(0.5 + 2 * values), abs=0.015)


def test_fictional_unit_gives_the_expected_energy_of_a_real_unit():
    weights = np.array([[0, 1, 2], [1, 0, -3], [2, -3, 0]])
    full, reduced = Network(weights, [0, 1, 1]), Network(weights[1:, 1:], [1, 1])
    states = enumerate_states(reduced)
    off, on = (full.energy(np.insert(states, 0, value, axis=1)) for value in (0, 1))
    fictional = apply_fictional(reduced, weights[:1, 1:], [0.3])
    assert fictional.energy(states) == pytest.approx(0.7 * off + 0.3 * on)


def test_chain_energy_matches_the_paper():
    rng, (a, b, c) = np.random.default_rng(0), (0.7, -1.1, 0.4)
    d, s = rng.normal(size=50), rng.integers(2, size=50)
    neighbour_sums = np.convolve(s, [1, 0, 1], "same")
    assert chain(a, b, c).network(d).energy(s) == pytest.approx(
        -s @ (b + a * d + c * neighbour_sums / 2)
    )


def make_layered_spread():
    """Every kind of link, and a hidden layer at half the rate."""
    spread = Spread(
        [Layer("low", 3, Cosines([0, 0])), Layer("high", 1, spacing=2)],
        [
            Link("input", "low", np.zeros((2, 3))),
            Link("input", "high", 0.0, lag=-1),
            Link("low", "low", Cosines([0]), shift=1),
            Link("low", "low", Cosines([0, 0]), lag=1),
            Link("low", "high", sparse.csr_array([[1], [0], [1]])),
            Link("high", "low", np.zeros((1, 3)), lag=1),
            Link("high", "high", 0.0, lag=2),
        ],
        inputs=2,
    )
    return spread.with_parameters(np.random.default_rng(0).normal(0, 0.7, len(spread.parameters)))


def test_spread_energy_is_the_sum_over_its_links():
    spread, rng, frames = make_layered_spread(), np.random.default_rng(1), 7
    bias, high_bias, input_low, input_high, lateral, temporal, up, down, high_temporal = np.split(
        spread.parameters, np.cumsum([2, 1, 6, 1, 1, 2, 2, 3])
    )
    inputs = rng.random((frames, 2))
    network = spread.network(inputs)
    state = rng.integers(2, size=network.unit_count)
    low, high = (state[indices] for indices in spread.units(frames).values())
    high, cosines = high[:, 0], np.cos(np.pi * np.outer([0.5, 1.5, 2.5], [0, 1]) / 3)
    terms = [
        low @ cosines @ bias,
        high_bias * high,
        inputs @ input_low.reshape(2, 3) * low,
        input_high * inputs[1::2, 0] * high[:3],
        lateral * low[:, 1:] * low[:, :-1],
        (low[1:] * low[:-1]) @ cosines @ temporal,
        low[::2, [0, 2]] @ up * high,
        low[1::2] @ down * high[:3],
        high_temporal * high[1:] * high[:-1],
    ]
    assert network.energy(state) == pytest.approx(-sum(term.sum() for term in terms))
    assert spread.network(2000).layout.select_blocks(1).group_size == 1


def test_sampled_gradient_matches_finite_differences():
    spread, rng = make_layered_spread(), np.random.default_rng(2)
    patterns, inputs = {"low": rng.integers(2, size=(2, 3, 3))}, rng.random((2, 3, 2))

    def compute_likelihood(change):
        return log_likelihood(spread.with_parameters(spread.parameters + change), patterns, inputs)

    deltas = 1e-5 * np.eye(len(spread.parameters))
    exact = np.array([compute_likelihood(d) - compute_likelihood(-d) for d in deltas]) / 2e-5
    assert np.abs(exact).mean() > 0.2
    assert gradient(spread, patterns, inputs, replicas=40_000) == pytest.approx(exact, abs=0.025)


def test_learning_recovers_the_generating_parameters():
    inputs, teacher = np.random.default_rng(0).normal(size=(300, 40)), chain(1.5, -1, 1.2)
    template = teacher.network(40)
    states = [
        template.with_biases(1.5 * row - 1).sample(1, 30, 1, seed=i) for i, row in enumerate(inputs)
    ]
    patterns = {"unit": np.concatenate(states)[..., None]}
    learned = learn(chain(0, 0, 0), patterns, inputs, steps=150, batch=64)
    assert learned.parameters == pytest.approx(teacher.parameters, abs=0.12)


def test_plain_network_learns_parity_with_hidden_units():
    weights = np.zeros((6, 6))
    weights[::2, 1::2] = np.random.default_rng(0).normal(size=(3, 3))
    network = Network(weights + weights.T, 0, "aXbYcZ")
    even = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    learned = learn_network(network, "cab", even, rate=0.15)
    states, probabilities = boltzmann_distribution(learned, 1)
    assert probabilities[states[:, ::2].sum(axis=1) % 2 == 0].sum() > 0.8
    assert (learned.names, learned.weights.nnz) == (network.names, 18)


LAYERS = [Layer("a", 2)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Spread(LAYERS * 2, []), "layer 'a': .* already in use"),
        (lambda: Spread(LAYERS, [Link("a", "b", 1)]), "target must be"),
        (lambda: Spread(LAYERS, [Link("input", "a", 1)]), "source must be"),
        (lambda: Spread(LAYERS, [Link("a", "a", 1)]), "itself"),
        (lambda: Spread(LAYERS, [Link("a", "a", 1, shift=2)]), "shift=2 connects no units"),
        (lambda: Spread(LAYERS, [Link("a", "a", [[0, 1], [2, 0]])]), "symmetric"),
        (
            lambda: Spread(LAYERS, [Link("a", "a", np.ones((3, 2)), lag=1)]),
            r"shape \(2, 2\) .* got \(3, 2\)",
        ),
        (lambda: Spread([Layer("a", 2, Cosines([1, 2, 3]))], []), "1 to 2 cosine"),
        (
            lambda: Spread([Layer("a", 1, spacing=2)], [Link("a", "a", 1, lag=1)]),
            "lag must be a multiple of 2",
        ),
        (lambda: make_layered_spread().network(np.zeros((5, 3))), r"\(frames, 2\)"),
        (lambda: make_layered_spread().network(10**7), "number of units"),
        (lambda: learn(make_layered_spread(), {"low": np.zeros((1, 3, 3))}), "takes inputs"),
        (
            lambda: learn(make_layered_spread(), {"low": np.zeros((1, 3, 3))}, np.zeros((1, 4, 2))),
            "1, 4, 3",
        ),
        (
            lambda: apply_biases(PHONETIC, ["P"], [1, 2]),
            r"values must have shape \(1,\), got \(2,\)",
        ),
        (lambda: apply_ranges(PHONETIC, [["P", "T"]], [1], [0, 1]), "3 ranges"),
        (lambda: encode_ranges([1], [2, 1]), "strictly increasing"),
    ],
)
def test_invalid_spread_or_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
