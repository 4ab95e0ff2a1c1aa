"""Formulas as LaTeX."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from itertools import pairwise, starmap
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from wellposed.declaration import labels
from wellposed.declaration.labels import Axes
from wellposed.expressions.operations import BY_NAME
from wellposed.typeset.formula import Formula, negated
from wellposed.typeset.symbols import decimal, symbol, word

_RELATION, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_BINDING = {"relation": _RELATION, "sum": _SUM, "cases": _SUM}
_BINDING |= dict.fromkeys(("product", "matmul", "gradient", "integral"), _PRODUCT)
_BINDING |= dict.fromkeys(("power", "transpose", "divide"), _POWER)
_RAISED = ("sumsqr", "inv", "diff")  # calls that need parentheses under a superscript

SIGNS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "<": "<", ">": ">"}
_CALLS = {
    "dot": r"\left\langle # \right\rangle",
    "sumsqr": r"\left\| # \right\|^{2}",
    "norm_1": r"\left\| # \right\|_{1}",
    "norm_2": r"\left\| # \right\|",
    "norm_fro": r"\left\| # \right\|_{F}",
    "norm_inf": r"\left\| # \right\|_{\infty}",
    "det": r"\det",
    "mmin": r"\min",
    "mmax": r"\max",
}


def _parenthesized(source: str) -> str:
    tall = any(macro in source for macro in (r"\frac", r"\begin", r"\left", "^"))
    return rf"\left({source}\right)" if tall else f"({source})"


def _number(value: float) -> str:
    """Exact fractions that no short decimal can show, and pi, are written as such."""
    if not math.isfinite(value) or float(f"{value:.6g}") == value:
        return decimal(value)
    for unit, letter in [(1.0, ""), (math.pi, r"\pi")]:
        ratio = Fraction(abs(value) / unit).limit_denominator(12)
        if ratio.numerator < 100 and math.isclose(ratio * unit, abs(value), rel_tol=1e-15):
            above = f"{'' if letter and ratio.numerator == 1 else ratio.numerator}{letter}"
            whole = ratio.denominator == 1
            return "-" * (value < 0) + (
                above if whole else rf"\tfrac{{{above}}}{{{ratio.denominator}}}"
            )
    return decimal(value)


def label(key: Hashable) -> str:
    return str(key) if isinstance(key, Integral) else word(labels.text(key))


def _axis(axis: Any, index: pd.Index | None) -> str:
    def entry(k: int) -> str:
        return str(k) if index is None else label(index[k])

    if axis is None or isinstance(axis, str):
        return r"\bullet" if axis is None else symbol(axis)
    if len(axis) == 1:
        return entry(axis[0])
    if isinstance(axis, range) and axis.step == 1:
        return rf"{entry(axis[0])}{{..}}{entry(axis[-1])}"
    listed = (
        map(entry, axis) if len(axis) <= 6 else [*map(entry, axis[:2]), r"\dots", entry(axis[-1])]
    )
    return f"({','.join(listed)})"


def bracket(rows: Iterable[str]) -> str:
    return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"


def tupled(entries: Iterable[str], axes: Axes) -> str:
    """A vector in one line, with its labels."""
    if not axes or axes[0] is None:
        return f"({', '.join(entries)})"
    pairs = (rf"{label(key)}\colon {entry}" for key, entry in zip(axes[0], entries, strict=True))
    return "(" + r",\; ".join(pairs) + ")"


def matrix(rows: list[list[str]], axes: Axes) -> str:
    """A matrix, or a table if it has labels."""
    if not axes:
        return bracket(map(" & ".join, rows))
    down, across = (range(n) if a is None else a for a, n in zip(axes, np.shape(rows), strict=True))
    head = " & ".join(["", *map(label, across)])
    body = r" \\ ".join(" & ".join([label(k), *row]) for k, row in zip(down, rows, strict=True))
    return rf"\begin{{array}}{{l|{'r' * len(across)}}} {head} \\ \hline {body} \end{{array}}"


class Writer:
    """Writes formulas. `symbols` gives the LaTeX of names that have their own."""

    def __init__(self, symbols: Mapping[str, str]) -> None:
        self.symbols = dict(symbols)

    def name(self, name: str) -> str:
        return self.symbols.get(name) or symbol(name)

    def terms(self, formula: Formula, *, first: bool = True) -> list[str]:
        """The terms of a sum, each with its sign. With `first`, a leading + is left out."""
        terms = [
            f"- {self.operand(negated(term), _PRODUCT)}"
            if term.negative
            else f"+ {self.operand(term, _PRODUCT)}"
            for term in (formula.args if formula.kind == "sum" else (formula,))
        ]
        if first and formula.kind != "sum":
            return [self.write(formula)]
        return [terms[0].removeprefix("+ ") if first else terms[0], *terms[1:]]

    def operand(self, formula: Formula, least: int = _POWER) -> str:
        source = self.write(formula)
        binding = _SUM if formula.negative else _BINDING.get(formula.kind, _ATOM)
        if formula.kind == "call" and formula.data in _RAISED:
            binding = _POWER
        if formula.kind == "number" and not formula.negative and "^" in source:
            binding = _PRODUCT
        if formula.kind == "name" and "^" in source:
            binding = _POWER
        return source if binding >= least else _parenthesized(source)

    def _juxtaposed(self, factors: list[str]) -> str:
        joined = factors[0]
        for before, factor in pairwise(factors):
            words = any(part.startswith(r"\mathrm") for part in (before, factor))
            joined += (r" \cdot " if words or factor[0].isdigit() else r"\,") + factor
        return joined

    def _product(self, formula: Formula) -> str:
        arrays = [arg for arg in formula.args if not arg.scalar]
        scalars = formula.args[: len(formula.args) - len(arrays)]
        factors = [
            self.operand(arg, _PRODUCT if arg is formula.args[-1] else _POWER) for arg in scalars
        ]
        if arrays:
            least = _PRODUCT if len(arrays) == 1 else _POWER
            factors.append(r" \odot ".join(self.operand(arg, least) for arg in arrays))
        size = abs(formula.data)
        if size != 1:
            factors.insert(0, r"\tfrac{1}{2}" if size == 0.5 else _number(size))
        return "-" * formula.negative + self._juxtaposed(factors)

    def _call(self, name: str, args: tuple[Formula, ...]) -> str:
        inside = ", ".join(map(self.write, args))
        if name == "inv":
            return f"{self.operand(args[0], _ATOM)}^{{-1}}"
        if name == "diff":
            return rf"\Delta {self.operand(args[0], _ATOM)}"
        if name == "kron":
            return _parenthesized(r" \otimes ".join(map(self.operand, args)))
        written = BY_NAME[name].latex if name in BY_NAME else _CALLS.get(name, "")
        if "#" in written:
            return written.replace("#", inside)
        operator = self.symbols.get(name) or written or word(name)
        return operator + _parenthesized(inside)

    def _stack(self, formula: Formula) -> str:
        def row(part: Formula) -> str:
            if part.kind == "stack" and part.data == "columns":
                return " & ".join(map(self.write, part.args))
            return r"\vdots" if part.kind == "dots" else self.write(part)

        return bracket(map(row, formula.args if formula.data == "rows" else [formula]))

    def write(self, formula: Formula) -> str:
        args, data = formula.args, formula.data
        match formula.kind:
            case "number":
                return _number(data)
            case "name":
                return self.name(data)
            case "dots":
                return r"\cdots"
            case "ones":
                rows, columns = formula.shape
                return r"\mathbf{1}" * (rows > 1) + r"\mathbf{1}^{\top}" * (columns > 1)
            case "sum":
                return " ".join(self.terms(formula))
            case "product":
                return self._product(formula)
            case "matmul":
                return self._juxtaposed([self.operand(arg) for arg in args])
            case "divide" if min(args[1].shape) > 1:
                return _parenthesized(r" \oslash ".join(map(self.operand, args)))
            case "divide":
                return rf"\frac{{{self.write(args[0])}}}{{{self.write(args[1])}}}"
            case "power":
                entrywise = r"\circ " * (min(args[0].shape) > 1)
                return f"{self.operand(args[0], _ATOM)}^{{{entrywise}{self.write(args[1])}}}"
            case "transpose":
                return rf"{self.operand(args[0], _ATOM)}^{{\top}}"
            case "index":
                base = self.operand(args[0], _ATOM)
                if set(data) <= {"i", "j"} and (own := re.fullmatch(r"(\{[^_]+_\{[^_^]*)\}", base)):
                    return f"{own[1]},{','.join(data)}}}"
                if args[0].kind in ("name", "index") and re.search(r"(?<!\\)_", base):
                    base = f"({base})"
                return f"{base}_{{{','.join(starmap(_axis, formula.subscripts()))}}}"
            case "relation":
                return f" {SIGNS[data]} ".join(self.operand(arg, _SUM) for arg in args)
            case "keyword":
                return f"{symbol(data)}{{=}}{self.write(args[0])}"
            case "stack":
                return self._stack(formula)
            case "cases":
                test, then, otherwise = map(self.write, args)
                branches = rf"{then} & \text{{if }} {test} \\ {otherwise} & \text{{otherwise}}"
                return rf"\begin{{cases}} {branches} \end{{cases}}"
            case "rate" if args[0].kind == "name" and r"\mathrm" not in self.write(args[0]):
                return rf"\dot{{{self.write(args[0])}}}"
            case "rate":
                return rf"\frac{{d\,{self.operand(args[0])}}}{{d{self.write(args[1])}}}"
            case "integral":
                time, begin, end = map(self.write, args[1:])
                return rf"\int_{{{begin}}}^{{{end}}} {self.operand(args[0], _PRODUCT)} \, d{time}"
            case "at" if args[0].kind in ("name", "index"):
                return self.write(args[0]) + _parenthesized(self.write(args[2]))
            case "at":
                body, time, when = map(self.write, args)
                return rf"\left[{body}\right]_{{{time} = {when}}}"
            case "gradient":
                return rf"\nabla_{{{self.write(args[0])}}} {self.operand(args[1])}"
        return self._call(data, args)
