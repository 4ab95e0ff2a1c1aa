"""The expressions of an .nl file, which are in prefix notation, as CasADi expressions."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import casadi as ca

from wellposed.expressions.graph import folded
from wellposed.expressions.operations import BY_NAME, TABLE
from wellposed.interchange.nl_records import Records

# A float is a constant, an int a variable, and a pair an operator and its number of operands.
Prefix = list[float | int | tuple[Callable[..., ca.MX], int]]
_LISTED = -1  # The number of operands follows the operator.
_PIECEWISE = 64


def _folded(name: str) -> Callable[..., ca.MX]:
    return lambda *operands: folded(BY_NAME[name].build, operands)


total, _all, times = _folded("add"), _folded("logic_and"), BY_NAME["mul"].build


def _truncate(x: ca.MX) -> ca.MX:
    return ca.sign(x) * ca.floor(ca.fabs(x))


def _round(x: ca.MX) -> ca.MX:
    """To the nearest integer, and from a tie to the even one."""
    up = ca.floor(x + 0.5)
    return up - (up - x == 0.5) * ca.fabs(ca.fmod(up, 2))


def _piecewise(*operands: ca.MX) -> ca.MX:
    """Slopes with the breakpoints between them, then the argument. The value at 0 is 0."""
    slopes, breakpoints, x = operands[::2], operands[1:-1:2], operands[-1]
    hinges = (
        (after - before) * (ca.fmax(x - at, 0) - ca.fmax(-at, 0))
        for (before, after), at in zip(pairwise(slopes), breakpoints, strict=True)
    )
    return total(slopes[0] * x, *hinges)


_OPERATORS: dict[int, tuple[Callable[..., ca.MX], int]] = {
    **{code: (op.build, op.arity) for op in TABLE for code in op.nl},
    6: (lambda a, b: ca.fmax(a - b, 0), 2),  # a less b
    11: (_folded("fmin"), _LISTED),
    12: (_folded("fmax"), _LISTED),
    28: (lambda a, b: a >= b, 2),
    29: (lambda a, b: a > b, 2),
    35: (ca.if_else, 3),
    54: (total, _LISTED),
    55: (lambda a, b: _truncate(a / b), 2),  # a div b
    57: (lambda x, places: _round(x * 10**places) / 10**places, 2),
    58: (lambda x, places: _truncate(x * 10**places) / 10**places, 2),
    59: (total, _LISTED),  # count
    60: (lambda value, *items: total(ca.MX(0), *(item == value for item in items)), _LISTED),
    63: (lambda most, count: count <= most, 2),
    _PIECEWISE: (_piecewise, _LISTED),
    67: (lambda least, count: count < least, 2),
    70: (_all, _LISTED),
    71: (_folded("logic_or"), _LISTED),
    72: (ca.if_else, 3),  # implies, else
    73: (lambda a, b: ca.logic_not(a) == ca.logic_not(b), 2),
    74: (lambda *items: _all(ca.MX(1), *(a != b for a, b in combinations(items, 2))), _LISTED),
}
_REFUSED = {56: "precision", 61: "numberof over strings", 65: "if-then-else over strings"}
_CONSTANTS = {"n": "d", "l": "i", "s": "h"}


def parse(records: Records, known: Callable[[int], bool]) -> Prefix:
    """One expression. `known` tells whether a variable's number may be used here."""
    prefix: Prefix = []
    missing = 1
    while missing:
        letter, missing = records.letter(), missing - 1
        if letter == "o":
            (code,) = records.fields("i")
            if code not in _OPERATORS:
                name = f" ({_REFUSED[code]})" if code in _REFUSED else ""
                raise ValueError(f"the operator o{code}{name} is not supported")
            operator, count = _OPERATORS[code]
            if count == _LISTED:
                (count,) = records.record("i")
                if count < 1:
                    raise ValueError(f"the operator o{code} has {count} operands")
                count *= 2 if code == _PIECEWISE else 1
            prefix.append((operator, count))
            missing += count
        elif letter == "v":
            (index,) = records.fields("i")
            if not known(index):
                raise ValueError(f"the variable v{index} is not defined")
            prefix.append(index)
        elif letter in _CONSTANTS:
            prefix.append(float(records.fields(_CONSTANTS[letter])[0]))
        elif letter in "fh":
            raise ValueError("imported functions and their strings are not supported")
        else:
            raise ValueError(f"an expression is incomplete: {letter!r} cannot continue it")
    return prefix


def constant(prefix: Prefix) -> float | None:
    """The value of an expression that is one finite number."""
    first = prefix[0]
    return first if isinstance(first, float) and math.isfinite(first) else None


def build(prefix: Prefix, variables: Sequence[ca.MX] | dict[int, ca.MX]) -> ca.MX:
    """The expression in these symbols. No recursion, so that any depth will do."""
    stack: list[ca.MX] = []
    for item in reversed(prefix):
        if isinstance(item, tuple):
            operator, count = item
            stack[-count:] = [operator(*stack[: -count - 1 : -1])]
        else:
            stack.append(ca.MX(item) if isinstance(item, float) else variables[item])
    return stack[0]
