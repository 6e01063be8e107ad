"""Scaling from the data's units to bytes."""

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

from neuralrack import InputError
from neuralrack.host import RackSOM, RackSOMClassifier, RangeWarning
from neuralrack.scaling import Scaling

X = np.random.default_rng(0).random((2000, 3))


def scale_to_bytes(table, method="standard"):
    return Scaling.fit(table, method).to_bytes(table)[0].values


@pytest.mark.parametrize("method", ["standard", "columns"])
def test_bytes_are_independent_of_units(method):
    assert_array_equal(scale_to_bytes(X * [2**-30, 1, 2**40], method), scale_to_bytes(X, method))
    assert_allclose(
        scale_to_bytes(np.add(X, [1e9, -273.15, 0]), method), scale_to_bytes(X, method), atol=1
    )
    assert np.ptp(scale_to_bytes(X, method), axis=0).min() >= (255 if method == "columns" else 245)


def test_standard_scaling_equalises_deviations_up_to_a_width_of_12():
    rng = np.random.default_rng(0)
    table = np.c_[X[:, 0], rng.normal(1e6, 50, 2000), X[:, 1] < 0.3, np.arange(2000) < 4]
    scaled = scale_to_bytes(table)
    assert_allclose(scaled[:, :3].std(axis=0), 255 / 12, rtol=0.02)
    assert np.ptp(scaled[:, 3]) == 255
    assert_allclose(Scaling.fit(table, "standard").deviations, table.std(axis=0))


def test_many_sparse_columns_are_not_amplified():
    table = np.c_[np.random.default_rng(0).normal(size=(2000, 300)), np.eye(2000, 256)]
    assert (np.ptp(scale_to_bytes(table), axis=0) == 255).all()


def test_mostly_sparse_table_keeps_relative_column_sizes():
    table = np.c_[X[:, 0] * 1e6, np.eye(2000, 400) * np.resize([1, 0.4, 1e-3, 1], 400)]
    assert np.ptp(scale_to_bytes(table), axis=0)[:4].tolist() == [255, 255, 102, 32]


def test_a_common_scale_keeps_the_columns_proportions():
    assert np.ptp(scale_to_bytes(X * [1, 0.5, 0.25], "common"), axis=0).tolist() == [255, 127, 64]


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.int64, np.float32, object])
def test_every_type_of_the_same_values_gives_the_same_map(kind):
    integers = np.floor(X * 100)
    som = RackSOM((4, 5), 500)
    assert_array_equal(som.fit(integers.astype(kind)).weights_, som.fit(integers).weights_)


@pytest.mark.parametrize("rows", [8, 15, 178])
def test_outlier_row_does_not_affect_the_range(rows):
    table = X[:rows].copy()
    table[0] *= 1000
    assert (np.ptp(scale_to_bytes(table, "columns")[1:], axis=0) == 255).all()
    assert_array_equal(scale_to_bytes(table)[1:], scale_to_bytes(table[1:]))


def test_outlier_row_does_not_lower_accuracy():
    wine, labels = load_wine(return_X_y=True)
    train = wine[::2].copy()
    train[0] *= 1000
    som = RackSOMClassifier((10, 10)).fit(train, labels[::2])
    assert som.score(wine[1::2], labels[1::2]) > 0.9
    assert som.stats_["clipped_values"] >= wine.shape[1]


def test_a_rare_value_in_a_column_of_zeros_is_kept():
    table = np.zeros((2000, 1))
    table[7] = 3
    assert scale_to_bytes(table)[[6, 7], 0].tolist() == [0, 255]


def test_constant_column_is_ignored_despite_rounding_error():
    table = np.column_stack([X[:, 0], np.full(2000, 7.0), np.where(X[:, 1] > 0.5, 0.1 + 0.2, 0.3)])
    assert not scale_to_bytes(table)[:, 1:].any()
    som = RackSOM((3, 3)).fit(table)
    assert_allclose(som.cluster_centers_[:, 1:], [[7, 0.3]] * 9)
    assert som.stats_["clipped_values"] == 0
    assert som.map([[0.5, 8, 0.3], [0.5, np.nan, 0.3]]).clipped_values == 1


def test_clipped_values_are_counted_and_warn_above_a_threshold():
    som = RackSOM((3, 3)).fit(X)
    assert som.map([[-1, 0.5, 2], [0.5, 0.5, 0.5]]).clipped_values == 2
    with pytest.warns(RangeWarning, match="2,000 of 6,000"):
        som.predict(np.add(X, [5, 0, 0]))


def test_input_range_of_0_to_255_leaves_bytes_unchanged():
    som = RackSOM((1,), input_range=(0, 255), rule="sign").fit([[3, 200]])
    assert som.weights_.tolist() == som.cluster_centers_.tolist() == [[3, 200]]


@pytest.mark.parametrize(
    ("row", "message"),
    [([1, np.inf], "row 1, column 1.*infinite"), ([np.nan, np.nan], "row 1.*missing")],
)
def test_error_names_the_invalid_row(row, message):
    with pytest.raises(InputError, match=message):
        RackSOM().fit([[1, 2], row])


def test_outlier_in_a_sparse_column_does_not_affect_the_range():
    table = np.zeros((1000, 1))
    table[:40], table[0] = 50, 50_000
    assert scale_to_bytes(table)[[0, 1, 99], 0].tolist() == [255, 255, 0]


def test_a_rare_flag_gets_its_own_neurons():
    table, flagged = X[:1000].copy(), np.arange(1000) < 60
    table[:, 1] = flagged
    som = RackSOMClassifier().fit(table, flagged)
    assert som.predict(table[flagged]).all()


def test_a_frame_with_numbers_for_names_must_keep_their_order():
    frame = pandas.DataFrame(X, columns=[2019, 2020, 2021])
    som = RackSOM((3, 3)).fit(frame)
    assert_array_equal(som.predict(frame), som.predict(X))
    with pytest.raises(InputError, match="order"):
        som.predict(frame.iloc[:, ::-1])


def test_pandas_missing_values_and_non_numeric_dtypes():
    incomplete = pandas.DataFrame({"a": [1.0, pandas.NA, 3], "b": [1, 2, 3]})
    expected = [[1, 1], [np.nan, 2], [3, 3]]
    assert_array_equal(RackSOM((2,)).fit(incomplete).weights_, RackSOM((2,)).fit(expected).weights_)
    with pytest.raises(InputError, match="'a' does not hold numbers"):
        RackSOM().fit(incomplete.assign(a=pandas.to_timedelta([1, 2, 3])))
