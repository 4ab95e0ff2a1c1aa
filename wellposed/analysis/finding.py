"""A verdict with its grounds, before any names are put to it."""

from dataclasses import dataclass
from enum import Enum, auto

from wellposed.analysis.local import Linear, Local
from wellposed.analysis.reduced import Mask
from wellposed.analysis.verdict import Verdict
from wellposed.expressions.bridge import Array
from wellposed.solvers.kkt import Residuals


class Reason(Enum):
    """What a verdict rests on."""

    VIOLATED = auto()
    NOT_A_NUMBER = auto()
    SLOPE = auto()
    VERTEX = auto()
    CURVED = auto()
    CURVED_ON_CONE = auto()
    CONVEX = auto()
    NEGATIVE = auto()
    FLAT = auto()
    KINK = auto()
    FAR = auto()
    CONE_TOO_LARGE = auto()
    UNCONFIRMED = auto()


_VERDICTS = {
    Reason.VIOLATED: Verdict.INFEASIBLE,
    Reason.SLOPE: Verdict.NOT_STATIONARY,
    Reason.NEGATIVE: Verdict.NOT_OPTIMUM,
} | dict.fromkeys(
    [Reason.VERTEX, Reason.CURVED, Reason.CURVED_ON_CONE, Reason.CONVEX], Verdict.LOCAL_OPTIMUM
)


@dataclass(frozen=True, eq=False)
class Finding:
    """A verdict and its grounds, in the standard form's order and signs.

    `local` is the KKT point beside `at`, and `weak` marks the rows that are active there with no
    multiplier to speak of. `direction` improves the objective. `isolated` says that the optimum
    has no equally good neighbours.
    """

    reason: Reason
    at: Linear
    y: Array
    residuals: Residuals
    estimated: bool
    local: Local | None = None
    weak: Mask | None = None
    curvature: float | None = None
    direction: Array | None = None
    isolated: bool = False

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.reason, Verdict.UNDECIDED)

    @property
    def settled(self) -> bool:
        """Whether the point is stationary, and known to be an optimum or not to be one."""
        return self.verdict in (Verdict.LOCAL_OPTIMUM, Verdict.NOT_OPTIMUM)

    @property
    def whereabouts(self) -> tuple[Array, float]:
        """The best estimate of the KKT point, and how far off that may be."""
        if self.local is None:
            return self.at.x, 0.0
        return self.local.at.x, min(20 * self.local.error, 0.1)
