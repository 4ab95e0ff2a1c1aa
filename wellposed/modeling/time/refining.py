"""Solve on finer and finer meshes, until the integrator agrees and the objective has settled."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values
from wellposed.modeling import solving
from wellposed.modeling.solving import Earlier
from wellposed.modeling.time.collocation import MAX_VARIABLES
from wellposed.modeling.time.discretized import Discretized
from wellposed.modeling.time.guessing import FIRST_INTERVALS, Guess
from wellposed.modeling.time.mesh import Mesh
from wellposed.modeling.time.mesh_error import Errors
from wellposed.modeling.time.system import System
from wellposed.nlp.point import jitter
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import BETWEEN_NODES, CLEAR, MESH, SETTLED
from wellposed.solvers import registry
from wellposed.strategy.local import SHARPEST
from wellposed.strategy.outcome import Attempts, Outcome

_MESHES, _INTERVALS = 20, 2500  # the most that a solve goes through, and has in one
# Each node has a small share of the objective, so its bounds are told apart only by a smaller tol.
_SHARPER = 1e-3
_GROWTH = 1.5  # An impulse doubles in height when its interval is halved.
_RESTARTS = 2  # Where the first mesh gives no solution, so many finer ones are tried.


@dataclass(eq=False)
class OnMesh:
    """One solve. `coarse` is an earlier one, each of whose intervals has at least been halved."""

    model: Discretized
    x0: Floats
    p: Floats
    outcome: Outcome
    assembly: float
    coarse: OnMesh | None = None

    @cached_property
    def errors(self) -> Errors:
        return Errors(self.model, self.outcome.x, np.append(self.outcome.y, self.outcome.z), self.p)

    @property
    def converged(self) -> bool:
        return self.outcome.status is Status.CONVERGED

    def change(self, other: OnMesh) -> float:
        """How far the objective is from another mesh's, as a share of its size."""
        problem, x, value = (
            self.model.problem(self.x0, self.p),
            self.outcome.x,
            self.outcome.objective,
        )
        # An optimum of zero is no yardstick. What an error in the states would add then is one.
        move = MESH * self.errors.sizes[self.model.entries] * jitter(len(x))
        blur = np.nan_to_num(
            abs(problem.objective(x + move) + problem.objective(x - move) - 2 * value)
        )
        apart = abs(value - other.outcome.objective)
        return apart and float(apart / (problem.magnitude(value) + blur / SETTLED or apart))

    def doubt(self, other: OnMesh | None) -> str:
        """Why this mesh is not shown to be fine enough, beside a halved or doubled one."""
        errors = self.errors
        if not errors.states.max() <= MESH:
            apart = errors.states.max()
            how = f"differs by {apart:.1g} of a state's size" if apart < np.inf else "fails"
            return f"an independent integrator {how}"
        if not errors.rows.max() <= BETWEEN_NODES:
            return "a constraint is violated between the nodes"
        if errors.missed.any():
            return "the equations change between the nodes, as in a short pulse"
        if not errors.passes:
            return "a control switches within intervals that are too wide to tell when"
        if other is None or not other.converged:
            return "the objective could not be compared with that on another mesh"
        if (change := self.change(other)) > SETTLED:
            return (
                f"the objective changes by {change:.1g} of its size when the intervals are halved"
            )
        both = sorted((self, other), key=lambda found: found.model.mesh.intervals)
        coarser, finer = (found.model.sizes(found.outcome.x, found.p) for found in both)
        if ((finer > _GROWTH * coarser) & (coarser > 0)).any():
            return "a control grows as the intervals are halved, so there may be no optimum"
        return ""

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "errors"}


def discretized(
    source: Declaration, intervals: int | None, start: Values | None, p: Floats
) -> Discretized:
    """The ordinary model on so many even intervals, or else on a first mesh."""
    if intervals is not None and not (
        isinstance(intervals, Integral) and 0 < intervals <= MAX_VARIABLES
    ):
        raise ValueError(
            f"intervals must be a whole number from 1 to {MAX_VARIABLES:,}, not {intervals!r}."
        )
    guess = Guess(source, start, p)
    mesh = guess.mesh() if intervals is None else Mesh(np.linspace(0, 1, intervals + 1))
    return Discretized(source, mesh, guess, guess.sizes(mesh, p))


