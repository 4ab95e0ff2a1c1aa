"""Which entries of a tape are convex or concave over a box, by the rules of composition.

A function counts as convex if the points of the box at which it is a number form a convex set,
and it is convex there. So -log(x) is convex for any bounds, and 1/x is not where x can cross zero.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.forms import Forms
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.operations import Operation, shapes
from wellposed.expressions.operations.interval_forms import Range, is_whole
from wellposed.expressions.semidefinite import ROUNDING
from wellposed.expressions.tape import Stage


def _compose(shape: shapes.Shape, inner: Mask) -> Mask:
    """Whether a function is convex and concave, given the same two rows for its operand."""
    usable = inner.all(axis=0) | shape.rising & inner | shape.falling & inner[::-1]
    return np.array([shape.convex & usable[0], shape.concave & usable[1]])


class Curvature:
    """`convex` and `concave` say what is proved of each entry.

    Rules for a logarithm, a root and a quotient need more of their operand: whether its logarithm
    is convex or concave (`_log`), and whether its square root is (`_root`). Each of these holds
    the flags for convex in row 0, and for concave in row 1.

    The rules read only signs and ranges. All arithmetic is in the public methods, which forgive
    rounding error, and which a proof replaces.
    """

    @np.errstate(all="ignore")
    def __init__(self, linear: Linear) -> None:
        tape, size = linear.tape, len(linear.tape)
        self.linear, self._ranges, self._known = linear, linear.ranges, linear.known
        self._is = np.tile(linear.affine, (2, 1))
        self.convex, self.concave = self._is
        self._log, self._root = np.zeros((2, 2, size), bool)
        self._rest = self._is.copy()  # The same, leaving out products of affine entries.
        self._quadratic = linear.affine.copy()
        self.factors = np.full((2, size), -1)  # of each such product
        self._base, self._exponent = np.arange(size), np.ones(size)
        # For an entry c + w log(v): v, and the sign of w, which is 0 for any other entry.
        self._argument, self._sign = np.zeros(size, np.intp), np.zeros(size, np.int8)
        self._tested, self._is_quotient = np.zeros((2, size), bool)
        self._has_logs = any(stage.operation.logarithm for stage in tape.stages)
        self._conclude(np.flatnonzero(tape.counts == 0))
        for stage, weights in zip(tape.stages, linear.weights, strict=True):
            entries = stage.entries
            if weights is not None and not linear.affine[entries].all():
                if self.tests_terms(stage):
                    self._test_quadratic(stage.operands)
                self._sums(stage, weights, linear.linear[entries])
            if len(atoms := entries[~linear.linear[entries] & ~self._known[entries]]):
                self._atoms(stage.operation, atoms)
            self._conclude(entries)
        self._test_quadratic(tape.outputs)

    def trimmed(self, a: Range) -> Range:
        """A range without what may be rounding error, as at a multiple of pi."""
        return a[0] * (1 + ROUNDING * np.sign(a[0])), a[1] * (1 - ROUNDING * np.sign(a[1]))

    def tests_terms(self, stage: Stage) -> bool:
        """Whether these sums' terms are tested as quadratic forms before they are weighted."""
        return False

    def semidefinite(self, entries: Indices, *, whole: bool) -> Callable[[int], Mask]:
        """A test of the entries' quadratic forms times a sign, as `Forms` has it."""
        return Forms(self.linear, self.factors, entries, whole=whole).semidefinite

    def multiples(self, u: Indices, v: Indices) -> Floats:
        """For pairs of affine entries, a number with the sign of k if u = k v, and else 0."""
        own, theirs = self.linear.expand(u), self.linear.expand(v)
        k = own.multiply(theirs).sum(axis=1) / theirs.multiply(theirs).sum(axis=1)
        excess = abs(own - sp.diags_array(k) @ theirs) - ROUNDING * abs(own)
        return np.where(np.isfinite(k) & ((excess > 0).sum(axis=1) == 0), k, 0)

    def _conclude(self, entries: Indices) -> None:
        """What follows from the flags that are set."""
        positive = self._ranges.lower[entries] >= 0
        self._log[0, entries] |= positive & self._known[entries]
        self._root[0, entries] |= self._log[0, entries]
        self.convex[entries] |= self._root[0, entries]
        self._root[1, entries] |= positive & self.concave[entries]
        self._log[1, entries] |= self._root[1, entries]
        self._rest[:, entries] |= self._is[:, entries]

    def _sums(self, stage: Stage, weights: Floats, linear: Mask) -> None:
        operands, entries, known = stage.operands, stage.entries, self._known[stage.operands]
        up, down, idle = weights > 0, weights < 0, weights == 0
        for flags in (self._is, self._rest):
            convex, concave = flags[0][operands], flags[1][operands]
            flags[0, entries] |= linear & stage.all(idle | up & convex | down & concave)
            flags[1, entries] |= linear & stage.all(idle | up & concave | down & convex)
        self._quadratic[entries] |= linear & stage.all(idle | self._quadratic[operands])
        lone = linear & (stage.sum(~idle) == 1)
        number = known & (np.sign(weights) * self._ranges.lower[operands] >= 0)
        for flags in (self._log, self._root):
            flags[0, entries] = linear & stage.all(idle | number | up & flags[0][operands])
            flags[1, entries] = lone & stage.all(idle | up & flags[1][operands])
        if self._has_logs and (signs := self._sign[operands]).any():
            varying = ~idle & ~known
            lone = linear & (stage.sum(varying) == 1)
            self._argument[entries] = lone * stage.sum(varying * self._argument[operands])
            self._sign[entries] = lone * stage.sum(varying * np.where(up, signs, -signs))

    def _atoms(self, operation: Operation, entries: Indices) -> None:
        tape, known = self.linear.tape, self._known
        a, b = tape.operand(entries), tape.operand(entries, operation.arity - 1)
        self._test_quadratic(np.append(a, b))
        first, last = self._ranges.of(a), self._ranges.of(b)
        if operation.arity == 1:
            first = last = first if operation.pole else self.trimmed(first)
            self._is[:, entries] = _compose(operation.shape(first, last), self._is[:, a])
        elif (fixed := known[a] | known[b]).any() or operation.jointly:
            bent = fixed | operation.joint
            for form, inner in [(operation.shape, a), (operation.second, b)]:
                bent &= known[inner] | _compose(form(first, last), self._is[:, inner])
            if operation.hides_nan:  # fmax(NaN, 0) is 0.
                bent &= ~(self._ranges.partial[a] | self._ranges.partial[b])
            self._is[:, entries] = bent
        if of_log := operation.shape_of_log:
            alone = known[a] | (operation.arity == 1)
            self._log[:, entries] = alone & _compose(of_log(first, last), self._is[:, b])
        if in_log := operation.shape_in_log:
            self._is[:, entries] |= _compose(in_log(first, last), self._log[:, a])
        if operation.logarithm and operation.arity == 1:
            self._argument[entries], self._sign[entries] = a, 1
        elif operation.logarithm:
            self._entropies(entries, a, b, np.ones(len(b), np.int8))
        if operation.exponents:
            self._monomials(operation, entries, a, b)

    def _monomials(self, operation: Operation, entries: Indices, a: Indices, b: Indices) -> None:
        last = np.where(self._known[b], self._ranges.of(b), np.nan)
        powers, log = list(zip(*map(operation.powers, last), strict=True)), np.True_
        for (low, high), inner in zip(powers, (a, b), strict=False):
            flags = self._log[:, inner]
            log = log & ((low > 0) & flags | (high < 0) & flags[::-1] | (low == 0) & (high == 0))
        self._log[:, entries] |= log
        if operation.exponents == (1, 1):
            self._products(entries, a, b)
        elif operation.exponents == (1, -1):
            self._quotients(entries, a, b)
        else:
            low, high = (np.full(len(a), end) for end in powers[0])
            self._powers(entries, a, (low, high))

    def _powers(self, entries: Indices, a: Indices, power: Range) -> None:
        low, high = power
        self._test_squares(a[(low >= 0.5) & (high < 1) & ~self._root[0, a]])
        self._root[0, entries] = (low >= 2) & self.convex[entries] | (low >= 1) & self._root[0, a]
        self.convex[entries] |= (low >= 0.5) & self._root[0, a]
        self.concave[entries] |= (low > 0) & (high <= 0.5) & self._root[1, a]
        whole = (low > 0) & is_whole(power) & (low * self._exponent[a] < 2**52)
        self._base[entries] = np.where(whole, self._base[a], entries)
        self._exponent[entries] = np.where(whole, low * self._exponent[a], 1)
        square = whole & (low == 2) & self.linear.affine[a]
        self._multiplies(entries[square], a[square], a[square])

    def _multiplies(self, entries: Indices, a: Indices, b: Indices) -> None:
        self.factors[:, entries] = a, b
        self._rest[:, entries] = self._quadratic[entries] = True

    def _products(self, entries: Indices, a: Indices, b: Indices) -> None:
        if (same := self._base[a] == self._base[b]).any():  # as in x * x², which is SX's x³
            base, power = self._base[a[same]], (self._exponent[a] + self._exponent[b])[same]
            shape = shapes.power(self._ranges.of(base), (power, power))
            self._is[:, entries[same]] = _compose(shape, self._is[:, base])
            self._powers(entries[same], base, (power, power))
        both = self.linear.affine[a] & self.linear.affine[b]
        self._multiplies(entries[both], a[both], b[both])
        positive = (self._ranges.lower[a] >= 0) & (self._ranges.lower[b] >= 0)
        self._root[1, entries] |= positive & self.concave[a] & self.concave[b]
        for factor, other in [(a, b), (b, a)] if self._has_logs else ():
            self._entropies(entries, factor, self._argument[other], self._sign[other])

    def _entropies(self, entries: Indices, u: Indices, v: Indices, signs: np.ndarray) -> None:
        """u (c + w log(v)) and u (c + w log(v / d)), for u = k v affine and d concave."""
        tape, affine, v = self.linear.tape, self.linear.affine, v.copy()
        ratio = np.flatnonzero(self._is_quotient[v])
        d = tape.operand(v[ratio], 1)
        ratio = ratio[self.concave[d] & (self._ranges.lower[d] >= 0)]
        v[ratio] = tape.operand(v[ratio])
        if (fits := (signs != 0) & affine[u] & affine[v]).any():
            with suppress(TooLarge):
                bend = self.multiples(u[fits], v[fits]) * signs[fits]
                self._is[:, entries[fits]] |= np.array([bend > 0, bend < 0])

    def _quotients(self, entries: Indices, a: Indices, b: Indices) -> None:
        self._is_quotient[entries] = True
        self.concave[entries] |= self._known[a] & (self._ranges.upper[a] < 0) & self._log[1, b]
        below = self.concave[b] & (self._ranges.lower[b] >= 0)
        self._test_squares(a[below & ~self._root[0, a]])
        self.convex[entries] |= below & self._root[0, a]

    def _test_quadratic(self, entries: Indices) -> None:
        """Decide by numbers where only the products of affine entries are in doubt."""
        doubt = self._rest[:, entries].any(axis=0) & ~self._is[:, entries].any(axis=0)
        if len(entries := np.unique(entries[doubt & ~self._tested[entries]])):
            self._tested[entries] = True
            with suppress(TooLarge):
                test = self.semidefinite(entries, whole=False)
                for side, sign in enumerate((1, -1)):
                    if (self._rest[side, entries] & ~self.convex[entries]).any():
                        self._is[side, entries] = self._rest[side, entries] & test(sign)

    def _test_squares(self, entries: Indices) -> None:
        """Find the quadratic entries that are sums of squares, such as x'Px."""
        curved = self._quadratic[entries] & self.convex[entries] & ~self.linear.affine[entries]
        if curved.any():
            with suppress(TooLarge):
                self._root[0, entries[curved]] = self.semidefinite(entries[curved], whole=True)(1)
