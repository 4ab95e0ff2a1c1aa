"""Many starts, and the distinct local optima that they lead to."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.stats import qmc

from wellposed._display import MAX_ROWS, Cells, Enumerated
from wellposed._interrupt import interruptible
from wellposed._parallel import run_all
from wellposed._types import Floats
from wellposed.declaration.labels import Numbers, Values
from wellposed.declaration.shapes import flatten
from wellposed.frontend.display import count, summary
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import infeasibility
from wellposed.nlp.sizes import size_at
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import NO_BOUND, ROUNDING, TOLERANCE, reach
from wellposed.solvers import registry
from wellposed.verify.finding import Reason
from wellposed.verify.verdict import Verdict

MAX_STARTS = 1_000_000
_BLOCK = 256  # Starts are drawn this many at a time, so that memory does not grow with them.
_SPECTRUM = (1e-2, 1e-3)  # Copies' eigenvalues agree to these shares of each, and of the largest.
_MOST_COMPARED = 1000  # Variables, beyond which a dense Hessian's eigenvalues take too long.


@dataclass(frozen=True, eq=False)
class _End:
    """Where one start led: `x` is the KKT point, known to within `blur` of its size."""

    solution: Solution
    verdict: Verdict
    x: Floats
    blur: float
    isolated: bool


class Optima(Enumerated[Solution]):
    """The distinct optima that `multistart` found, as a sequence of Solutions, best first.

    Attributes:
        counts: How many starts reached each.
        verdicts: For each, `LOCAL_OPTIMUM` or, where it is too flat to tell, `UNDECIDED`.
        rejected: How many starts ended in each other way, such as `NOT_OPTIMUM` for a saddle.
        starts: The number of starts.
    """

    def __init__(
        self,
        name: str,
        ends: list[_End],
        counts: list[int],
        rejected: Counter[Status | Verdict],
        copies: int = 0,
    ):
        order = sorted(range(len(ends)), key=lambda i: ends[i].solution.outcome.objective)
        self._items = [ends[i].solution for i in order]
        self.counts = [counts[i] for i in order]
        self.verdicts = [ends[i].verdict for i in order]
        self.rejected: dict[Status | Verdict, int] = dict(rejected.most_common())
        self.starts = sum(counts) + rejected.total()
        optima = "1 optimum" if len(self) == 1 else f"{len(self):,} optima"
        self.title, remarks = f"{optima} of {name!r} from {count(self.starts, 'start')}", []
        if self.rejected:
            left = ", ".join(f"{number:,} {how}" for how, number in self.rejected.items())
            remarks.append(f"Left out: {left}.")
        if copies:
            remarks.append(
                f"Turned, mirrored or relabelled copies seem to make up {copies:,} of these: "
                "symmetric=True counts each kind once."
            )
        elif once := self.counts.count(1):
            remarks.append(f"{once:,} reached only once: more starts may find more.")
        self.remark = " ".join(remarks)

    def _table(self) -> tuple[list[str], Cells]:
        names = list(self[0].model.variables)[:3] if self else []
        rows = [
            [i, f"{s.objective:.10g}", self.counts[i], self.verdicts[i]]
            + [summary(s[name]) if i < MAX_ROWS else "" for name in names]
            for i, s in enumerate(self)
        ]
        return ["", "objective", "reached", "verdict", *names] if rows else [], rows


@interruptible()
def multistart(
    model: Model,
    starts: int | Sequence[Values] = 50,
    *,
    seed: int | None = 0,
    solver: registry.Choice | None = None,
    box: Mapping[str, tuple[Numbers, Numbers]] | None = None,
    distance: float = 1e-4,
    symmetric: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Optima:
    """Solve from many starts, and return the distinct local optima, best first.

    Every end is audited, and saddles, maxima and failed solves are left out.

    Args:
        model: The model, which is not changed.
        starts: How many starts to try, or the starts themselves. The first is the declared start,
            unless `box` leaves that out, and the others are drawn as a Latin hypercube.
        seed: The same seed gives the same result, whatever `n_jobs` is.
        solver: By default Ipopt, or Bonmin for a model with integers.
        box: `(lower, upper)` by variable name: where to draw, within the bounds. Without it or a
            bound, a side lies 3 max(1, |start|) from the declared start.
        distance: Optima are one if they differ by less than this of its size in every entry.
        symmetric: Count as one the copies of an optimum under a rotation, reflection or
            relabelling. They are told by their equal objective and Hessian's eigenvalues.
        n_jobs: Parallel jobs, on joblib's active back end; -1 uses every core.
        progress: Show a progress bar.
        settings: `parameters`, `tol`, `max_iter` and the other arguments of `Model.solve`.

    >>> [round(s.objective) for s in wp.multistart(wp.problems.hs(44), 20, progress=False)]
    [-15, -13]
    """
    if not isinstance(model, Model):
        raise TypeError(f"multistart takes a Model, not a {type(model).__name__}.")
    if "start" in settings:
        raise TypeError("multistart chooses the starts: pass your own as starts=[...].")
    if not (isinstance(distance, Real) and 0 <= distance < np.inf):
        raise ValueError(f"distance must be a number, 0 or more, not {distance!r}.")
    declared = model.declaration
    problem = declared.posed(settings.get("parameters"))
    if symmetric and problem.n > _MOST_COMPARED:
        raise ValueError(
            f"symmetric=True takes up to {_MOST_COMPARED:,} variables, not {problem.n:,}."
        )
    points: Iterable[Floats]
    if isinstance(starts, Integral) and 1 <= starts <= MAX_STARTS:
        first = np.clip(problem.x0, problem.lower, problem.upper)
        points = _Draws(first, *_box(model, problem, box), int(starts), seed)
    elif isinstance(starts, Sequence) and not isinstance(starts, str) and starts:
        points = [declared.flat_point(start) for start in starts]
    else:
        raise ValueError(
            f"starts must be a number from 1 to {MAX_STARTS:,}, or a list of dicts: {starts!r}"
        )
    if solver is None:
        solver = registry.built_in("bonmin") if problem.discrete.any() else "ipopt"
    descend = partial(_descend, model, registry.resolve(solver), settings)
    ends: list[_End] = []
    counts: list[int] = []
    places = np.zeros((0, problem.n))
    rejected: Counter[Status | Verdict] = Counter()
    for end in run_all(descend, points, n_jobs=n_jobs, progress=progress, label="starts"):
        if not isinstance(end, _End):
            rejected[end] += 1
        elif (known := _find(problem, ends, places, end, distance)) is None:
            places = np.vstack([places, end.x])
            ends.append(end)
            counts.append(1)
        else:
            counts[known] += 1
            if _rank(end) < _rank(ends[known]):
                ends[known], places[known] = end, end.x
    kinds = (
        _kinds(problem, ends) if problem.n <= _MOST_COMPARED else [[i] for i in range(len(ends))]
    )
    if not symmetric:
        return Optima(model.name, ends, counts, rejected, copies=len(ends) - len(kinds))
    best = [min((ends[i] for i in kind), key=_rank) for kind in kinds]
    return Optima(model.name, best, [sum(counts[i] for i in kind) for kind in kinds], rejected)


def same_spectrum(a: Floats, b: Floats) -> bool:
    """Whether two sorted lists of a Hessian's eigenvalues agree, as those of two copies do."""
    each, largest = _SPECTRUM
    floor = largest * np.abs(a).max(initial=0)
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=each, atol=floor))


