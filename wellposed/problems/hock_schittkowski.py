"""24 problems from Hock and Schittkowski, Test Examples for Nonlinear Programming Codes (1981).

Numbers, starts and optima are the book's. Its x1 is `x[0]`, and its constraints are c1, c2, ...
"""

from collections.abc import Callable
from math import asin, inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wellposed.frontend.model import Model
from wellposed.modeling.arrays import Array


class _Instance(NamedTuple):
    optimum: float
    start: list[float]
    # From the entries of x to the objective, followed by the constraints.
    statement: Callable[..., list[Array]]
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None


# fmt: off
_PROBLEMS = {
    1: _Instance(0, [-2, 1], lambda x1, x2: [
        100 * (x2 - x1**2) ** 2 + (1 - x1) ** 2,
    ], lower=[-inf, -1.5]),
    6: _Instance(0, [-1.2, 1], lambda x1, x2: [
        (1 - x1) ** 2,
        10 * (x2 - x1**2) == 0,
    ]),
    7: _Instance(-sqrt(3), [2, 2], lambda x1, x2: [
        np.log(1 + x1**2) - x2,
        (1 + x1**2) ** 2 + x2**2 == 4,
    ]),
    10: _Instance(-1, [-10, 10], lambda x1, x2: [
        x1 - x2,
        3 * x1**2 - 2 * x1 * x2 + x2**2 <= 1,
    ]),
    12: _Instance(-30, [0, 0], lambda x1, x2: [
        0.5 * x1**2 + x2**2 - x1 * x2 - 7 * x1 - 7 * x2,
        4 * x1**2 + x2**2 <= 25,
    ]),
    13: _Instance(1, [-2, -2], lambda x1, x2: [
        (x1 - 2) ** 2 + x2**2,
        (1 - x1) ** 3 - x2 >= 0,
    ], lower=0),
    15: _Instance(306.5, [-2, 1], lambda x1, x2: [
        100 * (x2 - x1**2) ** 2 + (1 - x1) ** 2,
        x1 * x2 >= 1,
        x1 + x2**2 >= 0,
    ], upper=[0.5, inf]),
    21: _Instance(-99.96, [-1, -1], lambda x1, x2: [
        0.01 * x1**2 + x2**2 - 100,
        10 * x1 - x2 >= 10,
    ], lower=[2, -50], upper=50),
    26: _Instance(0, [-2.6, 2, 2], lambda x1, x2, x3: [
        (x1 - x2) ** 2 + (x2 - x3) ** 4,
        (1 + x2**2) * x1 + x3**4 == 3,
    ]),
    27: _Instance(0.04, [2, 2, 2], lambda x1, x2, x3: [
        0.01 * (x1 - 1) ** 2 + (x2 - x1**2) ** 2,
        x1 + x3**2 == -1,
    ]),
    28: _Instance(0, [-4, 1, 1], lambda x1, x2, x3: [
        (x1 + x2) ** 2 + (x2 + x3) ** 2,
        x1 + 2 * x2 + 3 * x3 == 1,
    ]),
    35: _Instance(1 / 9, [0.5] * 3, lambda x1, x2, x3: [
        9 - 8 * x1 - 6 * x2 - 4 * x3 + 2 * x1**2 + 2 * x2**2 + x3**2 + 2 * x1 * x2 + 2 * x1 * x3,
        x1 + x2 + 2 * x3 <= 3,
    ], lower=0),
    39: _Instance(-1, [2] * 4, lambda x1, x2, x3, x4: [
        -x1,
        x2 - x1**3 - x3**2 == 0,
        x1**2 - x2 - x4**2 == 0,
    ]),
    40: _Instance(-0.25, [0.8] * 4, lambda x1, x2, x3, x4: [
        -x1 * x2 * x3 * x4,
        x1**3 + x2**2 == 1,
        x1**2 * x4 - x3 == 0,
        x4**2 - x2 == 0,
    ]),
    43: _Instance(-44, [0] * 4, lambda x1, x2, x3, x4: [
        x1**2 + x2**2 + 2 * x3**2 + x4**2 - 5 * x1 - 5 * x2 - 21 * x3 + 7 * x4,
        x1**2 + x2**2 + x3**2 + x4**2 + x1 - x2 + x3 - x4 <= 8,
        x1**2 + 2 * x2**2 + x3**2 + 2 * x4**2 - x1 - x4 <= 10,
        2 * x1**2 + x2**2 + x3**2 + 2 * x1 - x2 - x4 <= 5,
    ]),
    44: _Instance(-15, [0] * 4, lambda x1, x2, x3, x4: [
        x1 - x2 - x3 - x1 * x3 + x1 * x4 + x2 * x3 - x2 * x4,
        x1 + 2 * x2 <= 8,
        4 * x1 + x2 <= 12,
        3 * x1 + 4 * x2 <= 12,
        2 * x3 + x4 <= 8,
        x3 + 2 * x4 <= 8,
        x3 + x4 <= 5,
    ], lower=0),
    46: _Instance(0, [sqrt(2) / 2, 1.75, 0.5, 2, 2], lambda x1, x2, x3, x4, x5: [
        (x1 - x2) ** 2 + (x3 - 1) ** 2 + (x4 - 1) ** 4 + (x5 - 1) ** 6,
        x1**2 * x4 + np.sin(x4 - x5) == 1,
        x2 + x3**4 * x4**2 == 2,
    ]),
    56: _Instance(-3.456, [1] * 3 + [asin(sqrt(1 / 4.2))] * 3 + [asin(sqrt(5 / 7.2))],
                 lambda x1, x2, x3, x4, x5, x6, x7: [
        -x1 * x2 * x3,
        x1 - 4.2 * np.sin(x4) ** 2 == 0,
        x2 - 4.2 * np.sin(x5) ** 2 == 0,
        x3 - 4.2 * np.sin(x6) ** 2 == 0,
        x1 + 2 * x2 + 2 * x3 - 7.2 * np.sin(x7) ** 2 == 0,
    ]),
    65: _Instance(0.9535288567, [-5, 5, 0], lambda x1, x2, x3: [
        (x1 - x2) ** 2 + (x1 + x2 - 10) ** 2 / 9 + (x3 - 5) ** 2,
        x1**2 + x2**2 + x3**2 <= 48,
    ], lower=[-4.5, -4.5, -5], upper=[4.5, 4.5, 5]),
    71: _Instance(17.0140173, [1, 5, 5, 1], lambda x1, x2, x3, x4: [
        x1 * x4 * (x1 + x2 + x3) + x3,
        x1 * x2 * x3 * x4 >= 25,
        x1**2 + x2**2 + x3**2 + x4**2 == 40,
    ], lower=1, upper=5),
    76: _Instance(-4.681818181, [0.5] * 4, lambda x1, x2, x3, x4: [
        x1**2 + 0.5 * x2**2 + x3**2 + 0.5 * x4**2 - x1 * x3 + x3 * x4 - x1 - 3 * x2 + x3 - x4,
        x1 + 2 * x2 + x3 + x4 <= 5,
        3 * x1 + x2 + 2 * x3 - x4 <= 4,
        x2 + 4 * x3 >= 1.5,
    ], lower=0),
    100: _Instance(680.6300573, [1, 2, 0, 4, 0, 1, 1], lambda x1, x2, x3, x4, x5, x6, x7: [
        (x1 - 10) ** 2 + 5 * (x2 - 12) ** 2 + x3**4 + 3 * (x4 - 11) ** 2 + 10 * x5**6
        + 7 * x6**2 + x7**4 - 4 * x6 * x7 - 10 * x6 - 8 * x7,
        2 * x1**2 + 3 * x2**4 + x3 + 4 * x4**2 + 5 * x5 <= 127,
        7 * x1 + 3 * x2 + 10 * x3**2 + x4 - x5 <= 282,
        23 * x1 + x2**2 + 6 * x6**2 - 8 * x7 <= 196,
        4 * x1**2 + x2**2 - 3 * x1 * x2 + 2 * x3**2 + 5 * x6 - 11 * x7 <= 0,
    ]),
    # The published value is slightly high: there are feasible points down to 7049.2480.
    106: _Instance(7049.330923, [5000, 5000, 5000, 200, 350, 150, 225, 425],
                  lambda x1, x2, x3, x4, x5, x6, x7, x8: [
        x1 + x2 + x3,
        0.0025 * (x4 + x6) <= 1,
        0.0025 * (x5 + x7 - x4) <= 1,
        0.01 * (x8 - x5) <= 1,
        x1 * x6 - 833.33252 * x4 - 100 * x1 >= -83333.333,
        x2 * x7 - 1250 * x5 - x2 * x4 + 1250 * x4 >= 0,
        x3 * x8 - x3 * x5 + 2500 * x5 >= 1250000,
    ], lower=[100, 1000, 1000] + [10] * 5, upper=[10000] * 3 + [1000] * 5),
    113: _Instance(24.3062091, [2, 3, 5, 5, 1, 2, 7, 3, 6, 10],
                  lambda x1, x2, x3, x4, x5, x6, x7, x8, x9, x10: [
        x1**2 + x2**2 + x1 * x2 - 14 * x1 - 16 * x2 + (x3 - 10) ** 2 + 4 * (x4 - 5) ** 2
        + (x5 - 3) ** 2 + 2 * (x6 - 1) ** 2 + 5 * x7**2 + 7 * (x8 - 11) ** 2
        + 2 * (x9 - 10) ** 2 + (x10 - 7) ** 2 + 45,
        4 * x1 + 5 * x2 - 3 * x7 + 9 * x8 <= 105,
        10 * x1 - 8 * x2 - 17 * x7 + 2 * x8 <= 0,
        -8 * x1 + 2 * x2 + 5 * x9 - 2 * x10 <= 12,
        3 * (x1 - 2) ** 2 + 4 * (x2 - 3) ** 2 + 2 * x3**2 - 7 * x4 <= 120,
        5 * x1**2 + 8 * x2 + (x3 - 6) ** 2 - 2 * x4 <= 40,
        0.5 * (x1 - 8) ** 2 + 2 * (x2 - 4) ** 2 + 3 * x5**2 - x6 <= 30,
        x1**2 + 2 * (x2 - 2) ** 2 - 2 * x1 * x2 + 14 * x5 - 6 * x6 <= 0,
        -3 * x1 + 6 * x2 + 12 * (x9 - 8) ** 2 - 7 * x10 <= 0,
    ]),
}
# fmt: on

OPTIMA = {number: float(problem.optimum) for number, problem in _PROBLEMS.items()}


def hs(number: int) -> Model:
    """Hock and Schittkowski's problem of this `number`, named like 'hs071', at its usual start."""
    if number not in _PROBLEMS:
        known = ", ".join(map(str, _PROBLEMS))
        raise ValueError(f"Hock-Schittkowski problem {number!r} is not among ours: {known}.")
    _, start, statement, lower, upper = _PROBLEMS[number]
    m = Model(f"hs{int(number):03d}")
    x = m.continuous("x", len(start), lower=lower, upper=upper, start=start)
    objective, *constraints = statement(*x)
    m.minimize(objective)
    for i, constraint in enumerate(constraints, 1):
        m.constraint(f"c{i}", constraint)
    return m
