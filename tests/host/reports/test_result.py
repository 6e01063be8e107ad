import json
import subprocess
import sys

import numpy as np
import pytest

from neuralrack.host.reports.formatting import format_table, format_value, to_json_value
from neuralrack.host.reports.plots import plot_row
from neuralrack.host.reports.result import Result
from neuralrack.host.reports.statistics import compute_mean_sd, format_mean_sd


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(0.12345), "0.123"),
        (999.7, "1,000"),
        (np.int64(12345), "12,345"),
        (np.True_, "yes"),
        (np.nan, "\N{EN DASH}"),
        ({"median": 2.5, "low": 1.0, "high": 1234.0}, "2.5 (1 to 1,234)"),
        ({"at_rails_percent": 3}, "at rails %: 3"),
    ],
)
def test_format_value(value, expected):
    assert format_value(value) == expected


def test_mean_and_sd_ignore_nan_and_print_no_negative_zero():
    assert format_mean_sd(compute_mean_sd([1, np.nan, 3])) == "2.00 \N{PLUS-MINUS SIGN} 1.41"
    assert format_mean_sd(compute_mean_sd([-1e-5]), 1, 100) == "0.0"
    assert format_mean_sd(compute_mean_sd([])) == "\N{EN DASH}"


def test_format_table_aligns_labels_left_and_values_right():
    assert format_table([("a", "bb", 1), ("ccc", "d", 200)], 2) == "a    bb    1\nccc  d   200"


def test_to_json_value_converts_numpy_values_and_infinities():
    assert to_json_value({1: (np.array([np.inf, 2]), np.True_)}) == {"1": [[None, 2.0], True]}


def test_summary_ends_at_the_first_heading_and_draws_no_figure():
    result = Result()
    result.add_text("Introduction")
    result.add_figure(lambda: pytest.fail("the figure was drawn"))
    result.add_records("errors", [{"data": "a", "mean_error": 0.5}])
    result.add_heading("Details")
    result.add_text("Omitted")
    assert result.format_summary() == "Introduction\n\nErrors\ndata  mean error\na            0.5"
    assert result.values == {"tables": {"errors": [{"data": "a", "mean_error": 0.5}]}}


def test_page_and_picture_share_one_drawing_and_escape_text(tmp_path):
    axes = []
    result = Result("<title>", {"value": np.nan})
    result.add_table(["<b>"], [["<i>"]])
    result.add_figure(lambda: plot_row(axes.append), "<u>")
    result.write_picture(tmp_path / "figure.svg")
    result.write_page(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert len(axes) == page.count("<img") == 1
    assert all(f"&lt;{tag}&gt;" in page for tag in ("title", "b", "i", "u"))
    assert json.loads((tmp_path / "page.json").read_text()) == {"value": None}


def test_importing_the_result_type_loads_no_plotting_or_template_library():
    code = "import sys, neuralrack.host.reports.result; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "jinja2"} & set(modules)
