"""Name the kinks of a model, and say what to do about them."""

import casadi as ca
import numpy as np

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import intervals
from wellposed.expressions.record import record
from wellposed.reductions.kinks import editing

_WORDS = {code: op.kink_name for code, op in editing.OPERATIONS.items() if op.kink_name}
_SHOWN = 3
_NOT_CONVEX = (
    "abs and max are rewritten only where the model wants them smaller, and min where it wants it "
    "larger. Solve each case apart, or choose between the cases with a binary variable."
)
_DECLARED = (
    "A kink in a convex position is rewritten only for built-in solvers that take the result, and "
    "not in a term with its own derivatives. model.reformulated() gives the smooth model."
)
_CURES = {
    "2-norm": "The corner of a 2-norm is dealt with only where the model wants the norm smaller. "
    "Elsewhere, start away from zero.",
    "rounding": "For a whole number, declare an integer variable.",
    **dict.fromkeys(
        ("sign", "condition"),
        "Write a continuous choice with np.maximum or np.minimum, and a jump with a binary "
        "variable.",
    ),
}


def advice(declared: Declaration, p: Floats, lower: Floats, upper: Floats, *, rewrote: bool) -> str:
    """Sentences on the kinks within a box, if any. `rewrote`: none is in a convex position."""
    owners = [f"term {name!r}" for name in declared.terms]
    owners = ["the objective"] if len(owners) == 1 else owners
    owners += [f"constraint {name!r}" for name in declared.constraints]
    bodies = [*declared.terms.values(), *(part.body for part in declared.constraints.values())]
    found = list(editing.located(bodies := editing.plain(bodies), _WORDS))
    if not found:
        return ""
    outputs = [*(node for node, _ in found), *bodies]
    tape = record(ca.Function("kinks", [declared.x, declared.p], outputs))
    ends = np.cumsum([node.nnz() for node, _ in found])
    ranges = intervals.ranges(tape, np.append(lower, p), np.append(upper, p))
    flags = intervals.kinked(tape, tape.degrees(len(lower)), ranges)
    flags &= tape.reached(tape.outputs[ends[-1] :])  # not those in the body of an operation
    each = np.split(flags[tape.outputs], ends)
    own = [*declared.terms, *[None] * len(declared.constraints)]
    named = {
        (_WORDS[node.op()], owners[k]): rewrote and own[k] not in declared.derivatives
        for (node, k), here in zip(found, each, strict=False)
        if here.any()
    }
    shown = list(named)[:_SHOWN]
    if not shown:
        return ""
    more = f" and {len(named) - _SHOWN:,} more" * (len(named) > _SHOWN)
    cures = (_CURES.get(key[0]) or (_NOT_CONVEX if named[key] else _DECLARED) for key in shown)
    places = ", ".join(f"the {word} in {owner}" for word, owner in shown)
    return " ".join([f"Not smooth: {places}{more}.", *dict.fromkeys(cures)])
