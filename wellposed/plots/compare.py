"""Pictures of a comparison of solvers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from wellposed.analysis.comparison import Comparison
from wellposed.plots.style import COLORS, axes, palette, plain

_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
_FLOOR = 1e-16


def _styles(comparison: Comparison) -> dict[str, dict[str, Any]]:
    """A solver looks the same in every figure, and differs from the others in more than colour."""
    if not isinstance(comparison, Comparison):
        raise TypeError(f"Pass the result of wp.compare, not a {type(comparison).__name__}.")
    solvers: Iterable[str] = comparison.table.solver.unique()
    return {
        solver: {"color": palette()[i % len(COLORS)], "linestyle": _DASHES[i % len(_DASHES)]}
        for i, solver in enumerate(solvers)
    }


def convergence(
    comparison: Comparison,
    model: str | None = None,
    *,
    against: str = "iterations",
    ax: Axes | None = None,
) -> Axes:
    """Each solver's error in a `comparison`, on one `model`, `against` 'iterations' or 'seconds'.

    The error is the larger of the violation and |f - best| / max(1, |best|), so a solver that
    finds another optimum levels off. Where no optimum is known, it is the violation alone.
    It draws on `ax`, or in a new figure.
    """
    styles, names = _styles(comparison), list(comparison.best)
    if model is None and len(names) == 1:
        (model,) = names
    if model not in names:
        raise ValueError(f"Name one of the compared models: {', '.join(names)}.")
    if against not in ("iterations", "seconds"):
        raise ValueError(f"against must be 'iterations' or 'seconds', not {against!r}.")
    ax, best, longest = axes(ax), comparison.best[model], 1
    for run in comparison.table[comparison.table.model == model].itertuples():
        if (solution := comparison.solutions.get((model, run.solver))) is None:
            continue
        history = solution.history
        objective, violation = history.objective, history.violation
        along = history.seconds if against == "seconds" else np.arange(len(history))
        if not len(history):  # Only the end is known.
            objective, violation = np.array([run.objective]), np.array([run.primal])
            along = np.array([run.solve_time if against == "seconds" else run.iterations])
        error = np.fmax(np.abs(objective - best) / max(1, abs(best)), violation)
        label = run.solver if run.outcome == "best" else f"{run.solver} ({run.outcome})"
        ax.plot(
            along,
            np.maximum(error, _FLOOR),
            marker="o" if run.outcome == "best" else "X",
            markevery=[-1],
            label=plain(label),
            **styles[run.solver],
        )
        longest = max(longest, along[-1])
    if against == "iterations" and longest > 200:
        ax.set_xscale("symlog", linthresh=10)
        ax.set_xlim(left=0)
    elif against == "iterations":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    what = "violation" if np.isnan(best) else "error in objective or constraints"
    ax.set(yscale="log", ylabel=what, title=plain(model))
    ax.set_xlabel("iteration" if against == "iterations" else "seconds")
    if ax.lines:
        ax.legend(frameon=False)
    return ax


def performance_profile(
    comparison: Comparison,
    metric: str = "solve_time",
    *,
    best_only: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The share of models that each solver solves within a factor of the cheapest solver's cost.

    This is Dolan and Moré's profile of `comparison.ratios(metric, best_only=best_only)`. The left
    edge shows how often a solver is the cheapest, and the right edge how often it succeeds.
    It draws on `ax`, or in a new figure.
    """
    styles, ratios = _styles(comparison), comparison.ratios(metric, best_only=best_only)
    ax, values = axes(ax), ratios.to_numpy()
    widest = 1.5 * values[np.isfinite(values)].max(initial=2)
    for solver, column in ratios.items():
        finite = column.to_numpy()[np.isfinite(column.to_numpy())]
        if column.isna().any() and not len(finite):  # It does not report this metric.
            continue
        factors = np.unique([1, *finite, widest])
        share = (finite <= factors[:, None]).sum(axis=1) / len(column)
        ax.step(factors, share, where="post", label=plain(solver), **styles[solver])
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set(
        xlim=(1, widest),
        ylim=(-0.01, 1.02),
        xlabel=f"{metric.replace('_', ' ')}, as a multiple of the least",
        ylabel=f"share of {len(ratios)} models solved" if len(ratios) > 1 else "solved",
    )
    if ax.lines:
        ax.legend(frameon=False, loc="lower right")
    return ax
