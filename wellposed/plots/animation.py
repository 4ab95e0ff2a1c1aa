"""Solvers' iterates, played side by side."""

import base64
import io
import re
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist

from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.status import Status
from wellposed.plots import region
from wellposed.plots.geometry import solutions_of
from wellposed.plots.plane import Limits, Plane, chosen, iterates
from wellposed.plots.style import COLORS, ink, panels, paper, plain

_FRAMES = 40  # Of a longer run, these many iterates are shown, mostly the early ones.
_DPI = 80
_ICONS = {"minus": "slower", "fast-backward": "first", "step-backward": "back", "plus": "faster"}
_ICONS |= {"play fa-flip-horizontal": "rewind", "step-forward": "next", "fast-forward": "last"}


class Film(FuncAnimation):
    """A matplotlib animation. A notebook shows a player, or else the last frame."""

    def __del__(self) -> None:
        """Unlike a window's animation, it need not be kept to be seen."""

    def __repr__(self) -> str:
        return "An animation of solvers' iterates. .save('a.gif') writes it to a file."

    def _repr_png_(self) -> bytes:
        self._func(list(self.new_frame_seq())[-1])  # type: ignore[attr-defined]
        self._fig.savefig(file := io.BytesIO(), format="png", dpi=_DPI)  # type: ignore[attr-defined]
        return file.getvalue()

    def _repr_html_(self) -> str:
        # Where scripts do not run, the player's image keeps the source that it is given here.
        still = f'<img src="data:image/png;base64,{base64.b64encode(self._repr_png_()).decode()}" '
        with plt.rc_context({"savefig.dpi": _DPI}):
            player = self.to_jshtml(default_mode="once").replace("<img ", still, 1)
        # The buttons' icons would come from the internet.
        player = re.sub(r"<link [^>]*>|width: 36px;", "", player)
        return re.sub(r'<i class="fa fa-([^"]*)">\s*</i>', lambda i: _ICONS.get(i[1], i[1]), player)


def animate(
    subject: Model | Solution | Sequence[Solution],
    *,
    solvers: str | Sequence[str] | None = None,
    coordinates: Sequence[str] | None = None,
    limits: Limits | None = None,
) -> Film:
    """Play solvers' iterates over the contours, a panel for each. `.save("a.gif")` writes a file.

    Args:
        subject: A Model to solve, or Solutions of one model.
        solvers: The solvers to run on a Model. The default is Ipopt.
        coordinates: The two scalars to draw, as in `contours`.
        limits: The window, ((left, right), (bottom, top)).
    """
    solutions = solutions_of(subject, solvers or ("ipopt" if isinstance(subject, Model) else None))
    if silent := [s.solver for s in solutions if not iterates(s)]:
        raise ValueError(f"{silent[0]} recorded no iterates. Try 'ipopt', 'uno' or 'slsqp'.")
    main = next((s for s in solutions if s.status is Status.CONVERGED), solutions[0])
    plane = Plane(main, chosen(main.declaration.columns, coordinates))
    window = plane.window([plane.path(solution) for solution in solutions], limits)
    across = min(len(solutions), 3)
    down = -(-len(solutions) // across)
    figure, grid = panels(down, across, figsize=(4 * across, 4.4 * down), squeeze=False)
    tracks = []
    for ax, solution in zip(grid.flat, solutions, strict=False):
        region.draw_region(ax, plane, region.draw_objective(ax, plane, window)[1])
        points = np.array(iterates(solution))
        (trail,) = ax.plot([], [], "o-", color=COLORS[0], ms=3.5, lw=1, zorder=4)
        (head,) = ax.plot([], [], "o", color=ink(), mfc=paper(), ms=8, zorder=5)
        tracks.append((ax, solution, points, plane.heights(points[:, plane.columns]), trail, head))
    for ax in grid.flat[len(solutions) :]:
        ax.remove()

    def show(frame: int) -> list[Artist]:
        for ax, solution, points, path, trail, head in tracks:
            k, problem = min(frame, len(path) - 1), solution.problem
            trail.set_data(*path[: k + 1].T)
            head.set_data(*path[k : k + 1].T)
            ended = f", {solution.status}" * (k == len(path) - 1)
            value = solution.declaration.sign * problem.objective(points[k])
            miss = problem.violation(points[k]).max(initial=0)
            facts = f"objective {value:.6g}, violation {miss:.1g}"
            ax.set_title(plain(f"{solution.solver}: iterate {k}{ended}\n{facts}"), fontsize=10)
        return []

    last = max(len(track[2]) for track in tracks) - 1
    frames = np.arange(last + 1)
    if last >= _FRAMES:
        frames = np.union1d(0, np.geomspace(1, last, _FRAMES - 1).round().astype(int))
    show(last)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    plt.close(figure)
    return Film(figure, show, frames.tolist(), interval=500)
