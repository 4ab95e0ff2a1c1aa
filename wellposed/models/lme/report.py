"""Checks of a fitted picture that rely on nothing the solver says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wellposed._display import html_table, on_scale, text_table
from wellposed._types import Floats, Indices, Mask
from wellposed.models.lme.maps import Map
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.surface import SmoothFunction, basins, box_around, turning_points
from wellposed.models.lme.wells import Profile
from wellposed.nlp.status import Status

MARGIN = 1.0  # how far beyond the samples g is checked, in kernel widths
POSITION_TOLERANCE = 0.05  # how far a minimum of g may be from its sample, in kernel widths
HEIGHT_TOLERANCE = 1e-6  # as a share of the typical rise of f
BARRIER_TOLERANCE = 1e-3  # likewise
POOR_AGREEMENT = 0.75  # below it, more than one point in four is drawn in a foreign well
RIM_TOLERANCE = 0.01  # how well a curve holds heights above a rim, as a share of f's range
ROUGH = 0.1  # a share that may be further off than this is shown with its margin, or not at all
_FAR = 0.5  # this share of its depth above the rim is far outside a well
_UNTOLD = "cannot be told"
_LISTED = 10  # rows that a line of the report names


class LMEWarning(UserWarning):
    """A picture failed its checks, or could mislead; `report_` says how."""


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
        neighbours_strayed: How many lie below their rim, and yet outside their minimum's well.
        order_kept: Whether the minima have the same order of height in g as in f.
        barrier_error: With barriers, the largest distance from a peak of g to its pass's height.
        r2: R² of g(z(x)) against f on the samples that were fitted.
        held_out_r2: R² on points that the fit did not see, or None if there were too few.
        held_out_by: Which points those were.
        status: How the solver ended. No check depends on it.
        attempts: The number of starts that were tried.
        basin_agreement: The share of the box for which `predict_basin` is right, of the part that
            descends to one of the minima. It is None if it cannot be told.
        basin_agreement_by: How that was estimated.
        joined_share: The share of the box that descends to a minimum which is not drawn.
        minima_on_wall: The rows of the minima that lie on a wall of the box.
        search_complete: False if the search for minima ran out of budget.
        passes: With barriers, the passes' heights from left to right; None for an unknown one.
        start_r2: The training R² before the solver ran.
        basin_agreement_samples: How many samples outside the neighbourhoods the agreement rests
            on. The neighbours stand for only their own small part of the box.
        unresolved: The rows, lowest first, that are below all around them on a grid but are not
            drawn, since noise or a slanting valley could have made them.
        estimated: Whether each of `passes` is only an estimate.
        agreement_margin: Half the width of the agreement's 95 % interval.
        share_margin: The same for `basin_volumes_`, at most; None if they cannot be told.
        thin: Whether the minima were inferred from too few samples to show them all.
        ceiling: Where steep walls are cut off, if f has them. Both R² are of the heights so cut.
        lifted: How many samples lie below their rim, and yet are drawn far above it.
        neighbours_lifted: How many of those are neighbours.
        rise: How far f typically rises above a minimum, which sets the digits that are shown.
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
    basin_agreement: float | None = None
    basin_agreement_by: str = "not measured"
    joined_share: float = 0.0
    minima_on_wall: tuple[int, ...] = ()
    search_complete: bool = True
    passes: tuple[float | None, ...] = ()
    start_r2: float | None = None
    basin_agreement_samples: int | None = None
    unresolved: tuple[int, ...] = ()
    estimated: tuple[bool, ...] = ()
    agreement_margin: float | None = None
    share_margin: float | None = None
    thin: bool = False
    ceiling: float | None = None
    lifted: int = 0
    neighbours_lifted: int = 0
    rise: float = 0.0

    @property
    def cautions(self) -> dict[str, str]:
        """By topic, what a reader should know even if every check holds."""
        right, unknown = self.basin_agreement, self.passes.count(None)
        said = {
            "agreement": right is not None
            and right < POOR_AGREEMENT
            and f"poor basin agreement: {1 - right:.0%} of the box is drawn in a foreign well",
            "passes": unknown
            and f"{unknown} of {len(self.passes)} passes unknown: too few samples lie across them",
            "search": not self.search_complete
            and "the search was incomplete: minima may be missing",
            "grid": self.unresolved
            and f"minima of the grid that are not drawn: {len(self.unresolved):,} (wells or noise)",
            "thin": self.thin and "the table is too thin for its basins: minima may be missing",
            "shares": self.basin_agreement_by.startswith(_UNTOLD)
            and "the basins' shares and the agreement cannot be told",
            "joined": self.joined_share >= 0.005
            and self.basin_agreement is not None
            and f"{self.joined_share:.0%} of the box descends to minima that are not drawn",
            "lifted": self.lifted
            and f"samples below their rim that are drawn far outside their well: {self.lifted:,}",
            "ceiling": self.ceiling is not None
            and f"steep walls are cut off at a ceiling of {on_scale(self.ceiling, self.rise)}",
        }
        return {topic: text for topic, text in said.items() if isinstance(text, str)}

    @property
    def agreement_text(self) -> str:
        """The agreement with its margin."""
        if self.basin_agreement is None:
            return self.basin_agreement_by.partition(":")[0]
        margin = "" if self.agreement_margin is None else f" ± {self.agreement_margin:.2f}"
        return f"{self.basin_agreement:.2f}{margin}"

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, and `passed`, as plain values that JSON can hold."""
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return {"passed": self.passed, **fields, "cautions": list(self.cautions.values())}

    def _rows(self, name: Callable[[int], str] = "row {}".format) -> list[tuple[str, str]]:
        held_out = "" if self.held_out_r2 is None else f"{self.held_out_r2:.3f}, "
        right = "" if self.basin_agreement is None else f"{self.agreement_text}, "
        start = "" if self.start_r2 is None else f", from {self.start_r2:.3f} at the start"
        n = self.neighbours
        rows = [
            ("minima kept", f"{self.minima_kept} of {self.minima}"),
            ("extra minima", str(self.extra_minima)),
            ("order of heights", "kept" if self.order_kept else "changed"),
            ("nearby samples above their minimum", f"{n - self.neighbours_below} of {n}"),
            (
                "nearby samples in their basin",
                f"{n - self.neighbours_strayed - self.neighbours_lifted} of {n}",
            ),
            ("basin agreement", right + self.basin_agreement_by),
            ("training R²", f"{self.r2:.3f}{start}"),
            ("held-out R²", held_out + self.held_out_by),
            ("solver", self.status + f", {self.attempts} starts" * (self.attempts > 1)),
        ]
        if self.barrier_error is not None:
            rows.insert(3, ("largest barrier error", f"{self.barrier_error:.2g}"))
        if self.passes:
            rough = self.estimated or (False,) * len(self.passes)
            tops = [
                "unknown" if h is None else "≈ " * about + on_scale(h, self.rise)
                for h, about in zip(self.passes, rough, strict=True)
            ]
            rows.insert(3, ("passes", ", ".join(tops[:_LISTED]) + ", ..." * (len(tops) > _LISTED)))
        if self.minima_on_wall:
            rows.insert(2, ("minima on the box's wall", ", ".join(map(name, self.minima_on_wall))))
        if self.unresolved:
            rows.insert(2, ("grid minima not drawn", _listed(self.unresolved, name)))
        rows += [("caution", text) for text in self.cautions.values()]
        return rows + [("problem", problem) for problem in self.problems]

    def _title(self) -> str:
        return "Report: all checks passed" if self.passed else "Report: FAILED"

    def describe(self, name: Callable[[int], str]) -> str:
        """Return the report as text, with each row of the samples named by `name(row)`."""
        return f"{self._title()}\n{text_table((), self._rows(name))}"

    def __repr__(self) -> str:
        return self.describe("row {}".format)

    def _repr_html_(self) -> str:
        return html_table((), self._rows(), caption=self._title())


