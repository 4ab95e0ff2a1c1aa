"""What a penalty or barrier method reports at each step, beside its point."""

from __future__ import annotations

from typing import NamedTuple

from wellposed._types import Floats
from wellposed.nlp.reduction import Reduction


class OuterStep(NamedTuple):
    """The parameter, called `symbol`, and two numbers for each row and then each variable.

    `multipliers` are the estimates. `stiffness` is the second derivative of a row's penalty, so
    that the subproblem's Hessian is the Lagrangian's plus Σ stiffness ∇g ∇g'.
    """

    symbol: str
    parameter: float
    multipliers: Floats
    stiffness: Floats

    def restored(self, reduction: Reduction) -> OuterStep:
        """For the source of the problem that the method worked on."""
        return self._replace(
            multipliers=reduction.duals(self.multipliers),
            stiffness=reduction.duals(self.stiffness, order=2),
        )
