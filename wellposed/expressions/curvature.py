"""Which entries of a tape are convex or concave over a box, by the rules of composition.

A function counts as convex if the points of the box at which it is a number form a convex set,
and it is convex there. So -log(x) is convex for any bounds, and 1/x is not where x can cross zero.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.forms import Forms
from wellposed.expressions.intervals import POWERS, Ranges
from wellposed.expressions.intervals import ranges as ranges_over
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.semidefinite import ROUNDING
from wellposed.expressions.shifts import unshifted
from wellposed.expressions.tape import LINEAR, OPAQUE, SMOOTH, SUM, Stage, Tape

# Whether a function of one operand is convex, concave, rising and falling on a range. Outside its
# domain a convex function counts as +inf and a concave one as -inf, and it must rise or fall so.
Shape = tuple[Any, Any, Any, Any]


def _bowl(low: Floats, high: Floats) -> Shape:
    return True, False, low >= 0, high <= 0


def _arch(low: Floats, high: Floats) -> Shape:
    return False, True, True, False


def _sigmoid(low: Floats, high: Floats) -> Shape:
    return high <= 0, low >= 0, True, False


def _steepening(limit: float) -> Callable[[Floats, Floats], Shape]:
    return lambda low, high: (
        (low >= 0) & (high <= limit),
        (high <= 0) & (low >= -limit),
        True,
        False,
    )


def _sine(low: Floats, high: Floats) -> Shape:
    def within(start: float) -> Mask:
        return high - start <= 2 * np.pi * np.floor((low - start) / (2 * np.pi)) + np.pi

    return within(np.pi), within(0), within(-np.pi / 2), within(np.pi / 2)


def _power(low: Floats, high: Floats, power: Any) -> Shape:
    even, odd = power % 2 == 0, power % 2 == 1
    positive, negative = low >= 0, (high <= 0) & (low < 0)
    # A fraction is NaN below zero, where a whole power goes on.
    right = positive | ~(even | odd)
    convex = right & ((power >= 1) | (power < 0)) | even & ((power > 0) | negative)
    concave = right & (power > 0) & (power <= 1) | odd & negative
    rising = (power > 0) & (positive | odd | (power < 1)) | (power < 0) & even & negative
    falling = (power < 0) & (right | odd & negative) | (power > 0) & even & negative
    return convex, concave, rising, falling


_SHAPES: dict[int, Callable[[Floats, Floats], Shape]] = {
    ca.OP_COSH: _bowl,
    **dict.fromkeys((ca.OP_LOG, ca.OP_LOG1P, ca.OP_ACOSH), _arch),
    **dict.fromkeys((ca.OP_EXP, ca.OP_EXPM1), lambda low, high: (True, False, True, False)),
    **dict.fromkeys((ca.OP_TANH, ca.OP_ATAN, ca.OP_ASINH, ca.OP_ERF), _sigmoid),
    **dict.fromkeys((ca.OP_ASIN, ca.OP_ATANH, ca.OP_ERFINV), _steepening(1)),
    ca.OP_SINH: _steepening(np.inf),
    ca.OP_TAN: _steepening(np.pi / 2),
    ca.OP_FABS: lambda low, high: (True, (low >= 0) | (high <= 0), low >= 0, high <= 0),
    ca.OP_SIN: _sine,
    ca.OP_COS: lambda low, high: _sine(low + np.pi / 2, high + np.pi / 2),
}


class Curvature:
    """`convex` and `concave` say what is proved of each entry.

    Rules for a logarithm, a root and a quotient need more of their operand: whether its logarithm
    is convex or concave (`_log`), and whether its square root is (`_root`). Each of these holds
    the flags for convex in row 0, and for concave in row 1.
    """

    @np.errstate(all="ignore")
    def __init__(self, tape: Tape, ranges: Ranges) -> None:
        if (plain := unshifted(tape)) is not tape:
            tape, ranges = plain, ranges_over(plain, *ranges.of(np.arange(tape.inputs)))
        self._tape, self._ranges, self._linear = tape, ranges, Linear(tape, ranges)
        self._known, self.affine = self._linear.known, self._linear.affine
        self._is = np.tile(self.affine, (2, 1))
        self.convex, self.concave = self._is
        self._log, self._root = np.zeros((2, 2, len(tape)), bool)
        self._rest = self._is.copy()  # The same, leaving out products of affine entries.
        self._quadratic = self.affine.copy()
        self._factors = np.full((2, len(tape)), -1)
        self._base, self._exponent = np.arange(len(tape)), np.ones(len(tape))
        self._tested = np.zeros(len(tape), bool)
        self._conclude(np.flatnonzero(tape.counts == 0))
        for stage, weights in zip(tape.stages, self._linear.weights, strict=True):
            entries = stage.entries
            linear = self._linear.linear[entries]
            if weights is not None and not self.affine[entries].all():
                self._sums(stage, weights, linear)
            atoms = entries[~linear & ~self._known[entries]]
            if len(atoms) and stage.op not in (SUM, LINEAR, SMOOTH, OPAQUE):
                self._atoms(stage.op, atoms)
            self._conclude(entries)
        self._test_quadratic(tape.outputs)

    def _conclude(self, entries: Indices) -> None:
        """What follows from the flags that are set."""
        positive = self._ranges.lower[entries] >= 0
        number = positive & self._known[entries]
        self._log[0, entries] |= number
        self._root[0, entries] |= self._log[0, entries]
        self.convex[entries] |= self._root[0, entries]
        self._root[1, entries] |= positive & self.concave[entries]
        self._log[1, entries] |= self._root[1, entries]
        self._rest[:, entries] |= self._is[:, entries]

    def _sums(self, stage: Stage, weights: Floats, linear: Mask) -> None:
        operands, entries = stage.operands, stage.entries
        up, down, idle = weights > 0, weights < 0, weights == 0
        for flags in (self._is, self._rest):
            convex, concave = flags[0][operands], flags[1][operands]
            flags[0, entries] |= linear & stage.all(idle | up & convex | down & concave)
            flags[1, entries] |= linear & stage.all(idle | up & concave | down & convex)
        self._quadratic[entries] |= linear & stage.all(idle | self._quadratic[operands])
        lone = linear & (np.add.reduceat(~idle, stage.starts, dtype=np.intp) == 1)
        number = self._known[operands] & (weights * self._ranges.lower[operands] >= 0)
        for flags in (self._log, self._root):
            flags[0, entries] = linear & stage.all(idle | number | up & flags[0][operands])
            flags[1, entries] = lone & stage.all(idle | up & flags[1][operands])

    def _compose(self, shape: Shape, inner: Indices) -> Mask:
        convex, concave, rising, falling = shape
        bent = self._is[:, inner]
        usable = bent.all(axis=0) | rising & bent | falling & bent[::-1]
        return np.array([convex & usable[0], concave & usable[1]])

    def _atoms(self, op: int, entries: Indices) -> None:
        a = self._tape.operand(entries)
        b = self._tape.operand(entries, self._tape.counts[entries[0]] - 1)
        self._test_quadratic(np.append(a, b))
        if op in POWERS:
            self._powers(entries, a, b)
        elif op == ca.OP_MUL:
            same = self._base[a] == self._base[b]  # as in x * x², which is how SX writes x³
            power = self._exponent[a] + self._exponent[b]
            self._powers_of(entries[same], self._base[a[same]], power[same])
            self._products(entries, a, b)
        elif op == ca.OP_DIV:
            self._quotients(entries, a, b)
        elif op in (ca.OP_SQ, ca.OP_SQRT, ca.OP_INV):
            exponent = {ca.OP_SQ: 2, ca.OP_SQRT: 0.5, ca.OP_INV: -1}[op]
            self._powers_of(entries, a, np.float64(exponent))
        elif op in (ca.OP_FMAX, ca.OP_FMIN):
            side = int(op == ca.OP_FMIN)
            whole = ~(self._ranges.partial[a] | self._ranges.partial[b])  # fmax(NaN, 0) is 0.
            self._is[side, entries] = whole & self._is[side, a] & self._is[side, b]
        elif op == ca.OP_HYPOT:
            sides = [self._compose(_bowl(*self._ranges.of(side)), side)[0] for side in (a, b)]
            self.convex[entries] = sides[0] & sides[1]
        elif op in _SHAPES:
            self._is[:, entries] = self._compose(_SHAPES[op](*self._ranges.of(a)), a)
            if op == ca.OP_EXP:
                self._log[:, entries] = self._is[:, a]
            elif op == ca.OP_LOG:
                self._is[:, entries] |= self._log[:, a]
            elif op == ca.OP_LOG1P:
                self.convex[entries] |= self._log[0, a]
            elif op == ca.OP_COSH:
                self._log[0, entries] = self.convex[entries]

    def _powers(self, entries: Indices, a: Indices, b: Indices) -> None:
        fixed, lower = self._known[b], self._ranges.lower
        self._powers_of(entries[fixed], a[fixed], lower[b[fixed]])
        base = self._known[a] & (lower[a] > 0)
        self._log[:, entries] |= self._compose((base, base, lower[a] > 1, lower[a] < 1), b)

    def _powers_of(self, entries: Indices, a: Indices, power: Any) -> None:
        if not len(entries):
            return
        shape = _power(*self._ranges.of(a), power)
        bent = self._compose(shape, a)
        self._test_squares(a[(power >= 0.5) & (power < 1) & ~self._root[0, a]])
        self._is[:, entries] = bent
        self._is[0, entries] |= (power >= 0.5) & self._root[0, a]
        self._is[1, entries] |= (power > 0) & (power <= 0.5) & self._root[1, a]
        self._root[0, entries] = (power >= 2) & bent[0] & (power % 2 != 1)
        self._root[0, entries] |= (power >= 1) & self._root[0, a]
        self._log[:, entries] = (power > 0) & self._log[:, a] | (power < 0) & self._log[::-1, a]
        whole = (power > 0) & (power % 1 == 0)
        self._base[entries] = np.where(whole, self._base[a], entries)
        self._exponent[entries] = np.where(whole, power * self._exponent[a], 1)
        square = (power == 2) & self.affine[a]
        self._multiplies(entries[square], a[square], a[square])

    def _multiplies(self, entries: Indices, a: Indices, b: Indices) -> None:
        self._factors[:, entries] = a, b
        self._rest[:, entries] = self._quadratic[entries] = True

    def _products(self, entries: Indices, a: Indices, b: Indices) -> None:
        both = self.affine[a] & self.affine[b]
        self._multiplies(entries[both], a[both], b[both])
        self._log[:, entries] |= self._log[:, a] & self._log[:, b]
        positive = (self._ranges.lower[a] >= 0) & (self._ranges.lower[b] >= 0)
        self._root[1, entries] |= positive & self.concave[a] & self.concave[b]
        for factor, other in [(a, b), (b, a)]:
            if (mixed := self.affine[factor] & ~self.affine[other]).any():
                with suppress(TooLarge):
                    self._entropies(entries[mixed], factor[mixed], other[mixed])

    def _entropies(self, entries: Indices, factor: Indices, other: Indices) -> None:
        """u (c + w log(v)) and u (c + w log(v / d)), for u = k v affine and d concave."""
        tape, terms = self._tape, self._linear.expand(other)[:, :-1]
        lone = np.flatnonzero(np.diff(terms.indptr) == 1)
        lone = lone[tape.ops[terms.indices[terms.indptr[lone]]] == ca.OP_LOG]
        if not len(lone):
            return
        v, weights = tape.operand(terms.indices[terms.indptr[lone]]), terms.data[terms.indptr[lone]]
        ratio = np.flatnonzero((tape.ops[v] == ca.OP_DIV) & ~self.affine[v])
        d = tape.operand(v[ratio], 1)
        ratio = ratio[self.concave[d] & (self._ranges.lower[d] >= 0)]
        v[ratio] = tape.operand(v[ratio])
        own, theirs = self._linear.expand(factor[lone]), self._linear.expand(v)
        k = own.multiply(theirs).sum(axis=1) / theirs.multiply(theirs).sum(axis=1)
        excess = abs(own - sp.diags_array(k) @ theirs) - ROUNDING * abs(own)
        parallel = self.affine[v] & np.isfinite(k) & ((excess > 0).sum(axis=1) == 0)
        self._is[:, entries[lone]] |= parallel & np.array([k * weights > 0, k * weights < 0])

    def _quotients(self, entries: Indices, a: Indices, b: Indices) -> None:
        low, high = self._ranges.of(b)
        inverse, top = self._compose(_power(low, high, np.float64(-1)), b), self._ranges.lower[a]
        inverse[0] |= self._log[1, b]
        self._is[:, entries] = self._known[a] & np.where(top >= 0, inverse, inverse[::-1])
        self._log[:, entries] = self._log[:, a] & self._log[::-1, b]
        below = self.concave[b] & (low >= 0)
        self._test_squares(a[below & ~self._root[0, a]])
        self.convex[entries] |= below & self._root[0, a]

    def _test_quadratic(self, entries: Indices) -> None:
        """Decide by numbers where only the products of affine entries are in doubt."""
        doubt = self._rest[:, entries].any(axis=0) & ~self._is[:, entries].any(axis=0)
        if len(entries := np.unique(entries[doubt & ~self._tested[entries]])):
            self._tested[entries] = True
            with suppress(TooLarge):
                forms = Forms(self._linear, self._factors, entries, whole=False)
                for side, sign in enumerate((1, -1)):
                    if (self._rest[side, entries] & ~self.convex[entries]).any():
                        self._is[side, entries] = self._rest[side, entries] & forms.semidefinite(
                            sign
                        )

    def _test_squares(self, entries: Indices) -> None:
        """Find the quadratic entries that are sums of squares, such as x'Px."""
        entries = entries[self._quadratic[entries] & self.convex[entries] & ~self.affine[entries]]
        if len(entries):
            with suppress(TooLarge):
                forms = Forms(self._linear, self._factors, entries, whole=True)
                self._root[0, entries] = forms.semidefinite(1)
