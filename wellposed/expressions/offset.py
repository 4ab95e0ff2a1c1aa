"""The part of a sum that holds no variable."""

from functools import cache

import numpy as np

from wellposed._types import Floats, Indices
from wellposed.expressions import intervals
from wellposed.expressions.operations import BY_NAME
from wellposed.expressions.tape import SUM, Tape

_TIMES, _OVER = BY_NAME["mul"].number, BY_NAME["div"].number


@np.errstate(all="ignore")
def constant_term(tape: Tape, degrees: Floats, entry: int, inputs: Floats) -> tuple[float, bool]:
    """Of an entry, through its sums and constant factors; and whether it needed the `inputs`."""
    evaluated = cache(lambda: intervals.ranges(tape, inputs, inputs).lower)

    def value(entries: Indices) -> Floats:
        written = (tape.counts[entries] == 0).all() and (entries >= tape.inputs).all()
        return np.asarray((tape.values if written else evaluated())[entries])

    weight = np.zeros(len(tape))
    weight[entry] = 1
    for stage in reversed(tape.stages):
        if stage.op not in (SUM, _TIMES, _OVER):
            continue
        if not (own := weight[stage.entries] * (degrees[stage.entries] > 0)).any():
            continue
        if stage.op == SUM:
            shares = own.repeat(tape.counts[stage.entries]) * stage.weights
            np.add.at(weight, stage.operands, shares)
            continue
        pairs = [(stage.first, stage.last), (stage.last, stage.first)]
        for varying, factor in pairs if stage.op == _TIMES else pairs[:1]:
            if (taken := (own != 0) & (degrees[factor] == 0) & (tape.ops[varying] == SUM)).any():
                scale = value(factor[taken]) ** (1 if stage.op == _TIMES else -1)
                np.add.at(weight, varying[taken], own[taken] * scale)
    terms = np.flatnonzero((weight != 0) & (degrees == 0))
    total = float(weight[terms] @ value(terms))
    return total if np.isfinite(total) else 0.0, evaluated.cache_info().currsize > 0
