from itertools import pairwise

import numpy as np
import pytest

from neuralrack import InputError
from neuralrack.speech.labels import label_file_of, read_labels
from neuralrack.speech.phones import classify_phones

EXPECTED = [(0, 0.25, "ʃ"), (0.25, 0.5, "<b>&"), (0.75, 1, "ŋ")]
INTERVALS = [*EXPECTED[:2], (0.5, 0.75, ""), EXPECTED[2]]
TIERS = {"words": [(0, 1, "shing")], "phones": INTERVALS}


def build_textgrid(tiers=TIERS, short=False):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 1"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"']
        lines += ["xmin = 0", "xmax = 1", f"intervals: size = {len(intervals)}"]
        for index, (start, end, text) in enumerate(intervals, 1):
            lines += [
                f"intervals [{index}]:",
                f"xmin = {start}",
                f"xmax = {end}",
                f'text = "{text}"',
            ]
    if short:
        lines[3:] = [line.split(" ")[-1] for line in lines[3:] if not line.endswith("]:")]
    return "\n".join(lines)


def format_label_lines(ticks, suffix=""):
    return "".join(f"{a * ticks:.0f} {b * ticks:.0f} {label}{suffix}\n" for a, b, label in EXPECTED)


FILES = {
    "long.TextGrid": build_textgrid(),
    "short.textgrid": build_textgrid(short=True),
    "esps.lab": "separator ;\n#\n0.25 125 ʃ ; score 1\n\t0.5\t26\t<b>&\n\n0.75 125\n1.0 125 ŋ",
    "htk.lab": format_label_lines(1e7, " -12.5 word") + "///\n0 5 other\n",
    "wavesurfer.lab": "".join(f"{a:.2f} {b:.2f} {label}\n" for a, b, label in EXPECTED),
    "esps-gap.lab": "#\n0.25 125 ʃ\n0.5 125 <b>&\n0.75\n1.0 125 ŋ",
    "htk-gap.lab": "".join(f"{a * 1e7:.0f} {b * 1e7:.0f} {label}\n" for a, b, label in INTERVALS),
    "seconds-gap.lab": "".join(f"{a:.2f} {b:.2f} {label}\n" for a, b, label in INTERVALS),
    "TIMIT.PHN": format_label_lines(16_000),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_every_format_gives_the_same_segments(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    assert list(read_labels(tmp_path / name).segments) == EXPECTED
    assert label_file_of((tmp_path / name).with_suffix(".wav")).samefile(tmp_path / name)


@pytest.mark.parametrize("form", ["text", "short text", "chronological text"])
def test_textgrids_saved_by_praat_are_read(tmp_path, form):
    call = pytest.importorskip("parselmouth").praat.call
    labels = ["item [2]:", 'say "a" ! now', 'é "IntervalTier" xmin = 3', "two\nlines"]
    times = [-0.2, -1e-05, 0.3, 0.5, 1]
    grid = call("Create TextGrid", -0.2, 1, "tones phones", "tones")
    call(grid, "Insert point", 1, -0.1, "H*")
    for time in times[1:-1]:
        call(grid, "Insert boundary", 2, time)
    for number, label in enumerate(labels, 1):
        call(grid, "Set interval text", 2, number, label)
    call(grid, f"Save as {form} file", str(path := tmp_path / "a.TextGrid"))
    segments = read_labels(path).segments
    assert [segment.label for segment in segments] == [*labels[:3], "two lines"]
    assert [segment[:2] for segment in segments] == list(pairwise(times))


def test_negative_times_comments_and_points_spelt_time_are_read(tmp_path):
    text = build_textgrid({"phones": [(-0.2, 0.3, "a"), (0.3, 1, "b")]}).replace(
        "size = 1", "size = 2"
    )
    text += ' ! 1 "comment"\nitem [2]:\nclass = "TextTier"\nname = "tones"\nxmin = 0\nxmax = 1\n'
    text += 'points: size = 1\npoints [1]:\ntime = 0.5\nmark = "H"'
    (path := tmp_path / "a.TextGrid").write_text(text)
    assert read_labels(path).segments == ((-0.2, 0.3, "a"), (0.3, 1, "b"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, '"QUOTE') for name in (r'"\"QUOTE"', r"\"QUOTE", "'\"QUOTE'", r"\042QUOTE")),
        ('"a b" -12.5 "word"', "a b"),
        (r"a\ b -12.5", "a b"),
        (r"\303\251", "é"),
        (r"\\303", r"\303"),
        ("don't", "don't"),
        ('"a:', '"a:'),
        ("r\\", "r\\"),
    ],
)
def test_htk_names_are_unquoted_and_unescaped(tmp_path, name, expected):
    (path := tmp_path / "a.lab").write_text(f'0 3000000 {name}\n3000000 6000000 ""\n')
    assert read_labels(path).segments == ((0, 0.3, expected),)


