"""An expression by itself, in the notation of the models."""

from collections.abc import Sequence

import casadi as ca
import pandas as pd

from wellposed.declaration.parts import Parts
from wellposed.typeset.formula import Formula
from wellposed.typeset.latex import SIGNS, Writer, label
from wellposed.typeset.model_page import listed
from wellposed.typeset.reader import Reader
from wellposed.typeset.text import text

_WIDTH = 100


def _read(parts: Sequence[ca.MX | str]) -> list[Formula | str]:
    """An expression, or two around a sign. One that is too long is a function of its symbols."""
    sides = [ca.MX(side) for side in parts[::2]]
    reader = Reader(Parts(""), [symbol for side in sides for symbol in ca.symvar(side)])

    def formula(side: ca.MX) -> Formula:
        if side.is_constant() and side.numel():
            return reader.array(side.to_DM().full())
        return reader.read(side) or reader.summary("expression", side)

    first, *second = reader.matched(*map(formula, sides))
    return [first, *parts[1:2], *second]


def brief(*parts: ca.MX | str) -> str:
    """One short line."""
    line = " ".join(item if isinstance(item, str) else text(item) for item in _read(parts))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."


def typeset(
    parts: Sequence[ca.MX | str], shape: Sequence[int], axes: Sequence[pd.Index | None]
) -> str:
    """LaTeX for a notebook, with the length or the labels of each axis."""
    write = Writer({}).write
    source = " ".join(SIGNS[i] if isinstance(i, str) else write(i) for i in _read(parts))
    sizes = [
        str(size)
        if axis is None
        else rf"\{{{listed([*map(label, axis[:-1][:7]), *map(label, axis[-1:])])}\}}"
        for size, axis in zip(shape, axes, strict=True)
    ]
    word = "of shape" if all(axis is None for axis in axes) else "over"
    note = rf" \qquad \text{{{word} }} " + r" \times ".join(sizes)
    return rf"$\displaystyle {source}{note * bool(shape)}$"
