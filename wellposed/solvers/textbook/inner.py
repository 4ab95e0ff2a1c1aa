"""The inner solve: min f(x) + ψ(h(x), c(x)) within a box, by Ipopt.

Ipopt sees no constraints, so it serves as Newton's method with a line search.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.expressions import differentiate
from wellposed.expressions.bridge import Compiled, NumpyCallback, raise_pending
from wellposed.solvers.adapters.nlpsol import QUIET, Expressions
from wellposed.solvers.run import Run
from wellposed.solvers.textbook.form import OneSided

# ψ(h, c, *weights): a sum with one term for each entry of h and c, written with CasADi.
Term = Callable[..., Any]

_ITERATIONS = 500  # of one inner solve. The next step goes on from wherever it got to.
_IPOPT = {
    "print_level": 0,
    "sb": "yes",
    "option_file_name": "",
    "max_iter": _ITERATIONS,
    "bound_relax_factor": 0.0,
    "check_derivatives_for_naninf": "yes",
    "nlp_scaling_method": "none",
    "diverging_iterates_tol": 1e300,  # The caller decides that.
    # Each solve starts at the last minimizer, and should not be pushed away from it.
    "bound_push": 1e-6,
    "bound_frac": 1e-6,
    "mu_init": 1e-4,
    "bound_mult_init_method": "mu-based",
}


class Minimum(NamedTuple):
    """Where an inner solve ended. `z` belongs to the box, and `stiffness` is ψ″ there."""

    x: Floats
    z: Floats
    stiffness: Floats
    evaluations: int
    not_a_number: bool


class Inner:
    """One subproblem, built once for any parameters, right-hand sides and weights."""

    def __init__(
        self, f: Expressions, form: OneSided, term: Term, sizes: Sequence[int], run: Run
    ) -> None:
        x, p, share = f.x, f.p, ca.MX.sym("share")
        v, offset = (ca.MX.sym(name, len(form.rows)) for name in ("v", "offset"))
        weights = [ca.MX.sym("weight", size) for size in sizes]
        given = ca.vertcat(p, share, offset, *weights)

        # ψ with its first and second derivative in each entry of v = (h, c).
        psi = term(*ca.vertsplit(v, [0, form.equalities, v.numel()]), *weights)
        first = differentiate.gradient(psi, v)
        second = differentiate.jtimes(first, v, ca.DM.ones(v.shape)) if v.numel() else first
        derivatives = ca.Function("psi", [v, *weights], [*map(ca.densify, (psi, first, second))])

        # The chain rule, on the derivatives that the model already has.
        pick = ca.DM.triplet(
            list(range(len(form.rows))), form.rows.tolist(), ca.DM(form.signs), *form.pick.shape
        )
        psi, first, second = derivatives(pick @ ca.vertcat(f.g, x) - offset, *weights)
        normals = pick @ ca.vertcat(f.jacobian, ca.DM.eye(f.n))
        value = ca.if_else(share, f.value, 0) + psi
        gradient = ca.densify(ca.if_else(share, f.gradient, 0) + normals.T @ first)
        cache = [
            ca.Function("nlp_f", [x, given], [value]),
            ca.Function("nlp_grad_f", [x, given], [value, gradient]),
        ]
        if run.hessian == "exact":
            of_lagrangian = ca.Function("hessian", [f.x, f.p, f.sigma, f.y], [f.hessian])
            hessian = of_lagrangian(x, p, share, (pick.T @ first)[: f.m, :])
            hessian += ca.triu(normals.T @ (ca.diag(second) @ normals))
            sigma, none = ca.MX.sym("sigma"), ca.MX.sym("y", 0)
            cache.append(ca.Function("nlp_hess_l", [x, given, sigma, none], [sigma * hessian]))
        self._stiffness = Compiled([x, given], second)
        self._watcher = NumpyCallback(bool, [f.n, 0, 0, 0, 0, 0], (1, 1))
        ours = {
            "cache": {function.name(): function for function in cache},
            "no_nlp_grad": True,
            "iteration_callback": self._watcher,
            "ipopt": _IPOPT | {"tol": run.tol / 10, "hessian_approximation": run.hessian},
        }
        self._solver = ca.nlpsol("inner", "ipopt", {"x": x, "p": given, "f": value}, QUIET | ours)

    def minimize(
        self, x: Floats, given: Floats, box: tuple[Floats, Floats], stop: Callable[[Floats], bool]
    ) -> Minimum:
        """Go from x until there is a minimum, or `stop` says so of an iterate.

        `given` stacks the parameters, f's share (0 or 1), the right-hand sides and the weights.
        """
        self._watcher.function = lambda x, *_: stop(x)
        try:
            with interruptible(defer=True):
                found = self._solver(x0=x, p=given, lbx=box[0], ubx=box[1])
        finally:
            self._watcher.function = bool
        raise_pending()
        stats, (x, z) = self._solver.stats(), (np.ravel(found[k].full()) for k in ("x", "lam_x"))
        lost = stats["return_status"] == "Invalid_Number_Detected"
        return Minimum(x, z, self._stiffness(x, given), stats["n_call_nlp_f"], lost)
