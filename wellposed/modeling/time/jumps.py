"""Jumps of the equations that a solution crosses, and what their times depend on.

On a fixed mesh, a small change of a jump's time changes nothing. So the derivatives in whatever
moves it are wrong, and neither the KKT conditions nor a sensitivity can be trusted.
"""

import casadi as ca
import numpy as np

from wellposed._interrupt import checkpoint
from wellposed._types import Expression, Floats, Mask
from wellposed.expressions import graph
from wellposed.expressions.operations import TABLE
from wellposed.modeling.time.discretized import Discretized
from wellposed.nlp.tolerances import MESH

_HALVINGS = 45  # after which a continuous function's change is rounding error
_ROUNDS = 16  # switches that are followed between two nodes
_STEPS = {code: op.step for op in TABLE if op.step for code in op.codes}


def _switches(function: ca.Function) -> tuple[list[Expression], list[Expression]]:
    """The function's inputs, and what stays constant between the jumps of each operation."""
    ops = graph.operations(function)
    places = np.flatnonzero(graph.among(ops, _STEPS)).tolist()
    if function.is_a("SXFunction"):
        every = function.instructions_sx() if places else []
        return function.sx_in(), [_STEPS[ops[k]](every[k]) for k in places]
    return function.mx_in(), [_STEPS[ops[k]](function.instruction_MX(k)) for k in places]


@np.errstate(all="ignore")
def movers(model: Discretized, x: Floats, p: Floats) -> tuple[Mask, Mask]:
    """The entries of w, and of the data, on which the time of some jump along x depends."""
    along, size = model.system.along.function, model.system.layout.size
    (w, q), found = _switches(along)
    moving = np.zeros(size + 1 + len(p), bool)
    if not found:
        return moving[:size], moving[size + 1 :]
    every = ca.densify(ca.veccat(*found))
    uses = ca.DM.ones(ca.jacobian_sparsity(every, ca.vertcat(w, q))).sparse().tocsr()
    # One that depends on the share of the horizon alone cannot move.
    loose = np.flatnonzero(uses @ (np.arange(len(moving)) != size))
    switches = ca.Function("switches", [w, q], [every[loose.tolist(), 0]])

    def at(function: ca.Function, points: Floats) -> Floats:
        checkpoint()
        values = function.map(len(points))(points[:, :size].T, points[:, size:].T)
        return np.nan_to_num(values.full().T)

    shares = model.mesh.nodes[1:]
    nodes = np.column_stack([model.path(x)(shares), shares, np.tile(p, (len(shares), 1))])
    scale, low, end = np.abs(at(along, nodes)).max(axis=0), nodes[:-1], nodes[1:]
    for _ in range(_ROUNDS if len(loose) else 0):
        crossed = ((before := at(switches, low)) != at(switches, end)).any(axis=1)
        if not crossed.any():
            break
        low, end, before = low[crossed], end[crossed], before[crossed]
        high = end
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            passed = (at(switches, middle) != before).any(axis=1, keepdims=True)
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)
        jumps = (np.abs(at(along, high) - at(along, low)) > MESH * scale).any(axis=1)
        moving[uses[loose[(at(switches, high) != before)[jumps].any(axis=0)]].indices] = True
        low = high
    return moving[:size], moving[size + 1 :]
