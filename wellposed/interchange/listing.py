"""A model as files list it, by numbered columns and rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from wellposed._types import Floats

TRUNCATED = "the file is truncated"
SOS_SUFFIXES = ("sos", "sosno")  # by which AMPL and Pyomo mark special ordered sets
INFINITE = 1e20  # HiGHS, CPLEX and Gurobi take a bound of this size for none.


@dataclass(frozen=True, eq=False)
class Listing:
    """Optimize f(x) + ½ x'Qx + cost'x + offset, with row_lower <= g(x) + matrix x <= row_upper.

    Q is `quadratic`. Given the entries of x, `nonlinear` gives f or None, and by row the entries of
    g that are not zero. `kinds` marks the variables of each kind other than continuous.
    """

    maximize: bool
    cost: Floats
    offset: float
    matrix: sp.csr_array
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    start: Floats
    kinds: dict[str, NDArray[np.bool_]]
    column_names: list[str] | None
    row_names: list[str] | None
    objective_name: str = "objective"
    quadratic: sp.csr_array | None = None
    nonlinear: Callable[[Sequence[Any]], tuple[Any, dict[int, Any]]] | None = None


def chosen_objective(wanted: str | int | None, names: Sequence[str]) -> int:
    """The position of the objective that was asked for, by name or by position."""
    listed = ", ".join(map(repr, names[:10])) or "none"
    if wanted is None:
        if len(names) > 1:
            raise ValueError(
                f"there are several objectives ({listed}). Pick one with objective=NAME, or "
                "with FILE:NAME on the command line"
            )
        return 0
    if wanted in names:
        return names.index(wanted)
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    raise ValueError(f"there is no objective {wanted!r}. The file has: {listed}")


def decoded(content: bytes) -> str:
    """A file's text, with one kind of line break."""
    try:
        return "\n".join(line.decode("utf-8-sig") for line in content.splitlines()) + "\n"
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text: see {error.object[:60]!r}") from None
