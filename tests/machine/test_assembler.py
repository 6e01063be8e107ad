"""The microcode language, and the effect of modified firmware on the cards."""

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuralrack import InputError, RackConfig
from neuralrack.host.controller.controller import Controller
from neuralrack.host.settings import Settings
from neuralrack.machine.assembler import assemble, disassemble, get_shipped_rom, shipped_source
from neuralrack.machine.job import Vectors
from neuralrack.machine.microcode import Routine

OTHER_ROUTINES = "".join(
    f"routine {name}\na = 0\nend\n" for name in ("search", "search_masked", "gains")
)


def make_source(*update):
    """Return source whose update routine has the lines `update`, starting at line 2."""
    return "\n".join(["routine update", *update, "end", OTHER_ROUTINES])


@pytest.mark.parametrize("rule", ["sign", "proportional"])
@pytest.mark.parametrize("variant", [("cityblock", False), ("euclidean", True)])
def test_shipped_firmware_disassembles_to_its_source(rule, variant):
    def get_code_lines(source):
        code = (line.split("#")[0].rstrip() for line in source.splitlines())
        return [line for line in code if line and not line.startswith("expects")]

    disassembly = disassemble(get_shipped_rom(rule, *variant))
    assert get_code_lines(disassembly) == get_code_lines(shipped_source(rule, *variant))


@st.composite
def control_words(draw):
    forms = ["{1}", "min({0}, {1})", "max({0}, {1})"]
    forms += [
        f"{{0}} {sign} {{1}}" for sign in ("+", "-", "*", ">>", "<<", "&", "|", "^", "<", ">")
    ]
    constant = str(draw(st.integers(-(2**16), 2**16 - 1)))
    target = draw(st.sampled_from(["a", "k", "flag", "best", "weight"]))
    left = draw(st.sampled_from(["b", "diff", "round", "neuron", "element", constant]))
    right = draw(st.sampled_from(["sum", "input", "gain", "largest", constant]))
    right = draw(st.sampled_from(["{}", "abs({})", "sign({})"])).format(right)
    condition = draw(st.sampled_from(["", " if flag", " if in_run"]))
    return f"{target} = {draw(st.sampled_from(forms)).format(left, right)}{condition}"


@hypothesis.settings(max_examples=60)
@given(st.lists(control_words(), min_size=3, max_size=3))
def test_control_words_survive_a_round_trip(statements):
    first, second, third = statements
    update = [first, "for neuron", "for element", second, "end", "end", "for element", third, "end"]
    rom = assemble(make_source(*update))
    assert [line.strip() for line in disassemble(rom).splitlines()][-10:-1] == update
    assert assemble(disassemble(rom)) == rom
    assert rom.clocks(Routine.UPDATE, slots=5, order=7) == 1 + 5 * 7 + 7


def test_control_word_encoding_matches_the_manual():
    image = assemble(make_source("for neuron", "a = base - abs(-2) if flag", "end")).image
    assert image[:8] == bytes([0, 0, 0, 1, 0, 2, 0, 3])
    word = f"{int.from_bytes(image[-6:]):048b}"
    assert (word[:4], word[10:16]) == ("0010", "001010")  # subtract; register 10
    assert (word[22:24], word[24:26], word[26:31]) == ("01", "01", "10011")
    assert word[31:] == "1" * 16 + "0"


def test_hexadecimal_constants_equal_decimal_constants():
    hexadecimal = make_source("a = b & 0xFF", "a = -0X10000", "a = 0x10 - abs(16)", "a = 010")
    decimal = make_source("a = b & 255", "a = -65536", "a = 16 - abs(16)", "a = 10")
    assert assemble(hexadecimal) == assemble(decimal)


def test_released_control_words_keep_their_encoding():
    forms = ["b", "b + k", "b - k", "b * k", "b >> k", "b & k", "b < k", "min(b, k)", "max(b, k)"]
    words = assemble(make_source(*(f"a = {form}" for form in [*forms, "b << k"]))).words[3:]
    assert [word.operation for word in words] == list(range(10))
    operands = ["weight", "guard", "diff", "input", "present", "gain", "neuron", "fraction"]
    operands += ["largest", "1", "byte_at_b"]
    words = assemble(make_source(*(f"a = {operand}" for operand in operands))).words[3:]
    assert [word.right for word in words] == list(range(23, 34))


