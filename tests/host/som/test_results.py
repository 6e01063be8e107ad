"""`labels_`, `predict_proba`, the frame of neurons, and the map coloured by a variable."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from support.commands import count_colours

from neuralrack import InputError
from neuralrack.host import RackSOM, RackSOMClassifier

X, Y = load_iris(return_X_y=True, as_frame=True)
SMALL = {"shape": (9, 9), "passes": 2000}


@pytest.mark.parametrize("parameters", [{}, {"scaling": "common"}, {"engine": "float"}])
def test_labels_are_the_winners_even_if_the_caller_modifies_its_table(parameters):
    table = np.array(X, order="C")
    som = RackSOM(**SMALL, **parameters).fit(table)
    expected = som.predict(table)
    table[:] = 0
    assert_array_equal(som.labels_, expected)
    assert not hasattr(som.partial_fit(X.to_numpy()), "labels_")


def test_probabilities_follow_the_votes_and_agree_with_predict(tmp_path):
    labels = np.random.default_rng(0).choice(["a", "b", "c"], 150)  # many ties
    RackSOMClassifier(**SMALL).fit(X, labels).save(tmp_path / "r.npz")
    classifier = RackSOMClassifier.load(tmp_path / "r.npz")
    neurons = pd.DataFrame(classifier.cluster_centers_, columns=X.columns)  # some have no hits
    shares = classifier.predict_proba(neurons)
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.min() > 0
    assert_array_equal(classifier.classes_[shares.argmax(axis=1)], classifier.predict(neurons))
    single = RackSOMClassifier((1,), passes=10).fit(X[:4], list("aaab"))
    assert_allclose(single.predict_proba(X[:1]), [[3.5 / 5, 1.5 / 5]])


def test_frame_describes_each_neuron():
    som = RackSOM(**SMALL).fit(X).calibrate(X, Y).cluster_neurons(3)
    frame = som.to_frame()
    assert list(frame) == ["row", "column", "neuron_label", "segment", "hits", *X.columns]
    assert_array_equal(frame[X.columns], som.cluster_centers_)
    assert_array_equal(frame.hits, som.hits(X).ravel())
    assert som.to_frame(X[:7]).hits.sum() == 7


def test_variable_colours_are_means_or_commonest_values():
    som, values = RackSOM(**SMALL).fit(X), Y.where(Y.index % 5 > 0)
    axis = som.plot_variable(X, values, Figure().subplots())
    expected = values.groupby(som.labels_).mean().reindex(range(81))
    assert_allclose(axis.collections[0].get_array().filled(np.nan), expected)
    assert axis.get_title() == "target"
    axis = som.plot_variable(X, np.array(["a", "$b", "c"])[Y], Figure().subplots())
    assert {text.get_text() for text in axis.texts} == {"a", "$b", "c"}
    with pytest.raises(InputError, match="expected the shape"):
        som.plot_variable(X, Y[:5], Figure().subplots())


def test_map_colours_its_picture_by_a_column(cli):
    RackSOM(**SMALL).fit(X).save("r.npz")
    X.assign(outcome=Y).to_csv("t.csv")
    assert (
        "no column 'x'"
        in cli("map", "r.npz", "t.csv", "--picture", "p.png", "--colour-by", "x").error
    )
    assert cli("map", "r.npz", "t.csv", "--picture", "p.png", "--colour-by", "outcome").status == 0
    assert count_colours(Path("p.png")) > 20
