"""Why there is no proof, before any names are put to it."""

from collections.abc import Iterable
from enum import Enum, auto

OBJECTIVE = -1  # among row numbers


class Cause(Enum):
    TOO_LARGE = auto()
    TOO_LONG = auto()
    BLACK_BOX = auto()
    FRACTIONAL = auto()
    # By the audit, in floating point.
    INFEASIBLE = auto()
    NOT_A_NUMBER = auto()
    NOT_STATIONARY = auto()
    NOT_OPTIMUM = auto()
    ROUGH = auto()
    # In ball arithmetic.
    OPAQUE = auto()
    KINK = auto()
    EDGE = auto()
    DEPENDENT = auto()
    FLAT = auto()
    ZERO_MULTIPLIER = auto()
    WRONG_SIGN = auto()
    TOUCHING = auto()
    VIOLATED = auto()
    CURVATURE = auto()
    FAR = auto()


class NoProof(Exception):
    """`rows` are at fault: the constraints, then the variables. `operation` is in words."""

    def __init__(self, cause: Cause, rows: Iterable[int] = (), operation: str = "") -> None:
        super().__init__(cause)
        self.cause, self.rows, self.operation = cause, list(rows), operation
