"""What a penalty or barrier method reports at each step, beside its point."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wellposed._types import Floats
from wellposed.nlp.units import Units


class OuterStep(NamedTuple):
    """The parameter, called `symbol`, and two numbers for each row and then each variable.

    `multipliers` are the estimates. `stiffness` is the second derivative of a row's penalty, so
    that the subproblem's Hessian is the Lagrangian's plus Σ stiffness ∇g ∇g'.
    """

    symbol: str
    parameter: float
    multipliers: Floats
    stiffness: Floats

    def restored(self, units: Units | None) -> OuterStep:
        """In the model's own units, for a method that worked in these."""
        if units is None:
            return self
        sizes = np.concatenate([units.rows, units.columns])
        return self._replace(
            multipliers=self.multipliers * units.objective / sizes,
            stiffness=self.stiffness * units.objective / sizes**2,
        )


class StagedStep(tuple[float, Any]):
    """A step of the history that also has a `stage`."""

    stage: OuterStep


def leading(step: tuple[float, Any], n: int, m: int) -> tuple[float, Any]:
    """A step with only the first n variables and the first m rows."""
    seconds, x = step
    if not isinstance(x, np.ndarray):
        return seconds, x
    if not isinstance(step, StagedStep):
        return seconds, x[:n]
    cut, stage = StagedStep((seconds, x[:n])), step.stage
    kept = np.r_[:m, len(stage.multipliers) - len(x) + np.arange(n)]
    cut.stage = stage._replace(multipliers=stage.multipliers[kept], stiffness=stage.stiffness[kept])
    return cut
