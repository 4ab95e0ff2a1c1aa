"""Coding one point, as a model to read.

minimize over φ   ‖x - Σⱼ φⱼBⱼ‖² + λ Σⱼ |φⱼ| ‖x - Bⱼ‖²
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wellposed.models.lcc.blocks import as_points, check_weight

if TYPE_CHECKING:
    from wellposed.frontend.model import Model


def coding_model(
    x: ArrayLike,
    anchors: ArrayLike,
    locality: float = 0.1,
    sum_to_one: bool = False,
    *,
    positive: bool = False,
) -> Model:
    """The QP that `lcc_encode` solves for one point `x`. Its code is `phi`, and `t` is |phi|.

    `anchors`, `locality`, `sum_to_one` and `positive` are as in `lcc_encode`.
    """
    from wellposed.frontend.model import Model
    from wellposed.modeling.arrays import Array

    points, point = as_points(anchors, "anchors").astype(float), np.asarray(x, float)
    if point.shape != points.shape[1:]:
        raise ValueError(f"x must be one point of shape {points.shape[1:]}, not {point.shape}.")
    m = Model("LCC coding")
    phi = m.continuous("phi", len(points), lower=0 if positive else None)
    t = m.continuous("t", len(points))
    lam = m.data("lambda", check_weight("locality", locality))
    given = {"B": points, "x": point, "d": ((point - points) ** 2).sum(axis=1)}
    B, target, d = (Array(m.constant(name, v)).reshape(v.shape) for name, v in given.items())
    m.minimize({"reconstruction": ((target - phi @ B) ** 2).sum(), "locality": lam * (d @ t)})
    m.constraint("above", t >= phi)
    m.constraint("below", t >= -phi)
    if sum_to_one:
        m.constraint("sum to one", phi.sum() == 1)
    return m
