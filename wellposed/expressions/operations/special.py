"""The records of functions that CasADi lacks, or computes with too little care.

CasADi differentiates each body as it stands, so a branch that is not taken must get a harmless
operand. A body must not end in a negation, which CasADi would move past the mark.
"""

import math

import casadi as ca
import numpy as np
from casadi import if_else as where
from scipy import special

from wellposed._types import Mask
from wellposed.expressions.operations import interval_forms as ranges
from wellposed.expressions.operations import shapes
from wellposed.expressions.operations.ball_forms import Ball, Jet, exactly, floor, smooth
from wellposed.expressions.operations.interval_forms import has_zero, monotone
from wellposed.expressions.operations.shapes import Shape, always, arch, growth, line, sigmoid
from wellposed.expressions.operations.table import Library, Operation, define

# A logarithm in a factor of zero is taken here. So where x log x has the slope -inf, solvers get
# -708, which is its slope at the nearest normal double.
_TINY = np.finfo(float).tiny


def _logarithm(base: int) -> Operation:
    def body(a: ca.MX) -> ca.MX:
        """The nearest power of the base is divided out, so that its own logarithm is exact."""
        k = ca.floor(ca.log(a) / math.log(base) + 0.5)
        k = where(k * k < math.log(_TINY, base) ** 2, k, 0)
        return k + ca.log(a / base**k) / math.log(base)

    return Operation(
        f"log{base}", 1, f"log{base}", latex=rf"\log_{{{base}}}", body=body, logarithm=True,
        domain=(0, math.inf), edge="pole", shape=arch, shape_in_log=line,
        interval=monotone(getattr(np, f"log{base}")), ball=smooth(lambda u: u.log_base(base),
            lambda u, f: 1 / (u * exactly(base, u).log()), lambda u, f, d: -d / u),
        formula=lambda m, a: m.log(a) / math.log(base), scip=True,
        pyomo="log10" if base == 10 else True, nl=(42,) if base == 10 else (),
    )  # fmt: skip


def _cbrt(a: ca.MX) -> ca.MX:
    """The nearest whole cube is divided out, so that its own root is exact."""
    sign = where(a < 0, -1, 1)
    k = ca.floor((sign * a) ** (1 / 3) + 0.5)
    k = sign * where(k * k * k < math.inf, k + (k == 0), 1)
    return k * (a / (k * k * k)) ** (1 / 3)


def _cube_root(u: Ball) -> Ball:
    return u if u.is_zero() else u.sgn() * abs(u).root(3)


def _expit(a: ca.MX) -> ca.MX:
    small = ca.exp(where(a > 0, -a, a))
    return where(a > 0, 1, small) / (1 + small)


def _logaddexp(a: ca.MX, b: ca.MX) -> ca.MX:
    """Each branch is the whole function, so every derivative is exact where a = b too."""
    first, gap = a > b, a - b
    return where(first, a, b) + ca.log1p(ca.exp(where(first, -gap, gap)))


def _logaddexp_jet(a: Ball, b: Ball, *_: bool) -> Jet:
    f = (a.exp() + b.exp()).log()
    da, db = 1 / (1 + (b - a).exp()), 1 / (1 + (a - b).exp())
    return Jet(f, da, db, da * db, -da * db, da * db)


def _shifted(m: Library, a: ca.MX, b: ca.MX) -> ca.MX:
    shift = m.if_else(a > b, a, b)
    return shift + m.log(m.exp(a - shift) + m.exp(b - shift))


def _erfcx(t: ca.MX) -> ca.MX:
    """exp(t²) erfc(t) from 2 on, by Laplace's continued fraction (DLMF 7.9.2)."""
    square, tail = t * t, 0
    for k in range(24, 0, -1):
        tail = k * (k - 0.5) / (square + (2 * k + 0.5) - tail)
    return t / math.sqrt(math.pi) / (square + 0.5 - tail)


def _erfc(a: ca.MX) -> ca.MX:
    t = where(a > 2, where(a < 30, a, 30), 2)  # At 30 it has underflowed.
    return where(a > 2, _erfcx(t) * ca.exp(-t * t), 1 - ca.erf(a))


def _log_ndtr(a: ca.MX) -> ca.MX:
    far = a < -3
    t, near = where(far, a, -3) / -math.sqrt(2), where(far, 0, a) / math.sqrt(2)
    tail = _erfc(where(a > 0, near, -near)) / 2
    inner = where(a > 0, ca.log1p(-tail), ca.log(where(a > 0, 1, tail)))
    return where(far, ca.log(_erfcx(t) / 2) - t * t, inner)


