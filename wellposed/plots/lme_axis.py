"""The axis of a curve with true passes, stretched so that a width is a share of the box."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.ndimage import gaussian_filter1d

from wellposed._types import Floats
from wellposed.models.lme.picture import Picture

LEAST_SHARE = 0.1  # of the box; in less, the errors of predicted heights would set the widths
_STEP = 0.02  # in kernel widths, as is the next
_BLUR = 0.2  # keeps the chance gaps between a few thousand points from rippling the curve
_PLAIN = 0.1  # room spread evenly along z, which rounds the curve's turns, for each unit of share
_WELLS = 0.5  # room for wells: each is at least this over their number wide


def lakes(lme: Picture, top: float) -> list[tuple[Floats, float]]:
    """Return for each minimum the z that lie in its well below its rim, and that rim."""
    z = np.arange(lme.extent_[0, 0], lme.extent_[1, 0], _STEP)
    g, well = lme.g(z), np.searchsorted(lme.peaks_, z)
    tops = np.pad(lme.g(lme.peaks_), 1, constant_values=top)
    found = []
    for home in lme.embedding_[lme.minima_, 0]:
        own = np.searchsorted(lme.peaks_, home)
        rim = float(tops[own : own + 2].min())
        found.append((np.union1d(z[(well == own) & (g <= rim)], [home]), rim))
    return found


def by_volume(ax: Axes, lme: Picture, top: float) -> None:
    """Show the part of the curve below `top`, with the share of the box to the left as its axis.

    The data stay in z. The ticks are true shares, so they lie further apart where room was added.
    """
    z = np.arange(lme.extent_[0, 0], lme.extent_[1, 0], _STEP)
    inside = z[lme.g(z) <= min(top, lme.samples_.clipped(lme.samples_.f).max())]
    ends = np.array([inside.min(initial=z[-1]) - _BLUR, inside.max(initial=z[0]) + _BLUR])
    share, seen = lme.share_left_of(z), lme.share_left_of(ends)
    if (whole := np.ptp(seen)) < LEAST_SHARE:
        ax.set(xlim=ends, xlabel=f"z (under {LEAST_SHARE:.0%} of the box lies this low)")
        return
    density = np.diff(share.clip(*seen), prepend=seen[0]) + whole * _PLAIN * _STEP / np.ptp(ends)
    for wet, _ in lakes(lme, top):
        short = whole * _WELLS / len(lme.minima_) - np.ptp(lme.share_left_of(wet[[0, -1]]))
        within = (wet[0] - _STEP <= z) & (z <= wet[-1] + _STEP)
        density[within] += max(short, 0) / within.sum() * (len(lme.minima_) > 1)
    along = gaussian_filter1d(density, _BLUR / _STEP).cumsum()
    both = partial(np.interp, xp=z, fp=along), partial(np.interp, xp=along, fp=z)
    ax.set_xscale("function", functions=both)
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(*ends)
    if "shares" in lme.report_.cautions:
        ax.set(xticks=[], xlabel="z (the widths are no shares of the box: those cannot be told)")
        return
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*seen))
    ticks = ticks[(seen[0] - 0.03 * whole <= ticks) & (ticks <= seen[1] + 0.03 * whole)]
    places = z[np.searchsorted(share, ticks.clip(seen[0] + 1e-9, seen[1])).clip(0, len(z) - 1)]
    ax.set_xticks(places.clip(*ends), [f"{100 * tick:g}%" for tick in ticks])
    ax.set_xlim(*ends)
    ax.set_xlabel("estimated share of the box, with room added for narrow wells")
