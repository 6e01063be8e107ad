"""CSV and TSV files as people save them: the same numbers, or a message with the cause."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from neuralrack import InputError
from neuralrack.host.io.columns import ColumnSelection
from neuralrack.host.io.spreadsheet import write_csv, write_csv_columns
from neuralrack.host.io.table import Table
from neuralrack.host.io.vectors import READERS
from neuralrack.host.settings.dialect import Dialect

HEADER = "name,size,mass\n"
BODY = "ash,1.5,1200\nelm,-2.25,3400\noak,3.5,900\nyew,0.75,2100\n"
CLEAN = HEADER + BODY
VALUES = [[1.5, 1200], [-2.25, 3400], [3.5, 900], [0.75, 2100]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read_csv(text, *columns, label=None, ignore=None, **dialect):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        options = ColumnSelection(*columns, label=label, ignore=ignore, dialect=Dialect(**dialect))
        return READERS[".csv"](path, options)

    return read_csv


DIALECTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "space after the comma": CLEAN.replace(",", ", "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": GERMAN.replace("1200", "1.200").replace("3400", "3\N{NO-BREAK SPACE}400"),
    "byte-order mark": "\N{BYTE ORDER MARK}" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "title": "Trees of 1984\n\n" + CLEAN,
    "padded title": "Trees of 1984,,\n,,\n" + CLEAN,
    "comments": "# made on 2024-01-01\n# rows, 4\n" + CLEAN,
    "Excel's sep": "sep=;\n" + GERMAN,
    "units": HEADER + ",cm,kg\n" + BODY,
    "groups": "Tree,Measures,\n" + CLEAN,
    "empty rows": CLEAN.replace("oak", "\n,,\n  \noak") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "total": CLEAN + "Total,3.5,7600\n",
    "total with a unit": CLEAN + "TOTAL (kg),3.5,7600\n",
    "statistics": CLEAN + "Mean,0.875,1900\nSD,2.4,1100\nMax,3.5,3400\n",
    "R's row names": CLEAN.removeprefix("name,"),
    "names that begin with #": HEADER + "".join(f"#{line}\n" for line in BODY.split()),
    "line break in a cell": CLEAN.replace("elm", '"wych\nelm; or, so"'),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", DIALECTS)
def test_every_dialect_gives_the_same_vectors(read_csv, form):
    part = read_csv(DIALECTS[form])
    assert part.columns == ("size", "mass")
    assert_array_equal(part.vectors, VALUES)


@pytest.mark.parametrize("text", [BODY, "Trees\n" + BODY, GERMAN.split("\n", 1)[1]])
def test_without_a_header_the_first_row_is_data(read_csv, text):
    part = read_csv(text)
    assert part.columns == ("column 2", "column 3")
    assert_array_equal(part.vectors, VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows of numbers"),
        (CLEAN.replace("3.5", "#DIV/0!"), "line 4, column 'size': '#DIV/0!' is not a number"),
        (CLEAN.replace("1.5", "about 2"), "line 2, column 'size'"),
        ("#DIV/0!,1,2\n3,5,4\n6,8,7\n9,1,1\n", "line 1, column 1"),
        (CLEAN.replace("3.5", "inf"), "line 4, column 'size': the value is infinite"),
        (CLEAN.replace("3.5", "1_000"), "line 4"),
        (CLEAN.replace("00\n", "00 kg\n"), "'1200 kg' is not a number.*--ignore"),
        (CLEAN[:-6], "line 5 has 2 cells"),
        (CLEAN.replace("-2.25", "-2,25"), "line 3 has 4 cells"),
        (CLEAN.replace("1.5", "1,5,0"), "line 2 has 5 cells"),
        (CLEAN.replace("yew", '"yew'), "line 5|quote"),
        (CLEAN + CLEAN, "line 6, column 'size'"),
        (CLEAN.replace("mass", "size"), "both called 'size'"),
        (GERMAN.replace("3,5", "3.5"), "line 4.*--decimal"),
        ("a;b\n1.200;3\n4.500;6\n", "line 2.*'1.200'.*--decimal"),
        ("a\tb\n1,200\t3\n4,500\t6\n", "line 2.*'1,200'.*--decimal"),
        ("400,410,420\n.1,.5,.2\n.3,.1,.9\n.7,.2,.2\n", "--header or --no-header"),
        ("land,2019,2020,2021\na,900,3100,70\nb,2500,12,800\n", "--header or --no-header"),
        ("land,2000,2010,2015\na,900,3100,70\nb,2500,12,800\n", "--header or --no-header"),
        ("gene,0,.1,.5,1,5\na,.6,.7,.1,.3,.9\nb,.5,.6,.2,.5,.4\n", "--header or --no-header"),
        (CLEAN.replace("ash", "äsh").encode("cp1252"), "not UTF-8.*--encoding"),
        (CLEAN.replace("12", "1\0"), "line 2 holds a zero byte"),
    ],
)
def test_invalid_table_error_names_the_position(read_csv, text, message):
    with pytest.raises(InputError, match=message):
        read_csv(text)


def test_options_resolve_ambiguous_files(read_csv):
    assert read_csv("a;b\n1.200;3\n", decimal=",").vectors.tolist() == [[1200, 3]]
    assert read_csv("a;b\n1.200;3\n", decimal=".").vectors.tolist() == [[1.2, 3]]
    spectra = "400,410,420\n.1,.5,.2\n.3,.1,.9\n.7,.2,.2\n"
    assert read_csv(spectra, header=True).columns == ("400", "410", "420")
    assert len(read_csv(spectra, header=False).vectors) == 4
    assert_array_equal(read_csv(CLEAN.encode("utf-16"), encoding="utf-16").vectors, VALUES)
    assert read_csv("x\n1,5\n2,5\n", separator=";").vectors.tolist() == [[1.5], [2.5]]


def test_one_column_of_decimal_commas_is_not_split(read_csv):
    with pytest.raises(InputError, match="--separator"):
        read_csv("size\n1,5\n2,25\n3,75\n")


def test_pandas_index_column_is_omitted(read_csv):
    pandas = pytest.importorskip("pandas")
    values = np.random.default_rng(0).normal(size=(5, 3))
    for index in (True, False):
        part = read_csv(pandas.DataFrame(values).to_csv(index=index))
        assert part.columns == ("0", "1", "2")
        assert_allclose(part.vectors, values, rtol=1e-12)


def test_a_last_row_called_max_is_data(read_csv):
    assert len(read_csv(CLEAN + "Max,3.5,3400\n").vectors) == 5


def test_error_after_the_sampled_rows_is_reported(read_csv):
    with pytest.raises(InputError, match="line 20002, column 'size'"):
        read_csv(HEADER + BODY * 5000 + "fir,2..5,3\n")
    with pytest.raises(InputError, match="line 20002 has 6 cells"):
        read_csv(HEADER + BODY * 5000 + "fir,2,5,3,4,5\n")


def test_missing_values_keep_their_rows(read_csv):
    part = read_csv("a,b,c\nNA,,3\n1,n/a,2\nNA,NA,NA\n4,5,\n6,?,7\n")
    is_missing = [[1, 1, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1], [0, 1, 0]]
    assert_array_equal(np.isnan(part.vectors), is_missing)


def test_identifiers_are_omitted_and_reported(read_csv):
    rows = "".join(f"{n},{100 + n % 2},{n * 7 % 5},{n}\n" for n in range(1, 9))
    part = read_csv("n,PatientID,grid,day\n" + rows)
    assert part.notes == ["using grid, day", "left out n, PatientID (identifiers)"]


def test_columns_are_chosen_by_name_number_range_or_pattern(read_csv):
    text = "f0,F1_a,f1_b,kind\n1,2,3,007\n6,5,4,NA\n"
    for columns in ("F1_A, f1_b", "2,3", "2-3", "f1_a:f1_b", "f1_*"):
        assert read_csv(text, columns).vectors.tolist() == [[2, 3], [5, 4]]
    part = read_csv(text, ignore="f0", label="KIND")
    assert (part.columns, part.labels) == (("F1_a", "f1_b"), ["007", ""])
    for columns, message in {"kin": "did you mean 'kind'", "5": "1 to 4", "3-2": "back"}.items():
        with pytest.raises(InputError, match=message):
            read_csv(text, columns)


@settings(max_examples=120)
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab ,;\t"\n=é', max_size=5).map("w{}w".format),
            st.floats(-1e9, 1e9).map(lambda value: round(value, 2)),
            st.none() | st.integers(-9999, 9999),
        ),
        min_size=1,
        max_size=8,
    ),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", ",,"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "A title\n\n"]),
)
def test_csv_writer_output_round_trips(read_csv, rows, marks, ending, title):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=marks[0], lineterminator=ending)
    writer.writerow(["name", "x", "y"])
    writer.writerows([name, f"{x:.2f}".replace(".", marks[1]), y] for name, x, y in rows)
    part = read_csv(title + file.getvalue(), "x,y", label="name")
    assert part.labels == [row[0] for row in rows]
    assert_allclose(part.vectors, np.array([row[1:] for row in rows], float), rtol=1e-14)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'0123,,;;\t "\n\n\n\r.-ex#', "NA", "1e999", "1,5", "True"])))
def test_arbitrary_text_gives_vectors_or_input_error(read_csv, tokens):
    try:
        part = read_csv("".join(tokens))
    except InputError:
        return
    assert part.vectors.shape[1] == len(part.columns)
    assert not np.isinf(part.vectors).any()


def test_export_escapes_formulas(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-a", "+a", "-1.5", -2, "a,\nb", None, np.nan]
    write_csv(tmp_path / "t.csv", ["=x", *"abcdefgh"], [cells])
    with (tmp_path / "t.csv").open(newline="") as file:
        header, row = csv.reader(file)
    assert header[0] == "'=x"
    assert row == ["'=1+1", "' @SUM(A1)", "'-a", "'+a", "-1.5", "-2", "a,\nb", "", ""]
    for cell in cells:
        columns = [["a", cell], [1.5, cell], [1, cell]]
        write_csv(tmp_path / "rows.csv", "=xy", zip(*columns, strict=True))
        write_csv_columns(tmp_path / "columns.csv", "=xy", columns)
        assert (tmp_path / "columns.csv").read_bytes() == (tmp_path / "rows.csv").read_bytes()


def test_the_vowel_tables_are_read_as_the_csv_module_reads_them(data):
    path = data / "vowels" / "hillenbrand1995.csv"
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = Table(path)
    assert table.read_text_column("ipa") == [row["ipa"] for row in rows]
    expected = [[float(row[name] or "nan") for name in ("f2", "f3_7")] for row in rows]
    assert_array_equal(table.read_numbers(["F2", "f3_7"]), expected)


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_pandas_default_header_above_integers(read_csv, column_count):
    pandas = pytest.importorskip("pandas")
    values = np.random.default_rng(0).integers(9, size=(4, column_count))
    assert_array_equal(read_csv(pandas.DataFrame(values).to_csv()).vectors, values)


@pytest.mark.parametrize(
    "text",
    [
        "site,2019,2021,2022\nx,1500,2500,2900\ny,2100,2300,2400\nz,1800,1900,2600\n",
        "site,2022,2019\nx,2500,2000\n",
        "0,1\n3,4\n2,2\n5,4\n",
        "dose,5,10,50\nx,30,12,7\ny,8,40,22\nz,51,9,14\n",
        "7,3,12\n6.5,2.5,9.1\n8.2,4.4,1.5\n",
        "950,410,700\n3,1,2\n5,9,4\n",
        "0\n.5\n.1\n.7\n.2\n.9\n.4\n",
    ],
)
def test_possible_numeric_header_requires_an_option(read_csv, text):
    with pytest.raises(InputError, match=r"line 1 .*--header or --no-header"):
        read_csv(text)
    row_count = text.count("\n")
    assert len(read_csv(text, header=True).vectors) == row_count - 1
    assert len(read_csv(text, header=False).vectors) == row_count


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("column", [0, 3])
@pytest.mark.parametrize("lines", [(2, 3), (3, 6), (4,), (3000, 3002)])
def test_stray_quotes_are_reported_with_their_line(read_csv, separator, column, lines):
    rows = [["site", "a", "b", "note"], *(["x", f"{i}.5", "2.5", "ok"] for i in range(3005))]
    for line in lines:
        rows[line - 1][column] = '"'
    with pytest.raises(InputError, match=f"line {lines[0]} has a quote"):
        read_csv("".join(separator.join(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    "row", ["x,<0.1,<0.2", ",<0.1,<0.2", ",n.d.,n.d.", "x,low,low", ",5%,6%", ",<trace,<trace"]
)
def test_invalid_first_row_is_not_skipped_as_units(read_csv, row):
    with pytest.raises(InputError, match=r"line 2, column 'size'.*is not a number"):
        read_csv(f"{HEADER}{row}\n{BODY}")


def test_cells_like_values_are_names_only_with_the_header_option(read_csv):
    with pytest.raises(InputError, match=r"line 1, column 2.*--header"):
        read_csv("x,<18,>65\n" + BODY)
    assert read_csv("x,<18,>65\n" + BODY, header=True).columns == ("<18", ">65")


@pytest.mark.parametrize("names", [("<OPEN>", "<HIGH>"), ("<b>size</b>", "mass"), ("~x", ">y")])
def test_names_may_start_with_a_comparison_sign(read_csv, names):
    part = read_csv(f"name,{','.join(names)}\n{BODY}")
    assert part.columns == names
    assert_array_equal(part.vectors, VALUES)


@pytest.mark.parametrize("cell", ["<LOD", "< MDL", ">=1e3", "<0.1 mg/l", "<detection limit"])
def test_censored_first_row_is_not_a_header(read_csv, cell):
    with pytest.raises(InputError, match=r"line 1, column 2.*is not a number"):
        read_csv(f"x,{cell},{cell}\n{BODY}")


def test_positions_and_ambiguous_marks_are_found_after_the_first_batch(read_csv):
    rows = '"name";"a";"b"\n' + '"x";7;950\n' * 9000
    with pytest.raises(InputError, match="line 9002, column 'b': the value is infinite"):
        read_csv(rows + "x;7;inf\n")
    with pytest.raises(InputError, match=r"line 9002: the mark in '-1\.200'"):
        read_csv(rows + "x;7;-1.200\n")


def test_column_named_no_is_omitted_only_if_it_is_a_row_number(read_csv):
    rows = "2.5,30\n3.5,44\n1.5,12\n"
    assert read_csv("CO,NO\n" + rows).columns == ("CO", "NO")
    assert read_csv("CO,flux_NO\n" + rows).columns == ("CO", "flux_NO")
    assert read_csv("CO,Sample no\n" + rows).columns == ("CO",)
    assert read_csv("CO,NO\n2.5,1\n3.5,2\n1.5,3\n").columns == ("CO",)
    with pytest.raises(InputError, match="'no' may be a measurement or a row number"):
        read_csv("co,no\n" + rows)


@pytest.mark.parametrize("run_file", ["r.npz", "r.cod"])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"a\tb\n1.200\t3.400\n950\t4.100\n1.100\t800\n", ["--decimal", ","]),
        (b"15,11\n12,14\n11,19\n17,12\n", ["--header"]),
        (b"2019,2020\n12,14\n11,19\n", ["--no-header"]),
        (b"x\n1,5\n2,5\n7,5\n", ["--separator", ";"]),
        (b"\xe4,b\n1,5\n2,7\n", ["--encoding", "cp1252"]),
    ],
)
def test_run_stores_table_options(cli, content, options, run_file):
    Path("t.csv").write_bytes(content)
    arguments = "--shape", "1x2", "--passes", 100, "--out", run_file, "--json"
    trained = cli("train", "t.csv", *options, *arguments).json
    mapped = cli("map", run_file, "t.csv", "--json").json
    for key in ("vectors", "columns", "quantisation_error"):
        assert mapped[key] == trained[key]


def test_stored_options_apply_to_report_and_do_not_override_another_dialect(cli):
    Path("t.tsv").write_text("ä\tb\n1.200\t3.400\n950\t4.100\n1.100\t800\n", "cp1252")
    Path("plain.csv").write_text("ä,b\n1200.0,3400\n950,4100\n1100,800\n", "utf-8")
    assert "--decimal" in cli("train", "t.tsv", "--encoding", "cp1252").error
    options = "--decimal", ",", "--encoding", "cp1252", "--shape", "1x2", "--passes", 100
    expected = cli("train", "t.tsv", *options, "--out", "r.npz", "--json").json
    for command in (["report", "r.npz"], ["map", "r.npz", "plain.csv"]):
        assert cli(*command, "--json").json["quantisation_error"] == expected["quantisation_error"]


def test_columns_with_other_names_are_not_matched_by_position(cli):
    for name, header in {
        "ab.csv": "a,b\n",
        "bc.csv": "b,c\n",
        "xy.csv": "x,y\n",
        "-.csv": "",
    }.items():
        Path("t" + name).write_text(header + "1.5,9.5\n8.5,2.5\n")
    assert cli("train", "tab.csv", "--shape", "1x2", "--out", "r.npz").status == 0
    assert "expected a, b" in cli("train", "tab.csv", "txy.csv", "--columns", "1-2").error
    assert "no column 'a'" in cli("train", "t-.csv", "tab.csv", "txy.csv").error
    assert "expected a, b" in cli("map", "r.npz", "tbc.csv", "--columns", "b,c").error
    assert "using x, y for a, b" in cli("map", "r.npz", "txy.csv", "--columns", "x,y").err


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_ambiguous_mark_after_the_sampled_rows_requires_an_option(read_csv, separator):
    text = ("a,b\n" + "950,800\n700,600\n" * 3000 + "1.200,500\n").replace(",", separator)
    with pytest.raises(InputError, match=r"line 6002.*'1.200'.*--decimal"):
        read_csv(text)
    assert read_csv(text, decimal=",").vectors[-1].tolist() == [1200, 500]
    assert read_csv(text.replace("1.200", "1.25")).vectors[-1].tolist() == [1.25, 500]


def test_column_of_mostly_failed_readings_is_not_omitted_as_text(read_csv):
    text = "a,b\n1,n.d.\n3,n.d.\n5,0.4\n7,n.d.\n2,n.d.\n"
    with pytest.raises(InputError, match="line 2, column 'b'"):
        read_csv(text)
    assert read_csv(text.replace("0.4", "ok").replace("n.d.", "error")).columns == ("a",)


def test_hard_link_to_an_input_is_read_once(cli):
    Path("a.csv").write_text(CLEAN)
    Path("b.csv").hardlink_to("a.csv")
    assert cli("train", "a.csv", "b.csv", "--shape", "1x2", "--json").json["vectors"] == 4


@pytest.mark.parametrize("years", [",2019,2020", "Year,1990,2020", "all,2019,2019"])
def test_years_below_a_header_are_skipped(read_csv, years):
    part = read_csv(f"{HEADER}{years}\nash,1.5,12\nelm,2.5,34\noak,3.5,9\n")
    assert_array_equal(part.vectors, [[1.5, 12], [2.5, 34], [3.5, 9]])
    assert "line 2 is not data, and was skipped" in part.notes


def test_years_distinguish_repeated_headings(read_csv):
    part = read_csv("site,sales,sales,cost\n,2019,2020,2020\nx,1500,2500,2900\ny,21,23,24\n")
    assert (part.columns, len(part.vectors)) == (("sales 2019", "sales 2020", "cost 2020"), 2)


@pytest.mark.parametrize(
    "body", ["1990,2001\n1985,2010\n1970,1999\n", "1990,2001\n900,3100\n2500,1200\n"]
)
def test_a_first_row_of_plausible_values_is_data(read_csv, body):
    assert len(read_csv(f"a,b\n{body}").vectors) == 3
