"""Which entries of a variable are whole numbers, and what to tell a user about them."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from wellposed._display import some
from wellposed.declaration import shapes
from wellposed.declaration.labels import Numbers
from wellposed.declaration.parts import Parts, Variable
from wellposed.nlp.problem import Problem, UnsupportedModelError
from wellposed.solvers import registry


def marked(part: Variable, entries: ArrayLike) -> Variable:
    """The variable with these entries whole and the others not, whether fixed or unfixed."""
    mask = np.broadcast_to(np.asarray(entries, bool), part.start.shape)
    return replace(
        part,
        integer=mask.copy() if mask.any() else None,
        unfixed=part.unfixed and marked(part.unfixed, entries),
        original=part.original and marked(part.original, entries),
    )


def checked(name: str, part: Variable) -> Variable:
    """The variable, unless the bounds of an integer entry hold no whole number."""
    if (
        part.integer is not None
        and (empty := part.integer & (np.ceil(part.lower) > part.upper)).any()
    ):
        at = int(empty.argmax())
        low, high = part.lower[at], part.upper[at]
        cause = f"be fixed at {low:.15g}" if low == high else f"lie in [{low:.15g}, {high:.15g}]"
        label = shapes.label(name, part.shape, at, part.axes)
        raise ValueError(f"{label!r} is a whole number, so it cannot {cause}.")
    return part


def declared(name: str, part: Variable, start: Numbers | None) -> Variable:
    """A new variable as an integer one. Its default start is the whole number nearest to zero."""
    part = checked(name, marked(part, True))
    nearest = np.clip(0.0, np.ceil(part.lower), np.floor(part.upper)) + 0.0
    return part if start is not None else replace(part, start=nearest)


def check_solver(parts: Parts, solver: registry.Solver, problem: Problem) -> None:
    """Refuse, by their names, integer variables that a solver would take for continuous ones."""
    if problem.discrete.any() and not solver.traits.integers:
        names = [repr(name) for name, part in parts.variables.items() if part.integer is not None]
        raise UnsupportedModelError(
            f"{solver.name} cannot take this model: it takes no integer variables "
            f"({some(names, 5)}). Let model.solve() choose a solver that does, or solve the "
            "relaxation, model.relaxed()."
        )