def _listed(rows: Sequence[int], name: Callable[[int], str]) -> str:
    return ", ".join(map(name, rows[:_LISTED])) + ", ..." * (len(rows) > _LISTED)


@dataclass(frozen=True)
class Drawing:
    """A map and a function g, with their report and the places behind its counts."""

    samples: LabelledSamples
    map: Map
    g: SmoothFunction
    Z: Floats  # where the samples lie
    report: Report
    extent: Floats  # the range of z that was searched, (2, q)
    extra: Floats  # where g's extra minima are, (e, q)
    peaks: Floats  # in one dimension, g's maxima between the outermost minima
    misplaced: Indices  # the neighbours that are below their minimum or outside its basin
    drawn: Indices  # the basin in which each sample is drawn

    def embed(self, X: Floats) -> Floats:
        """Return z for any points, whichever of their copies under a symmetry they are."""
        return self.map(self.samples.folded(X))

    @cached_property
    def spread(self) -> Floats:
        """The first coordinate of z for uniform points of the box, sorted."""
        return np.sort(self.map(self.samples.uniform())[:, 0])

    def reporting(self, **fields: Any) -> Drawing:
        """Return the drawing with some fields of its report set."""
        return replace(self, report=replace(self.report, **fields))


def in_words(status: Status) -> str:
    """Return a solver's status as a report shows it."""
    return status.name.lower().replace("_", " ")


def r_squared(f: Floats, predicted: Floats) -> float:
    """Return 1 - (mean squared error) / (variance of f), which is NaN for a constant f."""
    return float(1 - np.mean(((f - predicted) / f.std()) ** 2)) if np.ptp(f) else float("nan")