def _kinds(problem: Problem, ends: list[_End]) -> list[list[int]]:
    """Group the optima that are copies of each other."""
    heights = [end.solution.outcome.objective for end in ends]

    @cache
    def spectrum(i: int) -> Floats:
        H = problem.hessian(ends[i].x, ends[i].solution.outcome.y).toarray()
        curved = np.isfinite(H).all() and H.any() and not problem.discrete.any()
        # Without curvature to go by, only swapped or mirrored values make a copy.
        return np.linalg.eigvalsh(H) if curved else np.sort(np.abs(ends[i].x))

    kinds: list[list[int]] = []
    for i in np.argsort(heights, kind="stable").tolist():
        gap = ends[i].solution.outcome.tolerance * max(1, problem.magnitude(heights[i]))
        lowest = heights[i] - gap - ROUNDING * abs(heights[i])
        level = kinds[bisect_left(kinds, lowest, key=lambda kind: heights[kind[0]]) :]
        if kind := next((k for k in level if same_spectrum(spectrum(k[0]), spectrum(i))), None):
            kind.append(i)
        else:
            kinds.append([i])
    return kinds


def _box(
    model: Model, problem: Problem, box: Mapping[str, tuple[Numbers, Numbers]] | None
) -> tuple[Floats, Floats]:
    declared, centre = model.declaration, np.clip(problem.x0, problem.lower, problem.upper)
    span = 3 * np.maximum(1, np.abs(centre))
    low = np.where(problem.lower > -NO_BOUND, problem.lower, centre - span)
    high = np.where(problem.upper < NO_BOUND, problem.upper, centre + span)
    if not isinstance(box, Mapping | None):
        raise TypeError("box must be a dict from a variable's name to (lower, upper).")
    for name, sides in (box or {}).items():
        if name not in model.variables:
            raise ValueError(f"box names {name!r}, which is not a variable of {model.name!r}.")
        if not isinstance(sides, Sequence | np.ndarray) or len(sides) != 2:
            raise ValueError(f"The box of {name!r} must be a pair (lower, upper), not {sides!r}.")
        where, shape = declared.columns.slices[name], declared.columns.shapes[name]
        what, axes = f"The box of {name!r}", declared.columns.axes[name]
        first, last = (flatten(side, shape, what, axes) for side in sides)
        low[where] = np.maximum(first, problem.lower[where])
        high[where] = np.minimum(last, problem.upper[where])
        if (low[where] > high[where]).any():
            raise ValueError(f"The box of {name!r} is empty, or lies outside its bounds.")
    return low, high


