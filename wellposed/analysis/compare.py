"""Models × solvers, judged by our own verdict."""

import inspect
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wellposed._interrupt import interruptible
from wellposed._parallel import run_all
from wellposed.analysis.comparison import COLUMNS, Comparison
from wellposed.analysis.multistart import multistart
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.modeling.time.refining import discretized
from wellposed.nlp import sizes
from wellposed.nlp.problem import Problem, UnsupportedModelError
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import ROUNDING
from wellposed.reductions.chain import reformulated
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.verify.dual_bound import DualBound, margin
from wellposed.verify.finding import Reason
from wellposed.verify.verdict import Verdict

_MULTISTART = "multistart"
_SEARCH_SETTINGS = ("starts", "seed", "box", "distance")
_ROUTES = ("cyipopt", "casadi-ipopt")


class _Pairing(NamedTuple):
    model: Model
    settings: dict[str, Any]


class _Entry(NamedTuple):
    """`standing` is 'optimum', 'undecided', or an outcome that needs no comparison."""

    standing: str
    cells: dict[str, Any]
    solution: Solution | None = None
    error: float = 0.0  # in the objective, by the step that is left
    reached: float = np.inf  # the standard form's objective, if the point is feasible


@interruptible()
def compare(
    models: Model | Iterable[Model] | Mapping[str, Model],
    solvers: str | Iterable[registry.Choice] | Mapping[str, Any] | None = None,
    *,
    optima: Mapping[str, float | None] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Run every solver on every model, and audit each answer. A failure becomes a row.

    Args:
        models: A Model, a list of them, or a dict that labels them.
        solvers: Names; by default, all that can take every model. A dict gives each a label and
            settings of its own: `{"L-BFGS": {"solver": "ipopt", "hessian": "limited-memory"}}`.
            "multistart" stands for the best optimum of `multistart`, and takes its arguments.
            SCIP and Bonmin are in the default list only if a model has integers, and "auto" and
            the textbook methods never are.
        optima: Known optimal values by model, to measure against.
        n_jobs: Parallel jobs, on joblib's active back end. They share cores, which skews times.
        progress: Show a progress bar.
        settings: `tol`, `time_limit`, `start` and the other arguments of `Model.solve`.

    >>> wp.compare(wp.problems.hs(71), ["ipopt", "slsqp"], progress=False).table.outcome.tolist()
    ['best', 'best']
    """
    named = _models(models)
    problems = [_forms(model, settings) for model in named.values()]
    entries = _solvers(_able(problems) if solvers is None else solvers, settings)
    for entry in entries.values():
        for model in named.values():
            _check(model, entry)
    known = {name: value for name, value in (optima or {}).items() if value is not None}
    for name, value in known.items():
        if name not in named or not (isinstance(value, Real) and np.isfinite(value)):
            raise ValueError(
                f"optima must map models to numbers, but has {name!r}: {value!r}. "
                f"The models are: {', '.join(named)}."
            )
    pairs = [(model, solver) for model in named for solver in entries]
    jobs = [_Pairing(named[model], entries[solver]) for model, solver in pairs]
    done = run_all(_run, jobs, n_jobs=n_jobs, progress=progress, label="solves")
    runs = dict(zip(pairs, done, strict=True))
    best = {
        name: _best([runs[name, solver] for solver in entries], known.get(name), model)
        for name, model in named.items()
    }
    claims = {name: _tightest([runs[name, solver] for solver in entries]) for name in named}
    rows = [
        {"model": model, "solver": solver, "outcome": _outcome(run, *best[model])}
        | run.cells
        | _against(claims[model], run, named[model])
        for (model, solver), run in runs.items()
    ]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    solutions = {pair: run.solution for pair, run in runs.items() if run.solution is not None}
    return Comparison(table, solutions, {name: value for name, (value, _) in best.items()})


def labelled(items: Iterable[tuple[str, Any]], what: str) -> dict[str, Any]:
    """A dict in which a repeated label gets a number."""
    result: dict[str, Any] = {}
    for name, item in items:
        label, number = str(name), 1
        while label in result:
            number += 1
            label = f"{name} ({number})"
        result[label] = item
    if not result:
        raise ValueError(f"There are no {what} to compare.")
    return result


def _models(models: Any) -> dict[str, Model]:
    if isinstance(models, Mapping):
        items = list(models.items())
    else:
        several = isinstance(models, Iterable) and not isinstance(models, str)
        items = [(getattr(m, "name", ""), m) for m in (models if several else [models])]
    for _, model in items:
        if not isinstance(model, Model):
            raise TypeError(
                f"compare takes Models, not a {type(model).__name__}. Pass a Pyomo model through "
                "Model.from_pyomo, a name through problems.get, or an estimator's model_."
            )
    return labelled(items, "models")


def _solvers(solvers: Any, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if isinstance(solvers, Mapping):
        items = [
            (label, {"solver": label, **own} if isinstance(own, Mapping) else {"solver": own})
            for label, own in solvers.items()
        ]
    else:
        listed = [solvers] if isinstance(solvers, str) or callable(solvers) else solvers
        items = [(registry.resolve(s).name if callable(s) else s, {"solver": s}) for s in listed]
    return labelled(((label, _entry(shared | own)) for label, own in items), "solvers")


def _entry(settings: dict[str, Any]) -> dict[str, Any]:
    solver = settings["solver"]
    if solver == _MULTISTART and solver not in registry.available_solvers():
        return settings
    return settings | {"solver": registry.resolve(solver)}


def _forms(model: Model, settings: Mapping[str, Any]) -> list[Problem]:
    """The standard form, and that of the smooth model if a solver may be given that."""
    declared, start = model.declaration, settings.get("start")
    start, p = (
        None if isinstance(start, Solution) else start,
        declared.flat_parameters(settings.get("parameters")),
    )
    if declared.dynamics is not None:
        declared, start = discretized(declared, settings.get("intervals"), start, p), None
    problem = declared.problem(declared.flat_point(start), p)
    smooth = reformulated(declared, p) if settings.get("reformulate", True) else None
    return [problem] if smooth is None else [problem, smooth.reduction(problem).problem]


def _able(problems: list[list[Problem]]) -> list[str]:
    whole = any(forms[0].discrete.any() for forms in problems)
    solvers = {n: registry.resolve(n) for n in registry.available_solvers() if n not in _ROUTES}
    return [
        name
        for name, solver in solvers.items()
        if not (solver.is_auto or solver.traits.on_request)
        if whole or not solver.traits.searches
        if not any(all(map(solver.traits.refusal, forms)) for forms in problems)
    ]


def _check(model: Model, settings: dict[str, Any]) -> None:
    """Raise for a wrong call, which is no solver's failure."""
    if settings["solver"] == _MULTISTART:
        settings = {key: value for key, value in settings.items() if key not in _SEARCH_SETTINGS}
    call = inspect.signature(model.solve).bind(**settings)
    call.apply_defaults()
    own = inspect.signature(Run).parameters
    Run(_forms(model, settings)[0], **{k: v for k, v in call.arguments.items() if k in own})


@cache
def _warm_up(solver: str) -> None:
    """Load a solver's libraries, so that its first model is not charged for them."""
    m = Model()
    x = m.continuous("x", 2, lower=0)
    m.minimize(x @ x)
    m.constraint("sum", x[0] + x[1] >= 1)
    m.solve(solver, max_iter=5)


def _run(job: _Pairing) -> _Entry:
    # With no derivatives kept from an earlier solve, every solver pays for those that it needs.
    fresh = job.model.copy()
    fresh.edit()
    try:
        if (solver := job.settings["solver"]) == _MULTISTART:
            _warm_up("ipopt")
            solution, totals = _multistart(fresh, job.settings)
        else:
            if isinstance(solver, str):
                with suppress(UnsupportedModelError):
                    _warm_up(solver)
            solution, totals = fresh.solve(**job.settings), {}
        found = solution.examined().found
    except UnsupportedModelError as error:
        return _Entry("unsupported", {"message": str(error)})
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        return _Entry("failed", {"status": Status.FAILED.name, "message": message})
    # Back on the caller's declaration, it understands the caller's symbols in any process.
    solution.model = job.model.copy()
    if job.model.declaration.dynamics is None:
        solution.declaration = job.model.declaration
    copied = ("objective", "iterations", "evaluations", "build_time", "solve_time", "message")
    cells = {name: getattr(solution, name) for name in copied} | asdict(found.residuals)
    cells |= {"status": solution.status.name, "verdict": found.verdict.name} | totals
    outcome, claim = solution.outcome, solution.outcome.claim
    feasible = found.verdict is not Verdict.INFEASIBLE and np.isfinite(outcome.objective)
    if solution.status is not Status.CONVERGED and solution.problem.discrete.any():
        cut_short = solution.status in (Status.TIME_LIMIT, Status.ITERATION_LIMIT)
        standing = "undecided" if feasible and cut_short else "failed"
    elif found.verdict is Verdict.LOCAL_OPTIMUM or (
        claim and claim.closed and feasible and np.isnan(outcome.z).all()
    ):
        standing = "optimum"
    elif found.verdict is Verdict.NOT_OPTIMUM:
        standing = "not an optimum"
    elif found.verdict is Verdict.UNDECIDED and solution.status is Status.CONVERGED:
        beaten = found.direction is not None and found.reason is not Reason.FAR
        standing = "not an optimum" if beaten else "undecided"
    else:
        standing = "failed"
    left = found.near.improvement if found.near is not None and standing == "optimum" else 0.0
    return _Entry(standing, cells, solution, left, outcome.objective if feasible else np.inf)


def _multistart(model: Model, settings: dict[str, Any]) -> tuple[Solution, dict[str, Any]]:
    """The best optimum, and the cells that describe the whole search. It draws its own starts."""
    own = {key: value for key, value in settings.items() if key not in ("solver", "start")}
    began = time.perf_counter()
    optima = multistart(model, progress=False, **own)
    return optima[0], {
        "iterations": None,
        "evaluations": None,
        "build_time": 0.0,
        "solve_time": time.perf_counter() - began,
        "message": optima.title,
    }


def _tightest(runs: list[_Entry]) -> DualBound | None:
    """The best bound that any solver claims, of those that no run's point refutes."""
    reached = min(run.reached for run in runs)
    claims = (run.solution.outcome.claim for run in runs if run.solution is not None)
    standing = (
        claim
        for claim in claims
        if claim and not claim.refuted
        if reached == np.inf
        or claim.bound <= reached + margin(reached, claim.constant, claim.resolution)
    )
    return max(standing, key=lambda claim: claim.bound, default=None)


def _against(claim: DualBound | None, run: _Entry, model: Model) -> dict[str, float]:
    """The model's bound, and how far a run's point is from it."""
    if claim is None:
        return {}
    gap = replace(claim, reached=run.reached).gap if run.reached < np.inf else np.nan
    return {"bound": model.declaration.sign * claim.bound + 0.0, "gap": gap}


def _best(runs: list[_Entry], known: float | None, model: Model) -> tuple[float, float]:
    """The best optimal value in sight, and its error. Only a confirmed one beats a known one."""
    trusted = ("optimum", "undecided") if known is None else ("optimum",)
    values = [(run.cells["objective"], run.error) for run in runs if run.standing in trusted]
    values += [] if known is None else [(float(known), 0.0)]
    return (min if model.sense == "minimize" else max)(values, default=(np.nan, 0.0))


def _outcome(run: _Entry, best: float, error: float) -> str:
    if run.solution is None or run.standing not in ("optimum", "undecided"):
        return run.standing
    solution, allowed = run.solution, 10 * run.solution.outcome.tolerance
    problem = solution.problem
    # Where the optimal value is zero, the way from the start stands in for its size.
    way = abs(solution.declaration.sign * problem.objective(sizes.origin(problem)) - best)
    size = max(
        problem.magnitude(solution.declaration.sign * best),
        allowed * float(np.nan_to_num(way, posinf=0)),
    )
    if abs(solution.objective - best) <= allowed * size + 2 * (
        run.error + error + ROUNDING * abs(best)
    ):
        return "best"
    return "another local optimum" if run.standing == "optimum" else "undecided"