def drawn_in(samples: LabelledSamples, homes: Indices, wells: Indices) -> Indices:
    """Return for each of g's `wells` the lowest minimum whose home it is, or else -1."""
    owner = np.full(max(wells.max(), homes.max()) + 2, -1)
    falling = np.argsort(samples.f[samples.minima], kind="stable")[::-1]
    owner[homes[falling]] = falling
    return np.where(wells >= 0, owner[wells], -1)


def agreement(samples: LabelledSamples, right: Mask, how: str) -> dict[str, Any]:
    """Return the report's fields on the basin agreement, from the samples that are `right`."""
    count = np.sum(~samples.joined) - len(samples.minima)
    spread = int(np.sum(~samples.joined[samples.others]))
    doubts = {
        "the table is too thin": samples.thin,
        "the search was incomplete": not samples.complete,
        f"{samples.lost:.0%} of the samples' basins are guesses": samples.lost > ROUGH,
    }
    if why := next((text for text, holds in doubts.items() if holds), None):
        return {"basin_agreement_by": f"{_UNTOLD}: {why}", "basin_agreement_samples": spread}
    share = samples.share(right, ~samples.joined)
    return {
        "basin_agreement": share,
        "basin_agreement_by": f"{how} {count:,} samples, against {samples.labelled_by}",
        "basin_agreement_samples": spread,
        "agreement_margin": _margin(share, spread, samples.lost),
    }


def _plain(height: float, noise: float) -> float | None:
    return None if np.isnan(height) else 0.0 if abs(height) < noise else height


def _margin(share: float, count: int, guessed: float) -> float:
    """Return half the width of Agresti and Coull's 95 % interval, plus the guessed share."""
    middle = (share * count + 2) / (count + 4)
    return round(1.96 * (middle * (1 - middle) / (count + 4)) ** 0.5 + guessed, 4)


def inspect(
    samples: LabelledSamples,
    embedding: Map,
    g: SmoothFunction,
    *,
    margin: float = MARGIN,
    extra_allowed: bool = False,
    passes: Floats | None = None,
    cover: Floats | None = None,
) -> Drawing:
    """Judge the picture g of the embedded samples.

    Minima of g are looked for up to `margin` beyond the samples and the points in `cover`.
    `passes` holds the heights that the peaks must have from left to right, or NaN for any.
    """
    minima, neighbours, Z = samples.minima, samples.neighbours, embedding(samples.X)
    home = minima[samples.owner[neighbours]]
    extent = box_around(Z if cover is None else np.vstack([Z, cover]), margin)
    lows, basin = basins(g, extent, Z)
    height, f = g(Z), samples.clipped(samples.f)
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
    if passes is not None and not (len(passes) and np.isnan(passes).all()):
        places = np.sort(Z[minima, 0])
        tops = np.maximum(g(places[:-1, None]), g(places[1:, None]))
        gap = np.searchsorted(places, peaks) - 1
        inner = (gap >= 0) & (gap < len(tops))
        np.maximum.at(tops, gap[inner], g(peaks[inner, None]))
        barrier_error = float(np.nanmax(np.abs(tops - passes), initial=0))

    r2, drawn = r_squared(f, height), drawn_in(samples, basin[minima], basin)
    lifted = np.zeros(len(f), dtype=bool)
    if isinstance(embedding, Profile):  # above its rim, a point may lie on any flank at its height
        tops, give = np.pad(g(peaks[:, None]), 1, constant_values=np.inf), RIM_TOLERANCE * np.ptp(f)
        well = np.searchsorted(peaks, Z[minima[samples.basins], 0])
        rims = np.minimum(tops[well], tops[well + 1])
        rim, depth = rims[neighbours], rims - f[minima[samples.basins]]
        lifted = (f < rims) & (height > rims + np.maximum(_FAR * depth, give)) & ~samples.joined
        over = strayed & (np.maximum(f, height)[neighbours] >= rim - give)
        below &= ~over | (height[neighbours] < height[home] - give)
        strayed, drawn = strayed & ~over, embedding.classifier(samples.X)
    told = agreement(samples, drawn == samples.basins, "on the")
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
        "the samples show a lower way than a pass": passes is not None and samples.undercut,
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
        **told,
        share_margin=_margin(0.5, len(samples.others), samples.lost)
        if "basin_agreement" in told
        else None,
        thin=samples.thin,
        ceiling=samples.top,
        rise=float(samples.typical_rise),
        lifted=int(lifted.sum()),
        neighbours_lifted=int(np.sum(lifted[neighbours] & ~strayed)),
        estimated=() if passes is None else tuple(samples.tree.estimated.tolist()),
        joined_share=samples.share(samples.joined),
        minima_on_wall=tuple(minima[samples.on_wall].tolist()),
        unresolved=tuple(samples.unresolved),
        search_complete=samples.complete,
        passes=() if passes is None else tuple(_plain(h, tolerance) for h in passes.tolist()),
    )
    return Drawing(
        samples, embedding, g, Z, report, extent, extra, peaks, neighbours[below | strayed], drawn
    )
