"""What the graph of an objective and its rows says about them, without a derivative."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Expression, Floats, Mask
from wellposed.expressions import intervals
from wellposed.expressions.coefficients import Coefficients
from wellposed.expressions.curvature import Curvature
from wellposed.expressions.linear import Linear
from wellposed.expressions.matrices import read_matrices
from wellposed.expressions.offset import constant_term
from wellposed.expressions.record import record
from wellposed.expressions.tape import Tape


@dataclass(frozen=True, eq=False)
class Convexity:
    """What is proved over a box; False means only that there is no proof.

    Attributes:
        objective: Whether the objective is convex.
        convex: For each row, whether it is convex.
        concave: For each row, whether it is concave. An affine row is both.
        why: A clause that names the kind of proof, should the rows' bounds suit their curvature.
    """

    objective: bool
    convex: Mask
    concave: Mask
    why: str


class Properties:
    """Of f(x, p) and the column g(x, p). The tape's outputs are f, then each row."""

    def __init__(self, x: Expression, p: Expression, f: Expression, g: Expression) -> None:
        self.x, self.p, self.f, self.g = x, p, f, g
        self.n, self.m = x.numel(), g.numel()
        self._convexity: tuple[bytes, Convexity] | None = None
        self._constant: tuple[bytes | None, float] | None = None

    @cached_property
    def function(self) -> ca.Function:
        return ca.Function("model", [self.x, self.p], [ca.densify(self.f), ca.densify(self.g)])

    @cached_property
    def tape(self) -> Tape:
        return record(self.function)

    @cached_property
    def matrices(self) -> tuple[sp.csc_array, sp.csc_array, Mask] | None:
        return read_matrices(self.function)

    @cached_property
    def entry_degrees(self) -> Floats:
        """The degree in x of each entry of the tape."""
        return self.tape.degrees(self.n)

    @property
    def varies(self) -> Mask:
        """Which entries of the tape depend on x."""
        return self.entry_degrees > 0

    @cached_property
    def degrees(self) -> tuple[float, Floats]:
        """The degree in x of f and of each row, which is infinite for all but a polynomial."""
        found = self.entry_degrees[self.tape.outputs]
        return float(found[0]), found[1:]

    def constant(self, p: Floats) -> float:
        """The part of f that holds no variable."""
        if self._constant is None or self._constant[0] not in (None, p.tobytes()):
            inputs = np.append(np.zeros(self.n), p)
            found, varies = constant_term(
                self.tape, self.entry_degrees, self.tape.outputs[0], inputs
            )
            self._constant = p.tobytes() if varies else None, found
        return self._constant[1]

    @cached_property
    def is_quadratic(self) -> tuple[bool, list[bool]]:
        """Whether f is at most quadratic in x, and for each row whether it is affine."""
        if self.matrices:
            return True, [True] * self.m
        return self.degrees[0] <= 2, (self.degrees[1] <= 1).tolist()

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.tape, self.entry_degrees, self.n)

    @cached_property
    def column_support(self) -> Mask:
        """Which variables the objective depends on."""
        if self.matrices:
            return self.matrices[2]
        return self.tape.reached(self.tape.outputs[:1])[: self.n]

    @cached_property
    def has_kinks(self) -> bool:
        """Whether an operation that is opaque, or not smooth everywhere, depends on x."""
        return intervals.has_kinks(self.tape, self.entry_degrees)

    def _ranges(self, p: Floats, lower: Floats, upper: Floats) -> intervals.Ranges:
        return intervals.ranges(self.tape, np.append(lower, p), np.append(upper, p))

    def objective_floor(self, p: Floats, lower: Floats, upper: Floats) -> float:
        """A lower bound of f over a box, up to rounding; -inf if none is found."""
        return float(self._ranges(p, lower, upper).lower[self.tape.outputs[0]])

    def kinked(self, p: Floats, lower: Floats, upper: Floats) -> tuple[bool, Mask]:
        """Whether f, and each row, may have a kink or a jump in a box. Opaque parts always may."""
        if not self.has_kinks:
            return False, np.zeros(self.m, bool)
        flags = intervals.kinked(self.tape, self.entry_degrees, self._ranges(p, lower, upper))
        found = flags[self.tape.outputs]
        return bool(found[0]), found[1:]

    def convexity(self, p: Floats, lower: Floats, upper: Floats) -> Convexity:
        """The curvature of f and of each row over a box."""
        key, kept = np.concatenate([p, lower, upper]).tobytes(), self._convexity
        if kept is None or kept[0] != key:
            kept = self._convexity = key, self._prove(p, lower, upper)
        return kept[1]

    def _prove(self, p: Floats, lower: Floats, upper: Floats) -> Convexity:
        outputs = self.tape.outputs
        degrees = self.entry_degrees[outputs]
        convex = concave = degrees <= 1
        if convex.all():
            return Convexity(True, convex[1:], concave[1:], "a linear program")
        found = Curvature(Linear(self.tape, self._ranges(p, lower, upper)))
        convex, concave = convex | found.convex[outputs], concave | found.concave[outputs]
        why = "convex by the rules of composition"
        if not (convex[0] and (convex | concave).all()):
            why = "not known to be convex"
        elif degrees.max() == 2:
            why = "a convex QP" if (degrees[1:] <= 1).all() else "convex and quadratic"
        return Convexity(bool(convex[0]), convex[1:], concave[1:], why)
