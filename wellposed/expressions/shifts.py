"""s + log(exp(a - s) + exp(b - s)) is log(exp(a) + exp(b)), whatever the shift s is.

That is how `np.logaddexp` avoids overflow, and its shift has a kink that the whole does not have.
"""

from dataclasses import replace

import casadi as ca
import numpy as np

from wellposed.expressions.tape import SUM, Tape


def unshifted(tape: Tape) -> Tape:
    """The tape with zero for each shift that cancels; itself if there is none."""
    logs = np.flatnonzero(tape.ops == ca.OP_LOG)
    totals = tape.operand(logs)
    pair = (tape.ops[totals] == SUM) & (tape.counts[totals] == 2)
    if not pair.any():
        return tape
    logs, totals, size = logs[pair], totals[pair], len(tape)
    uses = np.bincount(np.append(tape.operands, tape.outputs), minlength=size)
    # The entry that each operand belongs to, and for an entry that is used once, where that is.
    users = np.arange(size).repeat(tape.counts)
    edge = np.zeros(size, np.intp)
    edge[tape.operands] = np.arange(len(users))
    private = (uses == 1) & ~np.isin(np.arange(size), tape.outputs)

    terms = np.array([tape.operand(totals, k) for k in (0, 1)])
    fits = private[logs] & private[totals] & (private & (tape.ops == ca.OP_EXP))[terms].all(axis=0)
    logs, exponents = logs[fits], tape.operand(terms[:, fits])
    sums = np.vstack([exponents, users[edge[logs]]])
    fits = private[exponents].all(axis=0) & (tape.ops[sums] == SUM).all(axis=0)

    # A shift has three uses: -1 in each exponent, and the logarithm's own weight beside that.
    shifts = np.flatnonzero((uses == 3) & (tape.counts > 0))
    shifts = np.setdiff1d(shifts, tape.outputs)
    used = np.flatnonzero(np.isin(tape.operands, shifts))
    edges = used[np.argsort(tape.operands[used], kind="stable")].reshape(-1, 3)
    weights = np.vstack([-np.ones(exponents.shape), tape.weights[edge[logs]]])
    order = np.argsort(sums, axis=0)
    wanted = np.vstack([np.take_along_axis(part, order, 0) for part in (sums, weights)]).T[fits]
    known = set(map(tuple, wanted.tolist()))
    found = np.hstack([users[edges], tape.weights[edges]]).tolist()
    shifts = shifts[np.array([tuple(row) in known for row in found], bool)]
    if not len(shifts):
        return tape
    ops, values, counts = tape.ops.copy(), tape.values.copy(), tape.counts.copy()
    ops[shifts], values[shifts], counts[shifts] = ca.OP_CONST, 0, 0
    kept = counts[users] > 0
    operands, weights = tape.operands[kept], tape.weights[kept]
    return replace(tape, ops=ops, values=values, counts=counts, operands=operands, weights=weights)