def _xlogy(a: ca.MX, b: ca.MX) -> ca.MX:
    return a * ca.log(where(ca.logic_and(a == 0, b <= 0), _TINY, b))


def _xlogy_jet(a: Ball, b: Ball, a_moves: bool, _: bool) -> Jet:
    if not a_moves and a.is_zero():
        return Jet(a)
    return Jet(a * b.log(), b.log(), a / b, None, 1 / b, -a / (b * b))


def _gammaln(a: ca.MX) -> ca.MX:
    """Stirling's series (DLMF 5.11.1), reached from below 10 by the recurrence."""
    small = a < 10
    z, t = a + 10 * small, where(small, a, 1)
    series = 0
    for k, bernoulli in reversed(list(enumerate(special.bernoulli(14)[2::2].tolist(), 1))):
        series = series / (z * z) + bernoulli / (2 * k * (2 * k - 1))
    steps = ca.log(t) + ca.log(math.prod(t + k for k in range(1, 10)))
    return (z - 0.5) * ca.log(z) - z + math.log(2 * math.pi) / 2 + series / z - small * steps


def _rel_entr(a: ca.MX, b: ca.MX) -> ca.MX:
    inside = ca.logic_and(a > 0, b > 0)
    ratio = where(inside, a / where(inside, b, 1), _TINY)
    return a * ca.log(ratio) + where(ca.logic_or(a < 0, b < (a > 0) * _TINY), math.inf, 0)


def _rel_entr_jet(a: Ball, b: Ball, a_moves: bool, _: bool) -> Jet:
    if not a_moves and a.is_zero() and b > 0:
        return Jet(a)
    log = a.log() - b.log()
    return Jet(a * log, log + 1, -a / b, 1 / a, -1 / b, a / (b * b))


def _rel_entr_range(a: ranges.Range, b: ranges.Range) -> ranges.Range:
    """It falls in b, and for each b it is least at a = b / e."""
    low, high = np.maximum(b, 0)
    least = special.rel_entr(np.clip(high / math.e, *a), high)
    return np.where(high < np.inf, least, -np.inf), np.max(special.rel_entr(a, low), axis=0)


def _entr(a: ca.MX) -> ca.MX:
    return where(a < 0, -math.inf, 0) - a * ca.log(where(a <= 0, _TINY, a))


def _mod(a: ca.MX, b: ca.MX) -> ca.MX:
    rest = ca.fmod(a, b)
    return rest + b * (rest * b < 0)


def _floor_divide(a: ca.MX, b: ca.MX) -> ca.MX:
    return ca.floor((a - where(b == 0, 0, _mod(a, b))) / b + 0.5)


def _mod_jet(a: Ball, b: Ball, *moving: bool) -> Jet:
    k = floor(a / b, any(moving))
    return Jet(a - k * b, exactly(1, a), -k)


def _wraps(a: ranges.Range, b: ranges.Range) -> Mask:
    return ranges.wraps(a, b, nearest=False)