def test_case_spacing_comments_and_line_endings_are_ignored():
    variant = make_source("\tA=Min( a,ABS( diff ) )  IF flag # why").replace("\n", "\r\n\r\n")
    assert assemble(variant) == assemble(make_source("a = min(a, abs(diff)) if flag"))


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (["a = wieght"], "line 2: unknown operand 'wieght'; did you mean 'weight'?"),
        (["a = 0", "input = a"], "line 3: 'input' is not writable"),
        (["halt"], "line 2: expected 'target = expression'"),
        (["a = a + b + k"], "'a + b + k' has 2 operations"),
        (["a = abs(input - weight)"], "the argument of abs() must be one operand"),
        (["a = min(a + 1, b)"], "min() takes two operands"),
        (["a = max(a)"], "max() takes two operands"),
        (["a = b if sum"], "unknown condition 'sum'; conditions are flag and in_run"),
        (["a = b if a < k"], "unknown condition 'a < k'"),
        (["if flag"], "there are no branches"),
        (["a += b"], "there is no '+='; write 'a = a + b'"),
        (["flag = a >= b"], "there is no operator '>='"),
        (["flag = a == b"], "there is no operator '=='"),
        (["a = a / 2"], "there is no operator '/'; '>>' divides"),
        (["a = ~b"], "there is no operator '~'"),
        (["a = a or b"], "there is no operator 'or'; write '|'"),
        (["a = -b"], "only a constant can be negated; write '0 - b'"),
        (["flag = abs(diff) > 4"], "only to the right operand; write '4 < abs(diff)'"),
        (["a = k * 0.5"], "'0.5' is not an integer constant"),
        (["a = 0xfg"], "'0xfg' is not an integer constant"),
        (["a = (b)"], "parentheses"),
        (["a = abs(b"], "unbalanced parentheses"),
        (["a = b;"], "unexpected character ';'"),
        (["a = b +"], "'+' has no right operand"),
        (["a = * b"], "'*' has no left operand"),
        (["a = b k"], "no operator between 'b' and 'k'"),
        (["a ="], "no expression after '='"),
        (["wieght = a"], "unknown target 'wieght'; did you mean 'weight'?"),
        (["for elements"], "unknown loop 'for elements'"),
        (["a = 0", "end", "end"], "line 4: 'end' has no open routine or loop"),
        (["a = 0", "end", "b = 0"], "line 4: 'b = 0' is outside a routine"),
        (["a = 0x10000"], "0x10000 does not fit the signed 17-bit constant field"),
        (["a = " + "9" * 5000], "does not fit the signed 17-bit constant field"),
        (["a = sqrt(b)"], "unknown function in 'sqrt(b)'"),
        (["weight = weight + 1"], "the weight memory is accessed twice in one clock"),
        (["a = input * present"], "the working memory is accessed twice"),
        (["a = 1 + 2"], "holds one constant, not [1, 2]"),
        (["a = 65536"], "does not fit the signed 17-bit constant field"),
        (["for element", "for neuron"], "line 3: 'for neuron' cannot be nested in 'for element'"),
        (["for neuron", "for neuron"], "cannot be nested in"),
        (["for neuron", "end"], "line 3: 'for neuron' is empty"),
        (["a = 0", "end", "routine update"], "line 4: routine update is defined twice"),
        (["a = 0", "end", "routine learn"], "line 4: expected 'routine' and one of"),
        (["a = 0"] * 1025, "line 1026: too many control words"),
    ],
)
def test_syntax_error_reports_its_line_number(update, message):
    with pytest.raises(InputError, match=r"^mine\.mc, line") as error:
        assemble(make_source(*update), "mine.mc")
    assert message in str(error.value)


def test_incomplete_firmware_is_rejected():
    with pytest.raises(InputError, match="routine update is missing"):
        assemble(OTHER_ROUTINES)
    with pytest.raises(InputError, match="'routine update' has no 'end'"):
        assemble(OTHER_ROUTINES + "routine update\na = 0")


def present_once(line="", replacement=""):
    """Present 100 to four neurons on two cards, with `line` of the sign firmware replaced."""
    source = shipped_source("sign")
    assert line in source
    init = np.array([[90] * 3, [110] * 3, [0] * 3, [255] * 3], np.uint8)
    settings = Settings((4,), 1, radius=0, init=init, rack=RackConfig(cards=2), engine="clocked")
    rom = assemble(source.replace(line, replacement, 1))
    run = Controller(settings, Vectors(np.full((1, 3), 100, np.uint8)), rom)
    return run.finish()[:, 0].tolist(), run.stats["cycles"]


@pytest.mark.parametrize(
    ("line", "replacement", "weights", "extra_clocks"),
    [
        ("a = k * sign(diff)", "a = k * sign(diff)", [91, 110, 0, 255], 0),
        ("a = k * sign(diff)", "a = k * diff", [100, 110, 0, 255], 0),
        ("a = k * sign(diff)", "a = k * sign(diff)\nb = a", [91, 110, 0, 255], 2 * 3),
        ("a = k * sign(diff)", "a = k | 0x6\na = a * k", [97, 110, 0, 255], 2 * 3),
        ("a = k * sign(diff)", "a = k ^ 3\na = a * k", [92, 110, 0, 255], 2 * 3),
        ("a = k * sign(diff)", "a = element - 5\na = a * k", [85, 110, 0, 255], 2 * 3),
        ("flag = sum < best", "flag = best > sum", [91, 110, 0, 255], 0),
        ("flag = sum < best", "a = sum - 1\nflag = a < best", [90, 109, 0, 255], 2),
    ],
)
def test_modified_firmware_changes_weights_or_clocks(line, replacement, weights, extra_clocks):
    assert present_once(line, replacement) == (weights, present_once()[1] + extra_clocks)


def test_modified_firmware_runs_on_the_clocked_engine():
    rom = assemble(shipped_source("sign").replace("k * sign(diff)", "k * diff"))
    run = Controller(Settings((2,), 1), Vectors(np.zeros((1, 1), np.uint8)), rom)
    assert run.settings.engine == "clocked"
