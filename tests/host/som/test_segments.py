"""Segments: their clustering, names, profiles, boundaries and storage."""

import pickle
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from support import ROOT

from neuralrack import InputError
from neuralrack.host import RackSOM
from neuralrack.host.reports.plots.lattice import compute_boundaries
from neuralrack.machine.lattice import Lattice

GROUPS = np.repeat([0, 1, 2], [400, 150, 50])
CENTRES = np.array([[0, 0], [10, 0], [5, 900]])
VALUES = CENTRES[GROUPS] + np.random.default_rng(0).normal(size=(600, 2)) * [1, 50]
FRAME = pd.DataFrame(VALUES, columns=["size", "mass"])


@pytest.fixture
def som():
    return RackSOM((8, 8), passes=5000).fit(FRAME)


def test_suggested_segments_recover_unequal_groups_in_order_of_size(som):
    assert_array_equal(som.cluster_neurons().predict_cluster(FRAME), GROUPS)
    assert som.neuron_clusters_.shape == (8, 8)


def test_profile_has_the_means_of_present_values(som):
    frame = FRAME.mask((FRAME.index % 7 == 0)[:, None] & [False, True])
    profile = som.cluster_neurons(3).profile_clusters(frame)
    expected = frame.groupby(som.predict_cluster(frame))
    assert_allclose(profile[["size", "mass"]], expected.mean())
    assert_array_equal(profile["rows"], expected.size())
    estimate = som.profile_clusters()
    assert_allclose(estimate["share"], [4 / 6, 1 / 4, 1 / 12])
    assert_allclose(estimate["size"], CENTRES[:, 0], atol=0.5)


def test_names_and_hits_survive_saving_and_pickling(som, tmp_path):
    assert len(pickle.dumps(som)) < 20_000
    som.cluster_neurons(3).name_clusters(["a", "b", "c"]).name_clusters({"b": "<b>&"})
    som.save(tmp_path / "run.npz")
    for copy in (RackSOM.load(tmp_path / "run.npz"), pickle.loads(pickle.dumps(som))):
        assert_array_equal(copy.predict_cluster(FRAME), np.array(["a", "<b>&", "c"])[GROUPS])
        assert_array_equal(copy.run_.get_hits(), som.hits(FRAME).ravel())


def test_invalid_requests_are_rejected(som):
    with pytest.raises(NotFittedError, match="cluster_neurons"):
        som.predict_cluster(FRAME)
    for count, message in ((0, "from 1 to"), (65, "distinct neurons"), (2.5, "whole number")):
        with pytest.raises(InputError, match=message):
            som.cluster_neurons(count)
    for names, message in ((["a"], "each of 2"), (["a", "a"], "distinct"), ({5: "a"}, "no segm")):
        with pytest.raises(InputError, match=message):
            som.cluster_neurons(2).name_clusters(names)
    with pytest.raises(NotFittedError):
        som.partial_fit(FRAME).predict_cluster(FRAME)


@pytest.mark.parametrize(
    ("kind", "edge_count"), [("rectangular", 4), ("hexagonal", 6), ("diamond", 4)]
)
def test_boundary_of_one_neuron_is_its_outline(kind, edge_count):
    lattice = Lattice((5, 5), kind)
    edges = compute_boundaries(lattice, (np.arange(25) == 12).astype(int))
    assert len(edges) == edge_count
    assert_allclose(edges.mean(axis=(0, 1)), lattice.positions[12, ::-1])


def test_plots_show_the_boundaries(som):
    som.cluster_neurons(3)
    for plot in (som.plot_u_matrix, som.plot_clusters, lambda ax: som.plot_component(0, ax)):
        assert plot(Figure().subplots()).collections[-1].get_gid() == "boundaries"


def test_commands_name_segments_and_map_rows_to_them(cli):
    FRAME.mask((FRAME.index == 0)[:, None] & [True, False]).to_csv("t.csv")
    assert cli("train", "t.csv", "--shape", "8x8", "--passes", 5000, "--out", "r.npz").status == 0
    notices = "\n".join(RackSOM.load("r.npz").run_.notices)
    assert "(identifiers)" in notices
    assert "missing values: 1," in notices
    assert "each of 2" in cli("segment", "r.npz", "--count", 2, "--names", "a").error
    arguments = "--names", "a,b,=c", "--out", "named.npz", "--profile", "p.csv", "--json"
    result = cli("segment", "r.npz", *arguments).json
    assert [record["segment"] for record in result["profile"]] == ["a", "b", "=c"]
    assert pd.read_csv("p.csv")["segment"].tolist() == ["a", "b", "'=c"]
    segments = cli("map", "named.npz", "t.csv", "--json", "--out", "w.csv").json["segments"]
    assert segments[1:] == np.array(["a", "b", "=c"])[GROUPS[1:]].tolist()
    assert pd.read_csv("w.csv")["segment"][450] == "b"


@pytest.mark.parametrize("seed", range(3))
def test_cytometry_segments_agree_with_the_gates(data, seed):
    cells = pd.read_csv(data / "tables/cytometry.csv")
    types = cells.pop("cell")
    som = RackSOM(random_state=seed).fit(cells).cluster_neurons(8)
    assert adjusted_rand_score(types, som.predict_cluster(cells)) >= 0.95


def test_walk_through_in_the_manual(data, cli, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copy(data / "tables/credit_data.csv", ".")
    page = (ROOT / "docs/segments.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^neuralrack (.*)", page, re.MULTILINE)
    output = "".join(cli(*shlex.split(command)).out for command in commands)
    profile, program = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("text", "py"))
    assert set(profile.splitlines()) <= set(output.splitlines())
    exec(program, variables := {})
    expected = variables["som"].predict_cluster(variables["X"])
    assert_array_equal(pd.read_csv("applicants.csv").segment, expected)
