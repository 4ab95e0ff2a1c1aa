"""Checks of a fitted picture that rely on nothing the solver says."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from wellposed._display import html_table, text_table
from wellposed.models.lme.samples import Floats, LabelledSamples, Rows
from wellposed.models.lme.surface import Function, basins, box_around, turning_points
from wellposed.solvers.status import Status

POSITION_TOLERANCE = 0.05  # how far a minimum of g may be from its sample, in kernel widths
HEIGHT_TOLERANCE = 1e-6  # as a share of the typical rise of f
BARRIER_TOLERANCE = 1e-3  # likewise


class LMEWarning(UserWarning):
    """A fit ended with a picture that failed its checks; `report_.problems` says which."""


@dataclass(frozen=True)
class Report:
    """What a picture of f gets right and wrong.

    Attributes:
        problems: A sentence for each check that failed.
        minima: The number of minima that the samples have.
        minima_kept: How many of them are a strict local minimum of g, each its own.
        extra_minima: The number of other local minima of g.
        neighbours: The number of samples in the minima's neighbourhoods.
        neighbours_below: How many break their exact row, g(neighbour) >= g(minimum).
        neighbours_strayed: How many descend on g to somewhere else than their minimum does.
        order_kept: Whether the minima have the same order of height in g as in f.
        barrier_error: With barriers, the largest distance from a peak of g to its pass's height.
        r2: R² of g(z(x)) against f on the samples that were fitted.
        held_out_r2: R² on points that the fit did not see, or None if there were too few.
        held_out_by: Which points those were.
        status: How the solver ended. No check depends on it.
        attempts: The number of starts that were tried.
    """

    problems: tuple[str, ...]
    minima: int
    minima_kept: int
    extra_minima: int
    neighbours: int
    neighbours_below: int
    neighbours_strayed: int
    order_kept: bool
    barrier_error: float | None
    r2: float
    held_out_r2: float | None = None
    held_out_by: str = "not measured"
    status: str = "no solver"
    attempts: int = 1

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, and `passed`, as plain values that JSON can hold."""
        return {"passed": self.passed, **asdict(self), "problems": list(self.problems)}

    def _rows(self) -> list[tuple[str, str]]:
        held_out = "" if self.held_out_r2 is None else f"{self.held_out_r2:.3f}, "
        n = self.neighbours
        rows = [
            ("minima kept", f"{self.minima_kept} of {self.minima}"),
            ("extra minima", str(self.extra_minima)),
            ("order of heights", "kept" if self.order_kept else "changed"),
            ("neighbour rows that hold", f"{n - self.neighbours_below} of {n}"),
            ("neighbours in their basin", f"{n - self.neighbours_strayed} of {n}"),
            ("training R²", f"{self.r2:.3f}"),
            ("held-out R²", held_out + self.held_out_by),
            ("solver", self.status + f", {self.attempts} starts" * (self.attempts > 1)),
        ]
        if self.barrier_error is not None:
            rows.insert(3, ("largest barrier error", f"{self.barrier_error:.2g}"))
        return rows + [("problem", problem) for problem in self.problems]

    def _title(self) -> str:
        return "Report: all checks passed" if self.passed else "Report: FAILED"

    def __repr__(self) -> str:
        return f"{self._title()}\n{text_table((), self._rows())}"

    def _repr_html_(self) -> str:
        return html_table((), self._rows(), caption=self._title())


@dataclass(frozen=True)
class Inspection:
    """A report, with the places behind its counts.

    Attributes:
        report: The counts.
        extent: The range of z that was searched, (2, q).
        extra: Where g's extra minima are, (e, q).
        peaks: In one dimension, g's maxima between the outermost minima.
        misplaced: The neighbours that are below their minimum or outside its basin.
    """

    report: Report
    extent: Floats
    extra: Floats
    peaks: Floats
    misplaced: Rows


def in_words(status: Status) -> str:
    """Return a solver's status as a report shows it."""
    return status.name.lower().replace("_", " ")


def r_squared(f: Floats, predicted: Floats) -> float:
    """Return 1 - (mean squared error) / (variance of f), which is NaN for a constant f."""
    return float(1 - np.mean(((f - predicted) / f.std()) ** 2)) if np.ptp(f) else float("nan")


def inspect(
    samples: LabelledSamples,
    Z: Floats,
    g: Function,
    *,
    margin: float,
    extra_allowed: bool = False,
    passes: Floats | None = None,
) -> Inspection:
    """Judge the picture g of samples that are embedded at Z.

    Minima of g are looked for up to `margin` beyond the outermost samples. `passes`, if given,
    holds the heights that the peaks between the minima must have, from left to right.
    """
    minima, neighbours = samples.minima, samples.neighbours
    home = minima[samples.owner[neighbours]]
    extent = box_around(Z, margin)
    lows, basin = basins(g, extent, Z)
    height, f = g(Z), samples.f
    tolerance = HEIGHT_TOLERANCE * samples.typical_rise

    settled = minima[basin[minima] >= 0]
    offset = np.linalg.norm(Z[settled] - lows[basin[settled]], axis=1)
    kept = np.unique(basin[settled[offset <= POSITION_TOLERANCE * g.width]])
    extra = np.delete(lows, kept, axis=0)
    below = height[neighbours] < height[home] - tolerance
    strayed = (basin[neighbours] != basin[home]) | (basin[home] < 0)
    lower_in_f = f[minima, None] < f[minima] - 2 * tolerance
    order_kept = bool(np.all((height[minima, None] < height[minima])[lower_in_f]))

    peaks = np.empty(0)
    if Z.shape[1] == 1 and len(lows) > 1:
        peaks = lows[0] + turning_points(g, lows[0], lows[-1])[1] * (lows[-1] - lows[0])
    barrier_error = None
    if passes is not None:
        places = np.sort(Z[minima, 0])
        tops = np.maximum(g(places[:-1, None]), g(places[1:, None]))
        gap = np.searchsorted(places, peaks) - 1
        inner = (gap >= 0) & (gap < len(tops))
        np.maximum.at(tops, gap[inner], g(peaks[inner, None]))
        barrier_error = float(np.abs(tops - passes).max(initial=0))

    r2 = r_squared(f, height)
    lost = len(minima) - len(kept)
    checks = {
        f"minima that are not a local minimum of g of their own: {lost} of {len(minima)}": lost,
        f"g has {len(extra)} extra minim{'um' if len(extra) == 1 else 'a'}": len(extra)
        and not extra_allowed,
        "the minima have changed their order of height": not order_kept,
        f"neighbours below their minimum: {below.sum()}": below.any(),
        f"neighbours outside their minimum's basin: {strayed.sum()}": strayed.any(),
        "a peak of g is not at the height of its pass": (barrier_error or 0)
        > BARRIER_TOLERANCE * samples.typical_rise,
        "g fits f worse than a constant does": not r2 >= 0,
    }
    report = Report(
        problems=tuple(problem for problem, found in checks.items() if found),
        minima=len(minima),
        minima_kept=len(kept),
        extra_minima=len(extra),
        neighbours=len(neighbours),
        neighbours_below=int(below.sum()),
        neighbours_strayed=int(strayed.sum()),
        order_kept=order_kept,
        barrier_error=barrier_error,
        r2=r2,
    )
    return Inspection(report, extent, extra, peaks, neighbours[below | strayed])
