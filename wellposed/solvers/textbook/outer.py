"""What the outer loops share: their options, their limits and their record."""

from numbers import Real

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.adapters.nlpsol import Expressions
from wellposed.solvers.outer_step import OuterStep
from wellposed.solvers.run import Run
from wellposed.solvers.textbook.form import OneSided
from wellposed.solvers.textbook.inner import Inner, Minimum, Term
from wellposed.solvers.traits import Traits

# One long row makes a subproblem's Hessian dense.
TRAITS = Traits(max_variables=1000, max_entries=2_000_000, on_request=True)

TOO_WEAK = 10.0  # A penalty whose subproblem has no minimum is made this much stronger.
_STRONGEST = 1e16  # Beside a stronger penalty, the objective is lost to rounding.
_RUNAWAY = 1e12  # An inner iterate this many times the start's size has run away.
_INSIDE = 1e-2  # The barrier starts this share of a variable's size or range inside its bounds.
_STEPS = 200  # of the outer loop, unless max_iter says otherwise


def options(run: Run, **defaults: float) -> list[float]:
    """The values of a method's options, in the order of their defaults."""
    for name, value in run.options.items():
        if name not in defaults:
            raise ValueError(f"There is no option {name!r}. There are: {', '.join(defaults)}.")
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise ValueError(f"The option {name!r} must be a positive number, not {value!r}.")
        if name == "factor" and float(value) < 1:
            raise ValueError(
                f"The option 'factor' multiplies ρ or divides μ, so it is at least 1, not {value}."
            )
    return [float(value) for value in (defaults | run.options).values()]


def largest(*parts: Floats) -> float:
    """The largest entry in size, or 0 if there is none."""
    return float(np.abs(np.concatenate(parts)).max(initial=0))


class Loop:
    """One run of a method whose parameter is called `symbol`."""

    def __init__(
        self, problem: Problem, run: Run, symbol: str, *, bounds_as_rows: bool = False
    ) -> None:
        self._problem, self._run, self._symbol = problem, run, symbol
        self._form, self._bounds_as_rows = OneSided(problem, bounds_as_rows), bounds_as_rows
        self._x, self._steps, self._evaluations = problem.x0, 0, 0
        self._y: Floats | None = None
        self._last: Minimum
        self._runaway: Floats | None = None
        self._end: tuple[Status, str] | None = None

    def begin(self) -> Floats:
        """The start, within the bounds."""
        lower, upper = self._problem.lower, self._problem.upper
        x = np.clip(self._problem.x0, lower, upper)
        if self._bounds_as_rows:
            push = _INSIDE * np.minimum(np.maximum(1, np.abs(x)), upper - lower)
            x = np.clip(x, lower + push, upper - push)
        self._x = x
        self._run.record(x)
        return x

    def first_multipliers(self) -> tuple[Floats, Floats]:
        """Those of h and of c: from a warm start, or zero."""
        given = self._problem.multipliers
        pick = self._form.pick
        nu, lam = self._form.split(np.zeros(pick.shape[0]) if given is None else pick @ given)
        return nu, np.maximum(lam, 0)

    def values(self, x: Floats) -> tuple[Floats, Floats]:
        """h(x) and c(x)."""
        rows = np.concatenate([self._problem.constraints(x), x])
        return self._form.split(self._form.pick @ rows - self._form.offset)

    def goes_on(self, strength: float) -> bool:
        """Whether there is to be another step, with a penalty this strong."""
        if self._end is not None:
            return False
        if self._run.should_stop() or self._steps >= self._run.iteration_limit(_STEPS):
            self._end = Status.ITERATION_LIMIT, "The outer loop ran out of steps"
        elif strength > _STRONGEST and self._runaway is not None:
            self._end = Status.FAILED, f"The subproblem has no minimum at any {self._symbol}"
        elif strength > _STRONGEST:
            self._end = Status.FAILED, f"No {self._symbol} made the constraints hold"
        return self._end is None

    def minimize(
        self, term: Term, x: Floats, *weights: Floats | float, objective: bool = True
    ) -> tuple[Floats, Floats, Floats] | None:
        """The minimizer of f + term(h, c, *weights) from x, with h and c; None if there is none."""
        problem, run, form = self._problem, self._run, self._form
        kept, sizes = problem.functions.cache, [np.size(weight) for weight in weights]
        with run.building():
            key = run.tol, run.hessian, form.equalities, form.rows.tobytes(), form.signs.tobytes()
            if kept.get(term.__name__, (None,))[0] != key:
                kept[term.__name__] = (
                    key,
                    Inner(Expressions.of(problem.functions), form, term, sizes, run),
                )
        # A barrier holds the bounds by itself, and leaves only the fixed variables to the box.
        boxed = (problem.lower == problem.upper) | (not (self._bounds_as_rows and objective))
        box = np.where(boxed, problem.lower, -np.inf), np.where(boxed, problem.upper, np.inf)
        far = _RUNAWAY * max(1.0, largest(problem.x0))
        given = np.hstack([problem.p, objective, form.offset, *weights])
        found = self._last = kept[term.__name__][1].minimize(
            x, given, box, lambda x: run.should_stop() or largest(x) > far
        )
        self._evaluations += found.evaluations
        self._runaway = found.x if largest(found.x) > far else None
        h, c = self.values(found.x)
        if found.not_a_number:
            self._x, self._end = found.x, (Status.EVALUATION_ERROR, "A value is not a number")
        elif self._runaway is None:
            self._x = found.x
            return found.x, h, c
        elif largest(h, np.maximum(c, 0)) <= run.tol * largest(found.x):
            # The constraints did not resist, so a stronger penalty would change nothing.
            self._x, self._end = found.x, (Status.UNBOUNDED, "The subproblem has no minimum")
        return None

    def record(self, x: Floats, parameter: float, nu: Floats, lam: Floats) -> None:
        """Report a step, with the multiplier estimates of h and of c."""
        pick, run = self._form.pick, self._run
        self._y = pick.T @ np.concatenate([nu, lam])
        self._y[self._problem.m :] += self._last.z
        self._steps += 1
        run.record(
            x, OuterStep(self._symbol, parameter, self._y, abs(pick).T @ self._last.stiffness)
        )
        if run.verbose:
            print(
                f"step {self._steps:3d}   {self._symbol} = {parameter:<8.3g}"
                f" violation {self._problem.violation(x).max():<9.2e}"
                f" largest multiplier {largest(nu, lam):.8g}"
            )

    def converged(self) -> Result:
        self._end = Status.CONVERGED, "The outer loop met its tolerance"
        return self.stopped()

    def without_interior(self) -> Result:
        self._end = self._end or (
            Status.FAILED,
            "Phase one found no point strictly inside the inequalities, which a barrier needs",
        )
        return self.stopped()

    def stopped(self) -> Result:
        """The last step, and why it was the last."""
        assert self._end is not None
        y, z = (None, None) if self._y is None else np.split(self._y, [self._problem.m])
        return Result(
            self._x, *self._end, y=y, z=z, iterations=self._steps, evaluations=self._evaluations
        )
