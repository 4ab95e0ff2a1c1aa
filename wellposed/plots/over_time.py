"""States and controls against time."""

import numpy as np
from matplotlib.figure import Figure

from wellposed.frontend.solution import Solution
from wellposed.frontend.trajectory import Trajectory
from wellposed.nlp.tolerances import MESH
from wellposed.plots.style import panels, plain

_LEGEND = 8  # lines in a panel, beyond which a legend would hide them
_WITHIN = np.linspace(1e-9, 1, 9)  # where each interval is drawn: a control may jump at its start
_PANELS = 24


def trajectories(solution: Solution, names: list[str] | None = None) -> Figure:
    """A panel for each state and control, with its bounds dashed where they come close.

    Args:
        solution: That of a model with differential equations.
        names: The states and controls to draw. By default all of them.
    """
    if not isinstance(solution, Trajectory):
        raise TypeError("trajectories takes the solution of a model with differential equations.")
    model = solution.on_mesh.model
    system, source = model.system, model.dynamic
    names = list(system.counts) if names is None else [names] if isinstance(names, str) else names
    if not 0 < len(names) <= _PANELS or set(names) - set(system.counts):
        known = ", ".join(list(system.counts)[:_PANELS])
        raise ValueError(f"Give up to {_PANELS} names of states and controls, such as: {known}.")
    shares, (begin, end) = model.mesh.inside(_WITHIN), solution.mesh[[0, -1]]
    values, columns = model.path(solution.outcome.x)(shares), 1 + (len(names) > 3)
    rows = -(-len(names) // columns)
    size = 6.0 * columns, 0.8 + 1.8 * rows
    figure, grid = panels(rows, columns, sharex=True, squeeze=False, figsize=size)
    for ax, name in zip(grid.flat, names, strict=False):
        where = system.layout.slices[name]
        entries, own = np.arange(where.start, where.stop), values[:, where]
        lines = ax.plot(begin + shares * (end - begin), own)
        room = max(np.ptp(own), 0.1 * np.abs(own).max()) / 2
        for line, label in zip(lines, system.layout.labels(entries), strict=True):
            line.set_label(plain(label))
        for limit in np.unique(model.limits[:, where]):
            if own.min() - room <= limit <= own.max() + room:
                owners = np.flatnonzero((model.limits[:, where] == limit).any(axis=0))
                colour = lines[owners[0]].get_color() if len(owners) < len(lines) else "grey"
                ax.axhline(limit, color=colour, linestyle="--", linewidth=1, zorder=1)
        if 0 < np.ptp(own) < MESH * room:  # The axis would magnify a solver's noise.
            ax.set_ylim(own.min() - room, own.max() + room)
        kind = "state" if name in system.dynamics.states else "control"
        ax.set_ylabel(plain(f"{kind} {name}"))
        if 1 < len(lines) <= _LEGEND:
            ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for ax in grid.flat[len(names) :]:
        ax.remove()
    for ax in grid.flat[len(names) - columns : len(names)]:
        ax.set_xlabel(plain(system.dynamics.time), visible=True)
        ax.tick_params(labelbottom=True)
    figure.suptitle(plain(f"{source.name}: objective {solution.objective:.6g}, {solution.verdict}"))
    return figure
