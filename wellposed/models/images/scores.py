"""The score of PASCAL VOC's classification task."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_LAST_YEAR_OF_11_POINTS = 2009


def average_precision(truth: ArrayLike, scores: ArrayLike, *, year: int | None = None) -> Any:
    """Return PASCAL VOC's interpolated average precision.

    It is the mean of the best precision at a recall or a higher one: up to 2009 over the recalls
    0, 0.1, ..., 1, and from 2010 over all recalls. Images with equal scores are retrieved together,
    so their order does not matter.

    Args:
        truth: 1 for present, 0 for absent and NaN for "difficult", which is passed over.
        scores: Higher for images more likely to show the class. NaN is passed over too.
        year: The challenge whose rule applies. By default it is that of a table from `read_voc`,
            and otherwise the rule is that of 11 points.

    Returns:
        A float for vectors, or one for each column of tables. A class with no positive has NaN.
    """
    year = year_of(truth) if year is None else year
    truth, scores = indicators(truth), np.asarray(scores, dtype=float)
    if truth.shape != scores.shape or truth.ndim not in (1, 2):
        raise ValueError(
            f"truth and scores must be vectors or tables of one shape, not {truth.shape} and "
            f"{scores.shape}."
        )
    if truth.ndim == 2:
        pairs = zip(truth.T, scores.T, strict=True)
        return np.array([average_precision(*pair, year=year) for pair in pairs])
    known = ~np.isnan(truth) & ~np.isnan(scores)
    truth, scores = truth[known], scores[known]
    if not truth.any():
        return float("nan")
    order = np.argsort(-scores)
    ranked = scores[order]
    cuts = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    hits = truth[order].cumsum()[cuts]
    best = np.maximum.accumulate((hits / (cuts + 1))[::-1])[::-1]
    if all_points(year):
        return float(best @ np.diff(hits, prepend=0) / hits[-1])
    # In whole numbers, since 3 / 10 falls short of 3 * 0.1 in floating point.
    return float(best[np.searchsorted(10 * hits, np.arange(11) * hits[-1])].mean())


def year_of(truth: object) -> int | None:
    """Return the year that `read_voc` noted on a table, if any."""
    return getattr(truth, "attrs", {}).get("year")


def all_points(year: int | None) -> bool:
    """Whether that year's average precision is over all recalls."""
    if year is not None and not 2005 <= year <= 2100:
        raise ValueError(f"year must be that of a VOC challenge, such as 2007, not {year!r}.")
    return year is not None and year > _LAST_YEAR_OF_11_POINTS


def indicators(labels: ArrayLike) -> np.ndarray:
    """Check labels that say whether a class is present."""
    given = np.asarray(labels)
    if given.dtype.kind in "biufO":
        table = np.asarray(given, dtype=float)
        if (np.isin(table, (0, 1)) | np.isnan(table)).all():
            return table
    raise ValueError(
        "A table of labels holds 1 (present), 0 (absent) or NaN (difficult). read_voc turns "
        "VOC's 1, -1 and 0 into these."
    )
