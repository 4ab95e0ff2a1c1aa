"""A declaration with its kinks rewritten, and the way there and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import Declaration, join
from wellposed.declaration.parts import Parts
from wellposed.nlp.problem import Problem
from wellposed.reductions.kinks import editing
from wellposed.reductions.kinks.rewriting import Rewriting
from wellposed.reductions.kinks.sites import Sites
from wellposed.solvers import registry
from wellposed.solvers.outer_step import leading
from wellposed.solvers.run import Solver
from wellposed.strategy.outcome import Outcome

_KEPT = 4  # rewritings of one model, each with its derivatives


@dataclass(frozen=True, eq=False, kw_only=True)
class Rewritten(Outcome):
    """An outcome in the declared model's terms, with the multipliers of the rows that it lacks."""

    kink_duals: Floats


class Smooth(Declaration):
    """Its variables and rows are those of `source`, and then the new ones.

    `skips_nan` says that the source may be a number at points where this is not.
    """

    def __init__(self, source: Declaration, p: Floats, chosen: Mask, skips_nan: bool) -> None:
        known = source.built.setdefault("rewritings", {})
        if (key := chosen.tobytes()) not in known:
            if len(known) == _KEPT:
                del known[next(iter(known))]
            known[key] = Rewriting(source, source.built["kinks"], chosen), {}
        self.rewriting, built = known[key]
        super().__init__(Parts(**self.rewriting.parts(source, p)))
        self.source, self.skips_nan, self.built, self._p = source, skips_nan, built, p

    def point(self, x: Floats) -> Floats:
        """The point that stands for one of the source."""
        return np.asarray(self.rewriting.tight(x, self._p))

    def posed(self, problem: Problem, earlier: Outcome | None) -> Problem:
        """A standard form of the source as one of this model, warm if an earlier solve allows."""
        posed = self.problem(self.point(problem.x0), problem.p)
        return replace(posed, multipliers=self.multipliers(problem.multipliers, earlier))

    def multipliers(self, both: Floats | None, outcome: Outcome | None) -> Floats | None:
        """Those of the source's rows and bounds, with the new rows' if an outcome has them."""
        m, extra = self.source.rows.size, getattr(outcome, "kink_duals", ())
        if both is None or len(extra) != self.rows.size - m:
            return None
        unbounded = np.zeros(self.columns.size - self.source.columns.size)
        return np.concatenate([both[:m], extra, both[m:], unbounded])

    def lowered(self, outcome: Outcome, problem: Problem) -> Rewritten:
        """An outcome of this model as one of the source, whose standard form is `problem`."""
        n, m = problem.n, problem.m
        own: dict[str, Any] = {
            "x": outcome.x[:n],
            "y": outcome.y[:m],
            "z": outcome.z[:n],
            "objective": problem.objective(outcome.x[:n]),
            "steps": [leading(step, n, m) for step in outcome.steps],
            "finding": None,
        }
        if (claim := outcome.claim) is not None:  # It holds only where this model is a number.
            own["claim"] = None if self.skips_nan else claim.at(own["objective"])
        return Rewritten(**vars(outcome) | own, kink_duals=outcome.y[m:])

    def lifted(self, outcome: Outcome) -> Outcome | None:
        """The reverse, for an outcome that came from this model."""
        both = self.multipliers(np.append(outcome.y, outcome.z), outcome)
        if both is None:
            return None
        y, z = np.split(both, [self.rows.size])
        return replace(outcome, x=self.point(outcome.x), y=y, z=z, steps=[])

    def narrowed(self, holding: Mask) -> Declaration:
        """With only those kinks rewritten that one of these rows bounds."""
        rewriting, m = self.rewriting, self.source.rows.size
        needed = rewriting.row_roots[holding[m : self.rows.size]]
        chosen = rewriting.chosen & np.isin(rewriting.root, needed)
        if (chosen == rewriting.chosen).all():
            return self
        return Smooth(self.source, self._p, chosen, self.skips_nan) if chosen.any() else self.source


def _sites(declared: Declaration) -> Sites | None:
    if "kinks" not in declared.built:
        bodies = [*declared.terms.values(), *(part.body for part in declared.constraints.values())]
        declared.built["kinks"] = Sites(declared) if editing.has_kinks(bodies) else None
    sites: Sites | None = declared.built["kinks"]
    return sites


def smoothed(declared: Declaration, p: Floats) -> Smooth | None:
    """The smooth model at these parameters, or None if no kink is in a convex position."""
    if (sites := _sites(declared)) is None:
        return None
    parts = declared.variables.values()
    chosen, skips_nan = sites.convex(p, join(v.lower for v in parts), join(v.upper for v in parts))
    return Smooth(declared, p, chosen, skips_nan) if chosen.any() else None


def standalone(smooth: Smooth) -> Parts:
    """The parts of a model of its own, which remembers what it stands for."""
    source = smooth.source
    terms = {name: term for name, term in source.terms.items() if name not in source.derivatives}
    plain = replace(Parts(**source.copied()), terms=terms, derivatives={})
    return replace(Parts(**smooth.copied()), rewritten=(plain, smooth.rewriting.chosen))


def is_stale(declared: Declaration, p: Floats) -> bool:
    """Whether other bounds or parameters have moved a kink of `standalone` out of its position."""
    if declared.rewritten is None:
        return False
    parts, chosen = declared.rewritten
    if "source" not in declared.built:
        declared.built["source"] = Sites(Declaration(parts))
    symbols = [v.symbol for v in parts.variables.values()]
    symbols += [q.symbol for q in parts.parameters.values()]
    if not all(map(declared.symbol_part, symbols)):
        return False  # It has been made into another model.
    own = [declared.variables[name] for name in parts.variables]
    values = join(p[declared.inputs.slices[name]] for name in parts.parameters)
    bounds = join(part.lower for part in own), join(part.upper for part in own)
    return bool((chosen & ~declared.built["source"].convex(values, *bounds)[0]).any())


def for_solver(solver: str | Solver | None, smooth: Smooth, problem: Problem) -> bool:
    """Whether a solver gets the smooth model. One that takes neither is told of that one."""
    if solver is None or registry.is_auto(solver):
        return True
    if not registry.is_built_in(solver):
        return False
    refused = registry.refusal(solver, smooth.posed(problem, None))
    return not refused or bool(registry.refusal(solver, problem))
