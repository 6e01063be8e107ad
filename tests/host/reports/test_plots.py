from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.commands import count_colours

from neuralrack import InputError
from neuralrack.host import RackSOM
from neuralrack.host.reports.elements import select_informative_elements
from neuralrack.host.reports.plots import create_panels, maps, sections
from neuralrack.host.reports.plots.lattice import compute_plane_positions, draw_cells
from neuralrack.host.reports.plots.scales import create_linear_scale
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.machine.lattice import Lattice


@pytest.fixture(scope="module")
def run():
    vectors = np.random.default_rng(0).random((50, 2))
    return train(vectors, Settings(shape=(2, 3), passes=200, preset="paper"))


@pytest.fixture
def axis():
    return create_panels(1, 1)[0].axes[0]


def test_hits_show_each_neurons_count_and_mask_zeros(axis, run):
    cells = maps.draw_hits(axis, run, np.array([0, 4, 4]))
    assert cells.get_array().tolist() == [1, None, None, None, 2, None]


def test_component_planes_show_the_weights_in_data_units(run):
    figure = sections.plot_component_planes(run, [0, 1])
    planes = [axis.collections[0].get_array() for axis in figure.axes]
    np.testing.assert_array_equal(planes, run.centres.T)
    assert all(axis.collections[0].colorbar for axis in figure.axes)


@pytest.mark.parametrize("view", ["u_matrix", "hits", "component", "path"])
def test_brightness_increases_with_the_value(axis, run, view):
    winners = np.array([0, 4, 4, 4, 2, 2])
    arguments = {"u_matrix": [], "component": [1]}.get(view, [winners])
    getattr(maps, f"draw_{view}")(axis, run, *arguments)
    cells = axis.collections[0]
    values = cells.get_array()
    luminance = cells.to_rgba(values)[:, :3] @ (0.2126, 0.7152, 0.0722)
    ordered = luminance[np.argsort(values.filled(0))]
    assert (np.diff(ordered) >= 0).all()
    assert ordered[-1] > ordered[0] + 0.3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 2.1e6], ["0", "500,000", "1,000,000", "1,500,000", "2,000,000"]),
        ([2019.99, 2020.21], ["2,020.00", "2,020.05", "2,020.10", "2,020.15", "2,020.20"]),
        ([0, 4.1e-9], ["0", "1e-09", "2e-09", "3e-09", "4e-09"]),
        ([7, 7], ["7"]),
    ],
)
def test_colour_bar_labels_need_no_offset_or_factor(values, expected):
    assert create_linear_scale(values).labels == expected


def test_plane_of_a_logarithmic_column_uses_the_whole_scale(axis):
    X = np.geomspace(1, 1e6, 200)[:, None]
    RackSOM((9,), passes=2000, column_transforms="log").fit(X).plot_component(0, axis)
    cells = axis.collections[0]
    assert 0.35 < np.median(cells.norm(cells.get_array()).data) < 0.65


def test_selected_planes_are_neither_constant_nor_duplicates(run):
    weights = np.zeros((2, 3, 9), np.uint8)
    weights[0, :, 4:7] = 255
    weights[:, 0, 7] = 200
    weights[1, 1, 8] = 1
    run = replace(run, weights=weights)
    assert select_informative_elements(run, 2).tolist() == [4, 7]
    assert select_informative_elements(run, 8).tolist() == [4, 5, 6, 7, 8]


def test_prototypes_are_tiled_in_lattice_order(axis):
    som = RackSOM((2, 3), passes=100).fit(np.random.default_rng(0).random((9, 32)))
    mosaic = som.plot_prototypes((2, 16), axis).images[0].get_array()
    assert mosaic.shape == (5, 50)
    np.testing.assert_array_equal(mosaic[3:, 17:33].ravel(), som.cluster_centers_[4])
    with pytest.raises(InputError, match="4x4 has 16 elements, and the vectors have 32"):
        som.plot_prototypes((4, 4), axis)


def test_image_shape_is_checked_before_training(cli):
    np.save("a.npy", np.random.default_rng(0).random((20, 12)))
    command = ["train", "a.npy", "--shape", "3", "--passes", 50, "--out", "a.npz", "--image-shape"]
    assert "needs --picture" in cli(*command, "3x4").error
    assert "1 or 3 channels" in cli(*command, "2x3x2", "--picture", "a.png").error
    assert not Path("a.npz").exists()
    assert cli(*command, "2x2x3", "--picture", "a.png").status == 0
    assert count_colours("a.png") > 12


def test_path_visits_the_winners_and_merges_repeated_labels(axis, run):
    dots = maps.draw_path(axis, run, np.array([0, 5, 1]), ["a", "a", "b"])
    assert dots.get_offsets().tolist() == [[0, 0], [2, 1], [1, 0]]
    assert [text.get_text() for text in axis.texts] == ["a", "b"]


def test_trends_plot_the_mean_of_the_selected_measure(axis):
    line = {x: {"error": {"mean": 1 / x, "sd": np.nan}} for x in (2, 4)}
    sections.draw_trends(axis, {"speech": line}, "error", ("x", "y"))
    assert axis.lines[0].get_xydata().tolist() == [[2, 0.5], [4, 0.25]]


@pytest.mark.parametrize("kind", ["rectangular", "hexagonal", "diamond"])
def test_mesh_of_a_large_map_has_each_value_at_its_neurons_position(axis, kind):
    lattice = Lattice((102, 100), kind)
    mesh = draw_cells(axis, lattice, np.arange(lattice.neuron_count), "viridis")
    corners = mesh.get_coordinates()
    centres = (corners[::2, :-1] + corners[1::2, 1:]).reshape(-1, 2) / 2
    neurons = mesh.get_array()[::2].ravel()
    np.testing.assert_allclose(centres, compute_plane_positions(lattice)[neurons], atol=1e-9)
