"""The 2-norms among the entries of a tape."""

from typing import NamedTuple

import numpy as np

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.linear import Linear
from wellposed.expressions.operations import BY_NAME
from wellposed.expressions.tape import Tape

SQUARE, PRODUCT, ROOT, HYPOT = (BY_NAME[name].number for name in ("sq", "mul", "sqrt", "hypot"))


class Members(NamedTuple):
    """Entry k is the norm of the vector of `weights * operands` that it owns, if it `is_norm`.

    The operand just past the tape's last entry is the number 1.
    """

    owners: Indices
    operands: Indices
    weights: Floats
    is_norm: Mask


def factors(tape: Tape, entries: Indices) -> tuple[Indices, Indices]:
    """The two factors of each square or product, and -1 for any other entry."""
    found = np.full((2, len(entries)), -1)
    chosen = np.isin(np.append(tape.ops, -1)[entries], (SQUARE, PRODUCT))
    own = entries[chosen]
    found[:, chosen] = tape.operand(own), tape.operand(own, tape.counts[own] - 1)
    return found[0], found[1]


@np.errstate(invalid="ignore")
def members(linear: Linear, entries: Indices) -> Members:
    """A norm is a hypot, or the root of a sum of squares with weights above zero."""
    tape = linear.tape
    roots, pairs = (np.flatnonzero(tape.ops[entries] == op) for op in (ROOT, HYPOT))
    terms = linear.expand(tape.operand(entries[roots])).tocoo()
    (left, right), constant = factors(tape, terms.col), terms.col == len(tape)
    fits = ((left >= 0) & (left == right) | constant) & (terms.data > 0)
    is_norm = np.isin(tape.ops[entries], (ROOT, HYPOT))
    is_norm[roots[terms.row[~fits]]] = False
    sides = (tape.operand(entries[pairs], k) for k in (0, 1))
    return Members(
        np.concatenate([roots[terms.row[fits]], pairs, pairs]),
        np.concatenate([np.where(constant, len(tape), left)[fits], *sides]),
        np.append(np.sqrt(terms.data[fits]), np.ones(2 * len(pairs))),
        is_norm,
    )
