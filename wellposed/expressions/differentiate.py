"""Jacobians, around a fault in CasADi."""

from typing import Any

import casadi as ca

# Their derivative in a scalar argument is itself a scalar.
_SHIFTS = (ca.OP_ADD, ca.OP_SUB, ca.OP_FMOD, ca.OP_REMAINDER, ca.OP_COPYSIGN, ca.OP_IF_ELSE_ZERO)


def _broadcasts(expression: Any, x: Any) -> bool:
    function = ca.Function("graph", [], [expression], {"allow_free": True})
    steps = (k for k in range(function.n_instructions()) if function.instruction_id(k) in _SHIFTS)
    nodes = (node for node in map(function.instruction_MX, steps) if not node.is_scalar())
    scalars = [dep for node in nodes for dep in (node.dep(0), node.dep(1)) if dep.is_scalar()]
    return bool(scalars) and ca.depends_on(ca.vertcat(*scalars), x)


def jacobian(expression: Any, x: Any) -> Any:
    """Use this in place of `casadi.jacobian`, which can be silently wrong for MX.

    Where a scalar unknown is added to an array, as in `t >= errors`, reverse mode in CasADi 3.8
    gives its derivative to the first direction of a sweep only. So such sweeps take one each.
    """
    if isinstance(expression, ca.MX) and _broadcasts(expression, x):
        return ca.jacobian(expression, x, {"helper_options": {"max_num_dir": 1}})
    return ca.jacobian(expression, x)
