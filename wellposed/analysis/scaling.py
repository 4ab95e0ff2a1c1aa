"""Remarks on a model's units. They explain a solver's trouble, and no verdict rests on them."""

import numpy as np

from wellposed._display import some
from wellposed._types import Mask
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.kkt.reduced_hessian import row_max
from wellposed.nlp import sizes
from wellposed.nlp.tolerances import CLEAR, SPREAD, TOLERANCE, reach
from wellposed.verify.finding import Finding, Reason


def scaling_remarks(found: Finding, declared: Declaration, vanishing: Mask) -> list[str]:
    """A sentence for each sign of bad scaling."""
    at, m, remarks = found.at, found.at.problem.m, []
    if not at.finite:
        return []
    lengths = np.where(vanishing, 0, row_max(at.normals))[:m]
    largest = {
        name: float(lengths[rows].max(initial=0)) for name, rows in declared.rows.slices.items()
    }
    # A curved row far from its bound may be flat just here, which does no harm.
    binding = np.abs(at.room()[1][:m]) <= TOLERANCE
    odd = [
        f"{name!r} ({size:.0e})"
        for name, size in largest.items()
        if size > SPREAD or (0 < size < 1 / SPREAD and binding[declared.rows.slices[name]].any())
    ]
    if odd:
        remarks.append(
            f"Constraint gradients are far from 1 in {some(odd)}: "
            "solvers may do better if you divide each by a typical size of its terms."
        )
    if (size := np.abs(at.x).max()) > SPREAD:
        name = declared.columns.label(int(np.abs(at.x).argmax()))
        remarks.append(
            f"Variable {name!r} is of size {size:.0e}: solvers may do better if you measure it in "
            "larger units, or from a value nearby."
        )
    if found.local is None:
        return remarks
    curvature, slope = found.local.bulk.diagonal(), np.abs(at.gradient).max()
    size = max(slope, curvature.max())
    if (0 < size < 1 / SPREAD and found.isolated) or slope > 100 * SPREAD:
        remarks.append(
            f"The objective's derivatives are of size {size:.0e}: solvers may do better with it "
            "rescaled."
        )
    if found.isolated and (curved := np.flatnonzero(curvature > 0)).size:
        steep, flat = (curved[pick(curvature[curved])] for pick in (np.argmax, np.argmin))
        if curvature[steep] > max(SPREAD, SPREAD**1.5 * curvature[flat]):
            remarks.append(
                f"The curvature is {curvature[steep]:.0e} in {declared.columns.label(steep)!r} but "
                f"{curvature[flat]:.0e} in {declared.columns.label(flat)!r}: change their units."
            )
    return remarks


def assumed_sizes(found: Finding, declared: Declaration, tolerance: float) -> list[str]:
    """Say where a size of 1 was assumed, if the variable's own value would give another verdict."""
    at, near = found.at, found.near
    if near is None or not found.exact or found.reason is Reason.FAR:
        return []
    value, error = np.abs(near.target), np.abs(near.step)
    # The optimal value of such a variable is small but not zero, and the point is well off it.
    real = (value > CLEAR * np.abs(near.local.step[0]) + TOLERANCE**2) & ~near.zero
    matters = sizes.assumed(at.problem) & real & (error > CLEAR * reach(tolerance) * value)
    if not matters.any():
        return []
    names = listing(declared.columns.labels(np.flatnonzero(matters)))
    return [
        f"No start or bound tells the size of {names}, so it was taken to be 1. If values as small "
        f"as {value[matters].max():.0e} matter there, declare a start of that size."
    ]
