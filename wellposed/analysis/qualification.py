"""The active rows that break the constraint qualification (LICQ), and signs of bad scaling."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from wellposed.analysis.finding import Finding, Reason
from wellposed.analysis.local import PROBE, Linear, positive, row_max, scaled
from wellposed.analysis.reduced import DEPENDENT, Mask, jitter
from wellposed.analysis.reduced_sparse import reduce
from wellposed.modeling.declaration import Declaration

SPREAD = 1e6  # Magnitudes further apart than this strain a solver's tolerances.


@dataclass(frozen=True, eq=False)
class Rows:
    """Masks over the constraints followed by the variables' bounds, and each row's nearer side."""

    side: np.ndarray
    active: Mask
    weak: Mask
    constant: Mask
    vanishing: Mask
    dependent: Mask


def classify(found: Finding, declared: Declaration, tolerance: float) -> Rows:
    """Sort the rows at the KKT point beside the given one or, failing that, at the point itself."""
    local = None if found.reason is Reason.FAR else found.local
    at = found.at if local is None else local.at
    side, distance = at.room()
    near, nothing = np.abs(distance) <= tolerance**0.5, np.zeros(len(side), bool)
    if local is None or found.weak is None:
        slack = np.abs(at.values - at.target(side)) / at.scale
        pressed = near & (np.abs(found.y) * at.steepness > tolerance**0.5)
        active, weak = slack <= np.where(pressed, tolerance**0.5, tolerance), nothing
    else:
        weak = found.weak & (np.abs(local.y) <= tolerance * max(1, np.abs(local.y).max()))
        active = local.held | found.weak | at.equal | (np.abs(distance) <= PROBE)
    constant = active & (np.diff(at.normals.indptr) == 0)
    violated = (distance < 0) & ~(active | near) & (np.diff(at.normals.indptr) > 0)
    if not (at.finite and (active | near | violated).any()):
        return Rows(side, active, weak, constant, nothing, nothing)

    lengths = row_max(_sized(at))
    # The length of the move in which a gradient would change by as much as its own size.
    lasts = PROBE * lengths / _change(at, PROBE * at.size * jitter(len(at.x)))
    vanishing = (active | violated) & ((lengths == 0) | (lasts <= PROBE))
    # Beside a double root a gradient is not yet zero, but short-lived and far below its siblings'.
    for rows in declared.rows.slices.values():
        faint = lengths[rows] <= (0.005 if found.settled else 0.05) * lengths[rows].max()
        vanishing[rows] |= faint & (active | near)[rows] & (lasts[rows] <= 3e-3)
    threshold = DEPENDENT
    if local is not None and PROBE / 100 < local.error < 1e-2 and not found.settled:
        # Newton's method creeps towards a degenerate point: judge by where it is heading.
        change = _change(at, 10 * local.step[0])
        vanishing |= active & (lengths <= change)
        drift = (change / positive(lengths))[active & ~vanishing].max(initial=0)
        threshold = float(np.clip(drift, DEPENDENT, 1e-3))
    others, dependent = active & ~vanishing, nothing.copy()
    if local is not None and threshold == DEPENDENT and np.array_equal(others, local.held):
        dependent[others] = local.reduced.dependent()
    elif others.any():
        normals = scaled(at.normals[others], 1 / lengths[others], at.size)
        dependent[others] = reduce(sp.csr_array((len(at.x),) * 2), normals).dependent(threshold)
    return Rows(
        side,
        active | (vanishing & ~violated),
        weak & ~constant,
        constant,
        vanishing & ~constant,
        dependent,
    )


def _sized(at: Linear) -> sp.csr_array:
    return scaled(at.normals, np.ones(len(at.values)), at.size)


def _change(at: Linear, move: np.ndarray) -> np.ndarray:
    """How much each row's gradient changes in this move."""
    change = Linear(at.problem, at.x + move).normals - at.normals
    return np.nan_to_num(row_max(scaled(change, np.ones(len(at.values)), at.size)), posinf=0)


def scaling_remarks(found: Finding, declared: Declaration, vanishing: Mask) -> list[str]:
    """A sentence for each sign of bad scaling."""
    at, m, remarks = found.at, found.at.problem.m, []
    if not at.finite:
        return []
    lengths = np.where(vanishing, 0, row_max(at.normals))[:m]
    sizes = {name: float(lengths[rows].max()) for name, rows in declared.rows.slices.items()}
    # A curved row far from its bound may be flat just here, which does no harm.
    binding = np.abs(at.values - at.target(at.room()[0]))[:m] <= 1e-6 * at.scale[:m]
    odd = [
        f"{name!r} ({size:.0e})"
        for name, size in sizes.items()
        if size > SPREAD or (0 < size < 1 / SPREAD and binding[declared.rows.slices[name]].any())
    ]
    if odd:
        more = f" and {len(odd) - 4:,} more" if len(odd) > 4 else ""
        remarks.append(
            f"Constraint gradients are far from 1 in {', '.join(odd[:4])}{more}: "
            "rescale those rows."
        )
    if (largest := np.abs(at.x).max()) > SPREAD:
        name = declared.columns.label(int(np.abs(at.x).argmax()))
        remarks.append(f"Variable {name!r} is of size {largest:.0e}: measure it in larger units.")
    if found.local is None:
        return remarks
    unit, _, _ = found.local.scales
    if (unit < 1 / SPREAD and found.reason is not Reason.FLAT) or np.abs(
        at.gradient
    ).max() > 100 * SPREAD:
        size = unit if unit < 1 else np.abs(at.gradient).max()
        remarks.append(f"The objective's derivatives are of size {size:.0e}: rescale it.")
    curvature = found.local.bulk.diagonal()
    if found.settled and (curved := np.flatnonzero(curvature > 0)).size:
        steep, flat = (curved[pick(curvature[curved])] for pick in (np.argmax, np.argmin))
        if curvature[steep] > max(SPREAD, SPREAD**1.5 * curvature[flat]):
            remarks.append(
                f"The curvature is {curvature[steep]:.0e} in {declared.columns.label(steep)!r} but "
                f"{curvature[flat]:.0e} in {declared.columns.label(flat)!r}: change their units."
            )
    return remarks
