"""One control word as source text: its parser, its syntax errors and its disassembly."""

import re
from itertools import pairwise

from ..errors import InputError, suggest_match
from .card import Register
from .microcode import CONSTANT_BITS, Condition, ControlWord, Modifier, Operand, Operation

_OPERATORS = {
    "+": Operation.ADD,
    "-": Operation.SUBTRACT,
    "*": Operation.MULTIPLY,
    ">>": Operation.SHIFT_RIGHT,
    "<<": Operation.SHIFT_LEFT,
    "&": Operation.AND,
    "|": Operation.OR,
    "^": Operation.XOR,
    "<": Operation.LESS,
    ">": Operation.GREATER,
}
_OPERATIONS = {
    **{operation: f"{{left}} {symbol} {{right}}" for symbol, operation in _OPERATORS.items()},
    Operation.MIN: "min({left}, {right})",
    Operation.MAX: "max({left}, {right})",
    Operation.MOVE: "{right}",
}
_MODIFIERS = {Modifier.NONE: "{}", Modifier.MAGNITUDE: "abs({})", Modifier.SIGN: "sign({})"}
_CONDITIONS = {Condition.ALWAYS: "", Condition.FLAG: " if flag", Condition.IN_RUN: " if in_run"}

_UNNAMED = {"ADDRESS", "DATA", "COMMAND", "CONSTANT"}  # source text has no name for these
_CODES = {o.name.lower(): int(o) for o in (*Register, *Operand) if o.name not in _UNNAMED}
_NAMES = {code: name for name, code in _CODES.items()}
_WRITABLE = (
    *("a", "b", "k", "sum", "flag", "best", "winner"),
    *("weight", "guard", "diff", "gain", "byte_at_b"),
)
# Assumption: three single-ported memory banks, so a control word may access each once.
_BANKS = {
    "weight": "weight",
    "guard": "weight",
    "diff": "difference",
    "input": "working",
    "present": "working",
    "gain": "working",
}

# Operators of other languages, and what replaces each.
_UNSUPPORTED_OPERATORS = {
    "<=": "'x <= y' is 1 minus 'x > y'",
    ">=": "'x >= y' is 1 minus 'x < y'",
    "==": "'x ^ y' is 0 where x equals y",
    "!=": "'x ^ y' is 0 where x equals y",
    "/": "'>>' divides by a power of two",
    "//": "'>>' divides by a power of two",
    "%": "'&' gives the remainder by a power of two",
    "**": "'x * x' is a square",
    "~": "'x ^ -1' inverts every bit",
    **dict.fromkeys(("!", "not"), "'x ^ 1' inverts a comparison's result"),
    **dict.fromkeys(("&&", "and"), "write '&'"),
    **dict.fromkeys(("||", "or"), "write '|'"),
    "xor": "write '^'",
}
# The operator that gives the same result with the operands exchanged.
_MIRRORED_OPERATORS = {"<": ">", ">": "<"} | {symbol: symbol for symbol in "+*&|^"}
_TOKEN = re.compile(r"(?:(?<![\w)])-)?[\w.]+|[<>=!]=|<<|>>|\*\*|//|&&|\|\||\S")


def _compile_pattern(template: str) -> re.Pattern[str]:
    operands = {"left": r"(?P<left>-?\w+)", "right": r"(?P<right>-?\w+|\w+\(-?\w+\))"}
    escaped = re.escape(template.replace(" ", "")).replace(r"\{", "{").replace(r"\}", "}")
    return re.compile(escaped.format(**operands))


_PATTERNS = {operation: _compile_pattern(template) for operation, template in _OPERATIONS.items()}


def _parse_constant(text: str) -> int:
    if not re.fullmatch(r"-?([0-9]+|0x[0-9a-f]+)", text):
        raise InputError(f"{text!r} is not an integer constant, such as 255 or 0xff")
    limit = 1 << CONSTANT_BITS - 1
    value = int(text, 16 if "x" in text else 10) if len(text) < 32 else limit
    if not -limit <= value < limit:
        raise InputError(
            f"{text:.32} does not fit the signed {CONSTANT_BITS}-bit constant field, "
            f"which holds {-limit} to {limit - 1}"
        )
    return value


def _encode_operand(text: str, constants: set[int]) -> int:
    """Return the operand's code. A literal is also added to `constants`."""
    if re.match(r"-?[0-9.]", text):
        constants.add(_parse_constant(text))
        return Operand.CONSTANT
    if text.startswith("-"):
        raise InputError(f"only a constant can be negated; write '0 - {text[1:]}'")
    if text not in _CODES:
        raise InputError(f"unknown operand {text!r}{suggest_match(text, _CODES)}")
    return _CODES[text]


def _check_tokens(tokens: list[str]) -> None:
    for token in tokens:
        if token in _UNSUPPORTED_OPERATORS:
            raise InputError(f"there is no operator {token!r}; {_UNSUPPORTED_OPERATORS[token]}")
        if "." in token:
            _encode_operand(token, set())
        if not (token in _OPERATORS or token in "()," or re.match(r"-?\w", token)):
            raise InputError(f"unexpected character {token!r}")
    if tokens.count("(") != tokens.count(")"):
        raise InputError("unbalanced parentheses")
    for first, second in pairwise(["=", *tokens, "="]):
        if first in _OPERATORS and second in ("=", ")", ",", *_OPERATORS):
            raise InputError(f"{first!r} has no right operand")
        if second in _OPERATORS and first in "=(,":
            raise InputError(f"{second!r} has no left operand")
        if re.search(r"[\w)]$", first) and re.match(r"\w", second):
            raise InputError(f"no operator between {first!r} and {second!r}")
        if second == "(" and first not in ("abs", "sign", "min", "max"):
            if first[-1].isalnum():
                raise InputError(f"unknown function {first}(); expected abs, sign, min or max")
            raise InputError("parentheses cannot group: a control word has one operation")