# fmt: off
define(
    _logarithm(2),
    _logarithm(10),
    Operation("cbrt", 1, "cbrt", latex=r"\sqrt[3]{#}", body=_cbrt, kink=lambda a, _: has_zero(a),
        interval=monotone(np.cbrt), shape=sigmoid,
        ball=smooth(_cube_root, lambda u, f: f / (3 * u), lambda u, f, d: -2 * d / (3 * u)),
        pyomo=lambda m, a: m.if_else(a < 0, -1, 1) * abs(a) ** (1 / 3), repeats=True),
    Operation("expit", 1, "expit", body=_expit,
        interval=monotone(special.expit), shape=sigmoid, shape_of_log=arch,
        ball=smooth(lambda u: 1 / (1 + (-u).exp()), lambda u, f: f / (1 + u.exp()),
            lambda u, f, d: d * (1 - 2 * f)),
        formula=lambda m, a: 1 / (1 + m.exp(-a)), pyomo=True, scip=True),
    Operation("logaddexp", 2, "logaddexp", body=_logaddexp,
        interval=ranges.rising(np.logaddexp, lambda a: a), ball=_logaddexp_jet,
        shape=growth, second=growth, jointly="convex",
        formula=lambda m, a, b: m.log(m.exp(a) + m.exp(b)), pyomo=_shifted, scip=True,
        repeats=True),
    Operation("erfc", 1, "erfc", body=_erfc, interval=monotone(special.erfc),
        shape=shapes.negated(sigmoid), shape_of_log=always("concave", "falling"),
        ball=smooth(lambda u: u.erfc(), lambda u, f: -2 * (-u * u).exp() / u.const_sqrt_pi(),
            lambda u, f, d: -2 * u * d),
        formula=lambda m, a: 1 - m.erf(a)),
    Operation("log_ndtr", 1, "log_ndtr", latex=r"\log\Phi", body=_log_ndtr,
        interval=monotone(special.log_ndtr), shape=arch,
        ball=smooth(lambda u: ((-u / exactly(2, u).sqrt()).erfc() / 2).log(),
            lambda u, f: (-u * u / 2 - f).exp() / (2 * u.pi()).sqrt(),
            lambda u, f, d: -d * (u + d))),
    Operation("xlogy", 2, "xlogy", body=_xlogy, logarithm=True,
        fails=lambda a, b: (b[0] <= 0) & ranges.truth(a)[1],
        kink=lambda a, b: (b[0] <= 0) & ranges.switches(a),
        interval=lambda a, b: ranges.times(a, tuple(np.log(np.maximum(b, 0)))), ball=_xlogy_jet,
        shape=lambda a, b: Shape(True, True, b[0] >= 1, (b[0] > 0) & (b[1] <= 1)),
        second=lambda a, b: shapes.scaled(arch(b, b), a),
        formula=lambda m, a, b: a * m.log(b), repeats=True,
        pyomo=lambda m, a, b: a * m.log(m.if_else(b > 0, b, m.if_else(a == 0, 1, b)))),
    Operation("gammaln", 1, "gammaln", latex=r"\log\Gamma", body=_gammaln,
        domain=(0, math.inf), edge="pole", interval=ranges.turning(special.gammaln, 1.461632144968),
        shape=lambda a, _: Shape(True, False, a[0] >= 1.4617, a[1] <= 1.4616),
        ball=smooth(lambda u: u.lgamma() if u > 0 else exactly(math.nan, u),
            lambda u, f: u.digamma(), lambda u, f, d: exactly(2, u).zeta(u))),
    Operation("rel_entr", 2, "rel_entr", body=_rel_entr, domain=(0, math.inf), edge="steep",
        fails=lambda a, b: (b[0] < 0) | (b[0] == 0) & (a[1] > 0), jointly="convex",
        interval=_rel_entr_range, ball=_rel_entr_jet,
        shape=always("convex"), second=always("convex", "falling"), repeats=True,
        pyomo=lambda m, a, b: a * m.log(m.if_else(a == 0, 1, a / b))),
    Operation("entr", 1, "entr", body=_entr, domain=(0, math.inf), edge="steep",
        interval=ranges.turning(special.entr, 1 / math.e), shape=always("concave"),
        ball=smooth(lambda u: u if u.is_zero() else -u * u.log(), lambda u, f: -1 - u.log(),
            lambda u, f, d: -1 / u),
        pyomo=lambda m, a: -a * m.log(m.if_else(a == 0, 1, a)), repeats=True),
    Operation("mod", 2, "remainder", "a remainder (%)", body=_mod, ball=_mod_jet,
        fails=lambda a, b: has_zero(b), kink=_wraps, kink_name="rounding",
        interval=lambda a, b: ranges.choose((a[0] == a[1]) & (b[0] == b[1]), (a[0] % b[0],) * 2,
            (np.minimum(b[0], 0), np.maximum(b[1], 0)))),
    Operation("floor_divide", 2, "floor_divide", "a whole quotient (//)", body=_floor_divide,
        latex=r"\operatorname{div}", ball=lambda a, b, *moving: Jet(floor(a / b, any(moving))),
        fails=lambda a, b: has_zero(b), kink=_wraps, kink_name="rounding",
        interval=lambda a, b: ranges.choose(has_zero(b), (np.nan, np.nan),
            ranges.hull(*(u // v for u in a for v in b)))),
    # A running sum, and a long sum in a function that is not linear or in very many entries.
    *(Operation(name, is_note=True) for name in ("cumsum", "shared", "spread")),
)
# fmt: on
