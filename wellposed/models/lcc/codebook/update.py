"""The codebook update: pose the QP of formulation.py, and hand it to a solver."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from wellposed._interrupt import interruptible
from wellposed._types import Floats
from wellposed.models.lcc.codebook.direct import SharedHessian
from wellposed.models.lcc.codebook.statistics import Statistics

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel, Var

    from wellposed.frontend.model import Model
    from wellposed.frontend.solution import Solution

MAX_PYOMO_ANCHORS = 2000
MAX_PYOMO_TERMS = 1_500_000

# Relative weights that hold an anchor where it is, so that H is definite even if λ = 0, and that
# draw an unused anchor to its seed.
_DAMPING, _SEEDING = 1e-11, 1e-3


class CodebookUpdate:
    """Moves anchors to the minimum of the objective for fixed codes. `LCC` explains the settings.

    Attributes:
        solver: The solver in use. "auto" is replaced at the first solve.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        solver: Any = "auto",
        bounds: Any = None,
        constraints: Callable[[ConcreteModel], object] | None = None,
    ) -> None:
        if constraints is not None and not callable(constraints):
            raise ValueError("constraints must be a function that adds them to a Pyomo model.")
        if constraints is not None and solver in ("direct", "cholesky"):
            raise ValueError(f"solver={solver!r} takes bounds only. Use 'highs' or 'ipopt'.")
        if not callable(solver) and solver not in ("auto", "direct", "cholesky", "highs"):
            from wellposed.solvers.registry import available_solvers

            if solver not in (installed := available_solvers()):
                names = dict.fromkeys(["auto", "cholesky", "direct", "highs", *installed])
                raise ValueError(f"solver must be one of {', '.join(names)}; not {solver!r}.")
        self.solver, self._automatic, self._constraints = solver, solver == "auto", constraints
        self._lower, self._upper = _box(bounds, shape)

    def project(self, anchors: Floats) -> Floats:
        """Return the nearest anchors that meet the bounds and constraints."""
        if self._constraints is None:
            return np.clip(anchors, self._lower, self._upper)
        return self._solve(sparse.identity(len(anchors), format="csr"), 0 * anchors, anchors)

    def improve(self, anchors: Floats, statistics: Statistics) -> Floats:
        """Return the best anchors for the codes behind `statistics`, with unused ones reseeded."""
        moved = self._solve(*_posed(anchors, statistics), anchors)
        step = moved - anchors
        if len(statistics.seeds()[0]) and (
            np.vdot(step, statistics.hessian @ step - 2 * statistics.pull) > 0
        ):  # A constraint has dragged a used anchor along with a reseeded one.
            return self._solve(*_posed(anchors, statistics.carried()), anchors)
        return moved

    def model(self, anchors: Floats, statistics: Statistics) -> ConcreteModel:
        """Return the whole update as one Pyomo model, whose objective is LCC's own mean."""
        weight = (statistics.hessian.diagonal().mean() or 1.0) / statistics.count
        H, pull = (weight * part for part in _posed(anchors, statistics))
        model = self._whole(H, pull, anchors)
        present = -np.vdot(anchors, H @ anchors + 2 * pull)
        model.error.expr += float(statistics.objective / statistics.count - present)
        return model

    @interruptible()
    def _solve(self, H: sparse.csr_matrix, pull: Floats, anchors: Floats) -> Floats:
        if self._constraints is None:
            moved = anchors + self._step(H, pull, self._lower - anchors, self._upper - anchors)
        else:
            moved = self._solve_whole(self._whole(H, pull, anchors)).reshape(anchors.shape)
        return np.clip(moved, self._lower, self._upper)

    def _step(self, H: sparse.csr_matrix, pull: Floats, lower: Floats, upper: Floats) -> Floats:
        """Solve each coordinate for the step from the anchors, whose linear term is the pull."""
        if self._automatic and self.solver != "direct":
            self.solver = "cholesky"
            if len(pull) > MAX_PYOMO_ANCHORS or H.nnz // 2 + pull.size > MAX_PYOMO_TERMS:
                self.solver = "direct"
                warnings.warn(
                    f"A Pyomo model of {len(pull):,} anchors in {pull.shape[1]:,} dimensions is "
                    "too large to build, so the same QP is solved directly. Pass solver='direct' "
                    "to choose that without this message.",
                    stacklevel=2,
                )
        if self.solver == "direct":
            return SharedHessian(H).minimize(pull, lower, upper)[0]
        # Solvers' tolerances are absolute, so each sees a linear term of size 1.
        size = np.abs(pull).max(axis=0)
        moving, step = size > 0, np.zeros_like(pull)
        columns = ((part[:, moving] / size[moving]).T for part in (pull, lower, upper))
        from pyomo.common.gc_manager import PauseGC

        from wellposed.models.lcc.codebook.formulation import coordinate_model

        with PauseGC():  # as Pyomo's own writers do: it would walk the growing model many times
            solutions = self._coordinates(coordinate_model(H), zip(*columns, strict=True))
            first = list(itertools.islice(solutions, 1))
        for c, solution in zip(
            np.flatnonzero(moving), itertools.chain(first, solutions), strict=True
        ):
            step[:, c] = solution * size[c]
        return step

    def _coordinates(
        self, model: ConcreteModel, columns: Iterator[tuple[Floats, ...]]
    ) -> Iterator[Floats]:
        bounded = np.isfinite(self._lower).any() or np.isfinite(self._upper).any()
        engine, translated = _pyomo_solver(self.solver), None
        variables, parameters = list(model.b.values()), list(model.q.values())
        for r, lower, upper in columns:
            for parameter, value in zip(parameters, (-2 * r).tolist(), strict=True):
                parameter.set_value(value)
            if bounded:
                _set_bounds(variables, lower, upper)
            if engine is not None:
                _run_pyomo(engine, model)
                yield np.array([variable.value for variable in variables])
            else:
                if translated is None or bounded:
                    translated = _translated(model)
                yield _run(translated, self.solver, parameters={"q": -2 * r})["b"]

    def _whole(self, H: sparse.csr_matrix, pull: Floats, anchors: Floats) -> ConcreteModel:
        if (terms := (H.nnz // 2 + len(anchors)) * anchors.shape[1]) > MAX_PYOMO_TERMS:
            raise ValueError(
                f"One Pyomo model of all coordinates would have {terms:,} terms, and the limit is "
                f"{MAX_PYOMO_TERMS:,}. Use fewer anchors or columns, or `bounds` in place of "
                "`constraints`."
            )
        from wellposed.models.lcc.codebook.formulation import codebook_model

        model = codebook_model(H, pull + H @ anchors)
        _set_bounds(list(model.B.values()), self._lower.ravel(), self._upper.ravel())
        model.B.set_values(dict(np.ndenumerate(anchors)), skip_validation=True)
        if self._constraints is not None:
            self._constraints(model)
        return model

    def _solve_whole(self, model: ConcreteModel) -> Floats:
        import pyomo.environ as pyo

        rows = model.component_data_objects(pyo.Constraint, active=True)
        curved = next((row for row in rows if row.body.polynomial_degree() not in (0, 1)), None)
        if self._automatic:
            self.solver = "highs" if curved is None else "ipopt"
        if self.solver != "highs":
            _run(_translated(model), self.solver).to_pyomo(model)
        elif curved is None:
            _run_highs(model, float(np.ptp([v.value for v in model.B.values()])))
        else:
            raise ValueError(f"Constraint {curved.name!r} is not linear. Use solver='ipopt'.")
        return np.array([variable.value for variable in model.B.values()], float)


def _box(bounds: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    try:
        low, high = (None, None) if bounds is None else bounds
        lower = np.broadcast_to(np.asarray(-np.inf if low is None else low, float), shape)
        upper = np.broadcast_to(np.asarray(np.inf if high is None else high, float), shape)
    except (TypeError, ValueError):
        raise ValueError(
            "bounds must be (lower, upper), each None, a number, or an array that broadcasts to "
            f"the anchors' shape {shape}."
        ) from None
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError("bounds leave no room: a lower bound is above its upper bound, or NaN.")
    return lower, upper


def _posed(anchors: Floats, statistics: Statistics) -> tuple[sparse.csr_matrix, Floats]:
    """H and the pull, scaled so that H's diagonal averages 1, with damping and reseeding."""
    diagonal = statistics.hessian.diagonal()
    scale = diagonal.mean() or 1.0
    extra, pull = np.where(diagonal > 0, _DAMPING, _SEEDING), statistics.pull / scale
    unused, seeds = statistics.seeds()
    pull[unused] = _SEEDING * (seeds - anchors[unused])
    return (statistics.hessian / scale + sparse.diags(extra)).tocsr(), pull


def _set_bounds(variables: list[Var], lower: Floats, upper: Floats) -> None:
    for variable, low, high in zip(variables, lower.tolist(), upper.tolist(), strict=True):
        variable.bounds = None if low == -np.inf else low, None if high == np.inf else high


def _pyomo_solver(solver: Any) -> Any:
    """Pyomo's own interface to this solver, or None for one that is reached by translation."""
    import pyomo.environ as pyo

    from wellposed.models.lcc.codebook import plugin

    if solver == "highs":
        engine = pyo.SolverFactory("highs")
        engine.options["qp_regularization_value"] = 0.0
        return engine
    return pyo.SolverFactory(plugin.NAME) if solver == "cholesky" else None


def _run_pyomo(engine: Any, model: ConcreteModel) -> None:
    from wellposed.models.lcc.codebook.plugin import CholeskySolver

    results = engine.solve(model, load_solutions=False)
    if isinstance(engine, CholeskySolver):
        return  # Short of convergence its answer is still feasible, and a step down.
    if (ended := str(results.solver.termination_condition)) != "optimal":
        raise ValueError(f"HiGHS did not solve the codebook QP: it ended as {ended!r}.")
    model.solutions.load_from(results)


def _run_highs(model: ConcreteModel, spread: float) -> None:
    """Solve a whole model, magnified if its anchors are so close that HiGHS would not move them."""
    import pyomo.environ as pyo

    if not 0 < spread < 1:
        return _run_pyomo(_pyomo_solver("highs"), model)
    factors = model.scaling_factor = pyo.Suffix(direction=pyo.Suffix.LOCAL)
    for part in model.component_data_objects((pyo.Var, pyo.Constraint)):
        if part.ctype is pyo.Constraint or part.is_continuous():
            factors[part] = 1 / spread
    factors[model.error] = spread**-2
    magnifier = pyo.TransformationFactory("core.scale_model")
    magnified = magnifier.create_using(model)
    _run_pyomo(_pyomo_solver("highs"), magnified)
    magnifier.propagate_solution(magnified, model)


def _translated(model: ConcreteModel) -> Model:
    from wellposed.frontend.model import Model

    return Model.from_pyomo(model, labels=False)


def _run(model: Model, solver: Any, **options: Any) -> Solution:
    solution = model.solve(solver, **options)
    if solution.status.name != "CONVERGED":
        raise ValueError(f"The codebook QP was not solved.\n{solution}")
    return solution
