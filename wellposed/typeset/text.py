"""Formulas as the Python that would declare them."""

from itertools import starmap
from typing import Any

import pandas as pd

from wellposed.declaration import labels
from wellposed.typeset.formula import Formula, negated

_RELATION, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_BINDING = {"relation": _RELATION, "sum": _SUM, "power": _POWER}
_BINDING |= dict.fromkeys(("product", "matmul", "divide"), _PRODUCT)


def _operand(formula: Formula, least: int) -> str:
    binding = _SUM if formula.negative else _BINDING.get(formula.kind, _ATOM)
    return text(formula) if binding >= least else f"({text(formula)})"


def _axis(axis: Any, index: pd.Index | None) -> str:
    if axis is None or isinstance(axis, str):
        return axis or ":"
    step = f":{axis.step}" if isinstance(axis, range) and axis.step > 1 else ""
    if index is not None:
        run = isinstance(axis, range)
        keys = index[[axis[0], axis[-1]] if run and len(axis) > 1 else list(axis)].tolist()
        keys = [repr(labels.text(key) if isinstance(key, pd.Timestamp) else key) for key in keys]
        return ":".join(keys) + step if run else f"[{', '.join(keys)}]"
    if isinstance(axis, range):
        return f"{axis.start or ''}:{axis.stop}{step}" if len(axis) > 1 else str(axis.start)
    return str(list(axis))


def _cells(row: Formula) -> tuple[Formula, ...]:
    return row.args if (row.kind, row.data) == ("stack", "columns") else (row,)


def text(formula: Formula) -> str:
    """One line, with CasADi's names for functions, and lists for arrays that are written out."""
    args, data = formula.args, formula.data
    match formula.kind:
        case "number":
            return f"{data:.6g}"
        case "name":
            return str(data)
        case "dots":
            return "..."
        case "ones":
            return f"ones{formula.shape}"
        case "sum":
            rest = (
                f" - {_operand(negated(term), _PRODUCT)}"
                if term.negative
                else f" + {_operand(term, _PRODUCT)}"
                for term in args[1:]
            )
            return _operand(args[0], _SUM) + "".join(rest)
        case "product":
            factor = {1: "", -1: "-"}.get(data, f"{data:.6g} * ")
            least = _PRODUCT if len(args) == 1 else _POWER
            return factor + " * ".join(_operand(arg, least) for arg in args)
        case "matmul" if len(args) == 2 and args[0].kind == "ones" and args[0].shape[0] == 1:
            return f"sum({text(args[1])})"
        case "matmul" if len(args) == 2 and args[1].kind == "ones" and args[1].shape[1] == 1:
            turned = args[0].kind == "transpose"
            return f"sum({text(args[0].args[0] if turned else args[0])}, axis={int(not turned)})"
        case "matmul":
            return " @ ".join(_operand(arg, _POWER) for arg in args)
        case "divide":
            return f"{_operand(args[0], _PRODUCT)} / {_operand(args[1], _POWER)}"
        case "power":
            return "**".join(_operand(arg, _ATOM) for arg in args)
        case "transpose":
            return f"{_operand(args[0], _ATOM)}.T"
        case "index":
            axes = [index for index in args[0].axes if index is not None]
            plain = not axes or (formula.scalar and all(a.inferred_type == "string" for a in axes))
            where = ", ".join(starmap(_axis, formula.subscripts()))
            return f"{_operand(args[0], _ATOM)}{'' if plain else '.loc'}[{where}]"
        case "stack" if data == "rows" and all(c.scalar for row in args for c in _cells(row)):
            rows = (text(r) if r.scalar else f"[{', '.join(map(text, _cells(r)))}]" for r in args)
            return f"[{', '.join(rows)}]"
        case "rate":
            return f"d {_operand(args[0], _ATOM)}/d{text(args[1])}"
        case "integral":
            return f"integral({text(args[0])})"
        case "at":
            return f"{_operand(args[0], _ATOM)}({text(args[1])}={text(args[2])})"
        case "keyword":
            return f"{data}={text(args[0])}"
        case "relation":
            return f" {data} ".join(_operand(arg, _SUM) for arg in args)
    stacking = "vertcat" if data == "rows" else "horzcat"
    name = {"stack": stacking, "cases": "if_else"}.get(formula.kind, data)
    return f"{name}({', '.join(map(text, args))})"