class _Draws:
    def __init__(self, first: Floats, low: Floats, high: Floats, number: int, seed: int | None):
        self.first, self.low, self.high, self.number = first, low, high, number
        self.sampler = qmc.LatinHypercube(len(low), rng=np.random.default_rng(seed))

    def __len__(self) -> int:
        return self.number

    def __iter__(self) -> Iterator[Floats]:
        if inside := bool(((self.low <= self.first) & (self.first <= self.high)).all()):
            yield self.first
        for done in range(inside, self.number, _BLOCK):
            unit = self.sampler.random(min(_BLOCK, self.number - done))
            yield from self.low + unit * (self.high - self.low)


def _descend(
    model: Model, solver: registry.Choice, settings: dict[str, Any], start: Floats
) -> _End | Status | Verdict:
    solution = model.solve(solver, start=model.declaration.columns.split(start), **settings)
    if solution.status is not Status.CONVERGED:
        return solution.status
    found = solution.examined().found
    if found.reason is Reason.FAR:
        if found.whereabouts[1] > reach(TOLERANCE):  # The slope only fades.
            return Verdict.NOT_STATIONARY
    elif found.verdict is Verdict.UNDECIDED and found.direction is not None:
        return Verdict.NOT_OPTIMUM
    if found.verdict not in (Verdict.LOCAL_OPTIMUM, Verdict.UNDECIDED):
        return found.verdict
    x, blur = found.whereabouts
    return _End(solution, found.verdict, x[: len(start)], blur, found.isolated)


def _rank(end: _End) -> tuple[bool, float]:
    return end.verdict is Verdict.UNDECIDED, end.solution.outcome.objective


def _find(
    problem: Problem, ends: list[_End], places: Floats, end: _End, distance: float
) -> int | None:
    """The known optimum that this end is another visit to, if any."""
    gaps = (np.abs(places - end.x) / size_at(problem, end.x)).max(axis=1)
    for i in np.argsort(gaps, kind="stable")[:10].tolist():
        known = ends[i]
        if (known.x != end.x)[problem.discrete].any():
            continue
        if gaps[i] <= distance or (
            not (known.isolated or end.isolated) and _level(problem, known, end)
        ):
            return i
    return None


def _level(problem: Problem, a: _End, b: _End) -> bool:
    """Whether two flat optima are equally good, with nothing worse or infeasible between."""
    tolerance = a.solution.outcome.tolerance
    heights = [end.solution.outcome.objective for end in (a, b)]
    noise = tolerance / 10 * max(1, *map(problem.magnitude, heights)) + ROUNDING * abs(heights[0])
    if abs(heights[0] - heights[1]) > noise:
        return False
    gap = float(np.abs((a.x - b.x) / size_at(problem, a.x)).max())
    if gap <= a.blur + b.blur:
        return True
    between = (Point(problem, a.x + t * (b.x - a.x)) for t in (0.5, 0.19, 0.83))
    return all(
        infeasibility(point, tolerance).max() <= tolerance
        and point.objective <= max(heights) + noise
        for point in between
    )