@dataclass(eq=False)
class Refinement:
    """The solves of one call, which share its limits. `settings` are those of `solving.solve`."""

    source: Declaration
    solver: registry.Choice | None
    parameters: Values | None
    settings: dict[str, Any]
    solves: list[OnMesh] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def on(self, model: Discretized, earlier: Earlier | None, *, audited: bool = False) -> OnMesh:
        """Solve. A mesh that is only a step on the way needs no audit, unless Ipopt alone fails."""
        settings, solver = dict(self.settings), self.solver
        if self.solves and settings["time_limit"]:
            left = settings["time_limit"] - (time.perf_counter() - self.began)
            settings["time_limit"] = max(left, 1e-3)
        if self.solves and settings["max_iter"] is not None:
            used = sum(found.outcome.iterations for found in self.solves)
            settings["max_iter"] = max(settings["max_iter"] - used, 0)
        if self.chooses and isinstance(tol := settings["tol"], float) and 0 < tol < 1:
            settings["tol"] = max(tol * _SHARPER, min(tol, SHARPEST))
        if quick := self.chooses and not audited and model.integer is None:
            solver = registry.built_in("ipopt")
        problem, outcome, assembly = solving.solve(
            model, solver, earlier, self.parameters, **settings
        )
        self.solves.append(found := OnMesh(model, problem.x0, problem.p, outcome, assembly))
        # Every remedy has failed on a coarser mesh, and Ipopt finds this one infeasible too.
        hopeless = outcome.status is Status.LOCALLY_INFEASIBLE and any(
            s.outcome.automatic and s.outcome.status is outcome.status for s in self.solves
        )
        if quick and not (found.converged or hopeless or self._stopped(found)):
            return self.on(model, earlier, audited=True)
        return found

    @property
    def chooses(self) -> bool:
        """Whether the solver is left to us."""
        return self.solver in (None, "auto") and not self.settings["options"]

    def _stopped(self, found: OnMesh) -> bool:
        own = (
            self.settings["max_iter"] is not None
            or self.settings["callback"]
            or self.settings["options"]
        )
        status = found.outcome.status
        return status is Status.TIME_LIMIT or (status is Status.ITERATION_LIMIT and bool(own))

    def after(self, old: OnMesh, mesh: Mesh, *, audited: bool = False) -> OnMesh:
        """Solve on a mesh, from the point and the duals of another solve."""
        before, outcome = old.model, old.outcome
        sizes = before.sizes(outcome.x, old.p)
        alike = ((sizes <= CLEAR * before.nominal) & (before.nominal <= CLEAR * sizes)).all()
        if (
            alike
            and before.dynamic is self.source
            and np.array_equal(before.mesh.edges, mesh.edges)
        ):
            return self.on(before, Earlier(before, outcome), audited=audited)
        model = Discretized(self.source, mesh, before.path(outcome.x), sizes)
        y, z = np.split(
            model.duals_from(before, np.append(outcome.y, outcome.z)), [model.rows.size]
        )
        warm = replace(outcome, x=model.start, y=y, z=z, inner=None)
        return self.on(model, Earlier(model, warm), audited=audited)

    def first(self, start: Values | OnMesh | None, intervals: int | None) -> OnMesh:
        audited, p = intervals is not None, self.source.flat_parameters(self.parameters)
        if isinstance(start, OnMesh):
            old, system = start.model, System.of(self.source)
            if old.system.layout.shapes != system.layout.shapes:
                raise ValueError("The solution to start from has other variables. Pass its values.")
            if old.system is system:
                mesh = (
                    (start.coarse or start).model.mesh
                    if intervals is None
                    else Mesh(np.linspace(0, 1, intervals + 1))
                )
                found = self.after(start, mesh, audited=audited)
            else:
                model = discretized(self.source, intervals, None, p)
                warm = Discretized(self.source, model.mesh, old.path(start.outcome.x), old.nominal)
                found = self.on(warm, None, audited=audited)
            if found.converged or self._stopped(found):
                return found
            start = None
        found = self.on(discretized(self.source, intervals, start, p), None, audited=audited)
        for restart in range(_RESTARTS if intervals is None else 0):
            if (
                found.converged
                or self._stopped(found)
                or found.outcome.status is Status.EVALUATION_ERROR
            ):
                break
            finer = discretized(self.source, FIRST_INTERVALS * 3 ** (restart + 1), start, p)
            found = self.on(finer, None)
        return found

    def refined(self, found: OnMesh) -> OnMesh:
        """The solve on a mesh that is fine enough or, failing that, the last that converged."""
        most = min(_INTERVALS, MAX_VARIABLES // (3 * found.model.system.layout.size))
        for _ in range(_MESHES):
            if not found.converged:
                break
            model, coarse = found.model, found.coarse
            if not found.doubt(coarse):
                if found.outcome.automatic or not self.chooses:
                    break
                # The audit may move the point, as off a saddle, so the mesh is checked again.
                finer = self.on(model, Earlier(model, found.outcome, is_answer=True), audited=True)
            else:
                coarse = coarse if coarse and found.change(coarse) <= SETTLED else None
                if (mesh := found.errors.refined(before_halving=coarse is None)) is None:
                    mesh, coarse, found.coarse = model.mesh.halved(), found, None
                if mesh.intervals > most:
                    break
                finer = self.after(found, mesh)
            if not finer.converged:
                break
            found, finer.coarse = finer, coarse
        return found

    def summed(self, kept: OnMesh) -> OnMesh:
        """With the attempts, iterations and times of all the meshes."""
        if len(self.solves) == 1:
            return kept
        attempts = Attempts(
            replace(
                a,
                reason=f"on {s.model.mesh.intervals} intervals, {a.reason}",
                kept=a.kept and s is kept,
            )
            for s in self.solves
            for a in s.outcome.attempts
        )
        build = sum(s.outcome.build_time + s.assembly for s in self.solves)
        kept.assembly, kept.outcome = (
            0.0,
            replace(
                kept.outcome,
                attempts=attempts,
                iterations=sum(s.outcome.iterations for s in self.solves),
                build_time=build,
                solve_time=time.perf_counter() - self.began - build,
            ),
        )
        return kept


def solve(
    source: Declaration,
    solver: registry.Choice | None,
    start: Values | OnMesh | None,
    parameters: Values | None,
    intervals: int | None,
    **settings: Any,
) -> OnMesh:
    """On so many even intervals, or else on a mesh that is refined as far as it needs to be."""
    work = Refinement(source, solver, parameters, settings)
    found = work.first(start, intervals)
    return work.summed(found if intervals is not None else work.refined(found))
