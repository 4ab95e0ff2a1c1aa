"""The four fits of differential equations in Dolan, Moré and Munson's COPS 3."""

import numpy as np
import pandas as pd

from wellposed.frontend.model import Model
from wellposed.modeling.arrays import Array

# By name: the number of rates, their start, and the initial state, or the size of a free one.
_FITS: dict[str, tuple[int, float, list[float] | int]] = {
    "pinene": (5, 0, [100, 0, 0, 0, 0]),
    "gasoil": (3, 0, [1, 0]),
    "methanol": (5, 1, [1, 0, 0]),
    "marine": (15, 0, 8),
}


def _rates(name: str, y: Array, p: Array) -> Array:
    if name == "marine":
        grown = p[:7] * y[:7]
        return np.concatenate([[0], grown]) - np.concatenate([grown, [0]]) - p[7:] * y
    if name == "gasoil":
        rates = [-(p[0] + p[2]) * y[0] ** 2, p[0] * y[0] ** 2 - p[1] * y[1]]
    elif name == "pinene":
        back = p[3] * y[2] - p[4] * y[4]
        rates = [
            -(p[0] + p[1]) * y[0],
            p[0] * y[0],
            p[1] * y[0] - p[2] * y[2] - back,
            p[2] * y[2],
            back,
        ]
    else:
        share = p[0] * y[0] / ((p[1] + p[4]) * y[0] + y[1])
        rates = [
            share * y[1] - (2 * p[1] + p[2] + p[3]) * y[0],
            share * (p[1] * y[0] - y[1]) + p[2] * y[0],
            share * (y[1] + p[4] * y[0]) + p[3] * y[0],
        ]
    return Array(rates)


def kinetics(name: str, measured: pd.DataFrame) -> Model:
    """Fit rates `p` >= 0 by least squares, so that the states `y` pass through measurements.

    Args:
        name: "pinene", "gasoil", "methanol" or "marine".
        measured: A row for each time, which is its index, and a column for each state.
    """
    if name not in _FITS:
        raise ValueError(f"Unknown fit {name!r}. Known: {', '.join(_FITS)}.")
    (count, start, first), m, values = _FITS[name], Model(name), measured.to_numpy(float)
    size = first if isinstance(first, int) else len(first)
    if values.shape[1] != size:
        raise ValueError(f"{name} has {size} states, but the table has {values.shape[1]} columns.")
    p = m.continuous("p", count, lower=0, start=start)
    m.time(0, measured.index.max())
    y = m.state(
        "y", size, initial=m.continuous("y0", size, start=values[0]) if size == first else first
    )
    m.ode(y, _rates(name, y, p))
    m.minimize(((m.at(y, measured.index) - values) ** 2).sum())
    return m
