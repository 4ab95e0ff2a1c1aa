"""A verdict with its grounds, before any names are put to it."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.nlp.point import Point
from wellposed.nlp.residuals import Residuals
from wellposed.nlp.tolerances import CLEAR, WIDE
from wellposed.verify.distance import Distance
from wellposed.verify.dual_bound import DualBound
from wellposed.verify.integers import Neighbour
from wellposed.verify.verdict import Verdict


class Reason(Enum):
    """What a verdict rests on."""

    VIOLATED = auto()
    IRREPARABLE = auto()  # The violation is within the tolerance, but no small move repairs it.
    FRACTIONAL = auto()
    SLOPE = auto()
    NEGATIVE = auto()
    NEIGHBOUR = auto()  # Another whole number is better.
    UNBOUNDED = auto()
    # A sufficient condition holds.
    VERTEX = auto()
    CURVED = auto()
    CURVED_ON_CONE = auto()
    CONVEX = auto()
    FLOOR = auto()
    MANIFOLD = auto()
    VALLEY = auto()
    DUALITY = auto()  # A checked dual solution leaves no gap.
    RIGID = auto()  # With the integers fixed, nothing is left to move.
    # Nothing is decided.
    NOT_A_NUMBER = auto()
    FLAT = auto()
    PLATEAU = auto()  # The slope has underflowed.
    KINK = auto()
    FAR = auto()
    ILL_CONDITIONED = auto()
    CONE_TOO_LARGE = auto()
    UNCONFIRMED = auto()
    NOISE = auto()  # The error of differences could turn the verdict.
    COARSE_MESH = auto()
    JUMP = auto()  # An unknown moves a jump of the differential equations.


_SUFFICIENT = ("VERTEX", "CURVED", "CURVED_ON_CONE", "CONVEX", "FLOOR", "MANIFOLD", "VALLEY")
_VERDICTS = {
    Reason.VIOLATED: Verdict.INFEASIBLE,
    Reason.IRREPARABLE: Verdict.INFEASIBLE,
    Reason.FRACTIONAL: Verdict.INFEASIBLE,
    Reason.RIGID: Verdict.LOCAL_OPTIMUM,
    Reason.DUALITY: Verdict.LOCAL_OPTIMUM,
    Reason.SLOPE: Verdict.NOT_STATIONARY,
    Reason.NEGATIVE: Verdict.NOT_OPTIMUM,
    Reason.NEIGHBOUR: Verdict.NOT_OPTIMUM,
    Reason.UNBOUNDED: Verdict.NOT_OPTIMUM,
} | {Reason[name]: Verdict.LOCAL_OPTIMUM for name in _SUFFICIENT}


@dataclass(frozen=True, eq=False)
class Finding:
    """A verdict and its grounds, in the standard form's order and signs.

    `near` leads from `at` to where the polish ended, which is a KKT point if `exact`. `weak` marks
    the rows that are active there with no multiplier to speak of. `direction` improves the
    objective. `isolated` says that the optimum has no equally good neighbours, and `convex` why
    the whole model is convex.
    """

    reason: Reason
    at: Point
    y: Floats
    residuals: Residuals
    estimated: bool
    violated: Mask
    near: Distance | None = None
    exact: bool = False
    weak: Mask | None = None
    curvature: float | None = None
    direction: Floats | None = None
    isolated: bool = False
    convex: str = ""
    neighbour: Neighbour | None = None
    corners: int = 0  # the 2-norms that were held at zero
    cornered: Mask | None = None  # the rows whose multipliers a knot of a table leaves open
    differences: float = 0.0  # For black boxes: the tolerance that their noise allows.
    remark: str = ""  # on what was checked beside the point itself

    def meets(self, claim: DualBound | None) -> bool:
        """Whether a solver's bound makes this a global optimum, and we know nothing against it."""
        stands = self.verdict not in (Verdict.INFEASIBLE, Verdict.NOT_OPTIMUM)
        return bool(claim and claim.closed and stands and abs(self.at.objective) < float("inf"))

    def known(self, y: Floats) -> Floats:
        """These multipliers, with NaN for those that have no one value."""
        return y if self.cornered is None else np.where(self.cornered, np.nan, y)

    @property
    def local(self) -> QuadraticModel | None:
        """The quadratic model at the KKT point."""
        return None if self.near is None else self.near.local

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.reason, Verdict.UNDECIDED)

    @property
    def settled(self) -> bool:
        """Whether the point is stationary, and known to be an optimum or not to be one."""
        return self.verdict in (Verdict.LOCAL_OPTIMUM, Verdict.NOT_OPTIMUM)

    @property
    def whereabouts(self) -> tuple[Floats, float]:
        """The best estimate of the KKT point, and how far off that may be."""
        if self.local is None:
            return self.at.x, 0.0
        return self.local.at.x, min(CLEAR * self.local.error, WIDE)
