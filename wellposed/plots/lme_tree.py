"""The disconnectivity graph of a landscape."""

import numpy as np
from matplotlib.axes import Axes

from wellposed.models.lme.picture import Picture
from wellposed.plots import style
from wellposed.plots.lme import cautions, colour, height_name, logarithmic, number, ranks, shares


def lme_disconnectivity(
    lme: Picture, *, target: str | None = None, log_height: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw each minimum as a branch, which joins others at the height of the pass between them.

    A join is dashed if its pass is only estimated. Branches whose pass is unknown end in dots, and
    are not joined. `lme`, `target`, `log_height` and `ax` are as for `lme_embedding`.
    """
    ax, samples = style.axes(ax), lme.samples_
    tree, floor = samples.tree, samples.f[samples.minima].min() * log_height
    f, passes = samples.f[samples.minima][tree.order] - floor, tree.known - floor
    top = np.nanmax([*passes, *f])
    top += 0.15 * (top - f.min()) or samples.typical_rise
    # Each run of neighbouring minima that have joined has one branch, from (x, foot) upward.
    x, foot, run = np.arange(len(f), dtype=float), f.copy(), np.arange(len(f))
    for gap in np.argsort(passes, kind="stable")[: np.isfinite(passes).sum()]:
        a, b, height = run[gap], run[gap + 1], passes[gap]
        ax.plot(
            x[[a, a, b, b]],
            [foot[a], height, height, foot[b]],
            "--" if tree.estimated[gap] else "-",
            color="0.15",
            label="join",
        )
        x[a], foot[a], run[run == b] = (x[a] + x[b]) / 2, height, a
    for a in (roots := np.unique(run)):
        ax.plot(x[[a, a]], [foot[a], top], "-" if len(roots) == 1 else ":", color="0.15")
    for place, rank in enumerate(ranks(samples)[tree.order]):
        ax.plot(place, f[place], "s", color=colour(rank), markeredgecolor="0.15", markersize=8)
        number(ax, (place, f[place]), rank)
    ax.set_xticks(range(len(f)), np.array(shares(lme))[tree.order].tolist())
    ax.tick_params(axis="x", labelsize="medium" if len(f) < 12 else "x-small")
    ax.margins(x=0.1, y=0.1)
    if log_height:
        logarithmic(ax, samples, 2 * top)
    rough = int(np.sum(tree.estimated & np.isfinite(passes)))
    lines = [f"Passes: {np.sum(~tree.estimated)} measured or given, {rough} estimated"]
    lines[0] += f", {len(roots) - 1} unknown" * (len(roots) > 1)
    ax.set_title("\n".join(lines + cautions(lme, without="agreement passes")), fontsize="medium")
    above = " above the lowest minimum" * log_height
    ax.set(
        xlabel="each basin's share of the box", ylabel=style.plain(height_name(lme, target)) + above
    )
    return ax