@pytest.mark.parametrize("mark", ".,")
def test_audacity_labels_are_found_and_transcripts_are_not(tmp_path, mark):
    (path := tmp_path / "a.txt").write_text("0 46797 She had your dark suit\n")
    assert label_file_of(tmp_path / "a.wav") is None
    text = "0.000000\t0.250000\tsay r\\a\n\\\t100.000000\t900.000000\n0.250000\t0.500000\t\n"
    text += "0.500000\t0.500000\tpoint\n0.500000\t1.000000\tb\n"
    path.write_text(text.replace(".", mark))
    assert label_file_of(tmp_path / "a.wav") == path
    assert read_labels(path).segments == ((0, 0.25, "say r\\a"), (0.5, 1, "b"))


def test_audacity_labels_saved_by_a_spreadsheet_are_found(tmp_path):
    (path := tmp_path / "a.txt").write_text("0\t0.25\ta\n0.25\t1\tb\n")
    assert label_file_of(tmp_path / "a.wav") == path
    assert read_labels(path).segments == ((0, 0.25, "a"), (0.25, 1, "b"))


def test_label_lookup_by_time(tmp_path):
    (path := tmp_path / "a.phn").write_text(format_label_lines(8000), "utf-8")
    labels = read_labels(path, rate_hz=8000)
    assert labels.at(np.array([-1, 0, 0.25, 0.6, 0.99, 1])) == ["", "ʃ", "<b>&", "", "ŋ", ""]


def test_a_tier_can_be_chosen_and_may_have_times_with_exponents(tmp_path):
    tiers = {"Words": [(0, 5e-05, ""), (5e-05, 1, "a word")], "notes": INTERVALS}
    (path := tmp_path / "a.TextGrid").write_text(build_textgrid(tiers), "utf-8")
    assert read_labels(path, "words").segments == ((5e-05, 1, "a word"),)
    with pytest.raises(InputError, match="choose one of 'Words', 'notes'"):
        read_labels(path)
    with pytest.raises(InputError, match="did you mean 'notes'"):
        read_labels(path, "note")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.lab", "\n", "empty"),
        ("a.lab", "why were you away", "line 1: 'why' is not a time"),
        ("a.lab", "#\n0.5 125 a\n0.4 125 b", "line 3: the times run backwards"),
        ("a.lab", "#\n0,5 125 a", "line 2: '0,5' is not a time"),
        ("a.lab", "#\nnan 125 a", "line 2: 'nan' is not a time"),
        ("a.lab", "#\n0.5 a", "line 2: expected an end time, a colour"),
        ("a.lab", format_label_lines(16_000), "name it .phn"),
        ("a.phn", "0 100 a\n100", "line 2: expected a start, an end and a label"),
        ("a.phn", "0 100 é".encode("latin-1"), "not UTF-8"),
        ("a.lab", r"0 3000000 \351", "line 1: the octal escapes"),
        ("a.TextGrid", build_textgrid().replace("0.25", "0,25"), "expected a number, got '0,25'"),
        ("a.TextGrid", build_textgrid().replace("shing", 'a "b" c'), "line 18: .* not doubled"),
        ("a.TextGrid", build_textgrid().partition("item [2]")[0], "got the end of the file"),
        ("a.TextGrid", "hello", "not a TextGrid"),
        ("a.TextGrid", build_textgrid()[:-12], "line 38: the TextGrid is damaged or truncated"),
        ("a.TextGrid", build_textgrid(short=True)[:-10], "only 3 of its 4 intervals"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_labels(tmp_path / name)


def test_real_files_agree_across_their_forms(data):
    forms = [read_labels(path) for path in (data / "formats" / "rpraat").glob("H*.TextGrid")]
    assert len(forms) == 4
    assert all(form == forms[0] and len(form.segments) == 46 for form in forms)
    for grid in (data / "emu-ae").glob("*.TextGrid"):
        assert read_labels(grid).segments == read_labels(grid.with_suffix(".lab")).segments[1:]


@pytest.mark.parametrize(
    ("vowels", "continuants", "others"),
    [
        ("AA1 IH0 ER", "V NG S", "Y T sil sp"),
        ("V @: ai {", "N S D v", "j t H# Om sil"),
        ("aː ə ˈɛ̃ aa y", "ŋ ʃ θ", "t͡ʃ w spn <b>& _"),  # noqa: RUF001
    ],
)
def test_phones_are_classified_in_each_alphabet(vowels, continuants, others):
    labels = f"{vowels} {continuants} {others}".split()
    assert classify_phones(labels) == (vowels.split(), continuants.split())