def _describe_syntax_error(expression: str, compact: str) -> str:
    """Find why an expression with valid tokens matches no operation."""
    tokens = _TOKEN.findall(compact)
    _check_tokens(tokens)
    if call := re.search(r"(abs|sign)\((?!-?\w+\))", compact):
        return f"the argument of {call[1]}() must be one operand; compute it in an earlier word"
    if call := re.search(r"(min|max)\((?![^,]+,[^,]+\))|(min|max)\([^,]*\w[-+*&|^<>]", compact):
        return f"{call[1] or call[2]}() takes two operands, separated by a comma"
    operators = [token for token in tokens if token in _OPERATORS or token in ("min", "max")]
    if len(operators) > 1:
        return f"{expression!r} has {len(operators)} operations, and a control word has one"
    if operators and (call := re.match(r"(?:min\(|max\()?((abs|sign)\(-?\w+\))", compact)):
        message = f"{call[2]}() applies only to the right operand"
        if operators[0] in _MIRRORED_OPERATORS and tokens[-1] != ")":
            return f"{message}; write '{tokens[-1]} {_MIRRORED_OPERATORS[operators[0]]} {call[1]}'"
        return message
    return f"{expression!r} is not one operation"


def _check_target(target: str, expression: str) -> None:
    if compound := re.fullmatch(r"(\w+) ?([-+*&|^]|<<|>>)", target):
        name, symbol = compound.groups()
        raise InputError(f"there is no '{symbol}='; write '{name} = {name} {symbol} {expression}'")
    if target not in _CODES:
        raise InputError(f"unknown target {target!r}{suggest_match(target, _WRITABLE)}")
    if target not in _WRITABLE:
        raise InputError(f"{target!r} is not writable; the targets are {', '.join(_WRITABLE)}")


def parse_word(line: str) -> ControlWord:
    """Parse a line in lower case, with single spaces and no comment."""
    if re.match(r"(if|else|while|goto)\b", line):
        raise InputError("there are no branches; end an assignment with 'if flag' or 'if in_run'")
    condition = max(c for c, suffix in _CONDITIONS.items() if line.endswith(suffix))
    statement = line.removesuffix(_CONDITIONS[condition])
    target, equals, expression = map(str.strip, statement.partition("="))
    if not equals:
        raise InputError(f"expected 'target = expression', a loop or 'end', not {line!r}")
    _check_target(target, expression)
    if not expression:
        raise InputError("no expression after '='")
    if unknown := re.search(r"\bif\b ?(.*)", expression):
        raise InputError(f"unknown condition {unknown[1]!r}; conditions are flag and in_run")
    compact = re.sub(r" ?([^\w ]) ?", r"\1", expression)
    for operation, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(compact):
            left, right = match.groupdict().get("left"), match["right"]
            return _encode_word(operation, target, left, right)._replace(condition=condition)
    raise InputError(_describe_syntax_error(expression, compact))


def _encode_word(operation: Operation, target: str, left: str | None, term: str) -> ControlWord:
    """`term` is the right operand, with its modifier if it has one."""
    right = term.rstrip(")").rpartition("(")[2]
    modifier = next((m for m, form in _MODIFIERS.items() if form.format(right) == term), None)
    if term.startswith(("min(", "max(")):
        raise InputError(f"{term[:3]}() takes two operands, separated by a comma")
    if modifier is None:
        raise InputError(f"unknown function in {term!r}; expected abs() or sign()")
    banks = [_BANKS[name] for name in (target, left, right) if name in _BANKS]
    if conflicts := [bank for bank in banks if banks.count(bank) > 1]:
        names = [name for name in (target, left, right) if _BANKS.get(name or "") == conflicts[0]]
        raise InputError(
            f"the {conflicts[0]} memory is accessed twice in one clock, by {names[0]} and "
            f"{names[1]}; copy one to a register first"
        )
    indirect_count = (target, left, right).count("byte_at_b")
    if indirect_count and indirect_count + len(banks) > 1:
        raise InputError("byte_at_b may address any memory, so it must be the word's only access")
    constants: set[int] = set()
    left_code = Operand.CONSTANT if left is None else _encode_operand(left, constants)
    codes = left_code, _encode_operand(right, constants)
    if len(constants) > 1:
        raise InputError(f"a control word holds one constant, not {sorted(constants)}")
    return ControlWord(operation, _CODES[target], *codes, modifier, constant=sum(constants))


def disassemble_word(word: ControlWord) -> str:
    left, right = (_NAMES.get(code, word.constant) for code in (word.left, word.right))
    term = _MODIFIERS[Modifier(word.modifier)].format(right)
    expression = _OPERATIONS[Operation(word.operation)].format(left=left, right=term)
    return f"{_NAMES[word.target]} = {expression}{_CONDITIONS[Condition(word.condition)]}"
