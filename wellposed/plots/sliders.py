"""Sliders on a model's data, which solve again and redraw."""

import importlib
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from wellposed._display import html_text
from wellposed._extras import require
from wellposed.frontend.display import headline
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.nlp.status import Status
from wellposed.plots import geometry, region
from wellposed.plots.over_time import trajectories
from wellposed.plots.plane import Limits, Plane, checked_limits
from wellposed.plots.style import COLORS, panels, plain

Range = Sequence[float]
Draw = Callable[[Solution], Axes | Figure]
_BARS = 30


def _bars(solution: Solution) -> Axes:
    columns = solution.declaration.columns
    shown = columns.positions(solution.declaration.variables)[:_BARS]
    ax = panels(1, 1, figsize=(6.8, 1.5 + 0.22 * len(shown)))[1]
    if not solution.violations():
        ax.barh(range(len(shown)), solution.outcome.x[shown], color=COLORS[0])
    ax.set_yticks(range(len(shown)), map(plain, columns.labels(shown)))
    ax.set_ylim(len(shown), -1)
    ax.set_xlabel(f"the first {_BARS} of {columns.size:,} values" * (columns.size > _BARS))
    return ax


class _Board:
    """The picture of one or two variables. Its frame and legend are drawn only when they change."""

    def __init__(self) -> None:
        self.figure = Figure((8.2, 5.2))
        self._canvas = FigureCanvasAgg(self.figure)
        self._ax = self.figure.add_axes((0.07, 0.1, 0.57, 0.77))
        self._frames: dict[object, Any] = {}

    def png(self, solution: Solution, limits: Limits | None) -> bytes:
        ax, canvas = self._ax, self._canvas
        for artist in [*ax.collections, *ax.lines, *ax.patches, *ax.texts, *self.figure.texts]:
            artist.remove()
        geometry.draw([solution], None, limits, ax, paths=False)
        handles, labels = ax.get_legend_handles_labels()
        colours = [
            h.get_color() for h in handles if isinstance(h, Line2D) and h.get_linestyle() != "None"
        ]
        key = (*labels, *colours, *ax.viewLim.bounds, ax.get_title())
        moving = [*ax.collections, *ax.lines, *ax.patches, *ax.texts]
        if key not in self._frames:
            region.legend_beside(ax)
            plt.setp(moving, animated=True)
            canvas.draw()
            plt.setp(moving, animated=False)
            self._frames = dict(list(self._frames.items())[-7:])
            self._frames[key] = canvas.copy_from_bbox(self.figure.bbox)
        canvas.restore_region(self._frames[key])
        caption = self.figure.text(0.07, 0.95, plain(headline(solution)))
        for artist in [*sorted(moving, key=lambda artist: artist.zorder), caption]:
            ax.draw_artist(artist)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.save(file := io.BytesIO(), "png", compress_level=1)
        return file.getvalue()


class Explorer:
    """What `explore` returns. A notebook shows its sliders and its picture.

    Attributes:
        values: Where each slider stands.
        solution: The Solution for these values.
        png: Its picture, as the bytes of a PNG file.
    """

    def __init__(
        self,
        model: Model,
        ranges: Mapping[str, Range],
        solver: str | None,
        draw: Draw | None,
        limits: Limits | None,
    ) -> None:
        declared = model.declaration
        draw = draw or (trajectories if declared.dynamics else None)
        self._model, self._solver, self._draw, self._limits = model.copy(), solver, draw, limits
        self._ranges: dict[str, tuple[float, float, float]] = {}
        self.values: dict[str, float] = {}
        for name, given in ranges.items():
            place = declared.inputs.position(name, "parameter")
            if np.shape(given) not in ((2,), (3,)) or min(given[2:], default=1) <= 0:
                raise ValueError(f"{name} must be (low, high) or (low, high, step), not {given!r}.")
            try:
                ((low, high),) = checked_limits(given[:2], 1, "").tolist()
            except ValueError:
                raise ValueError(f"{name} needs finite ends with low < high: {given!r}.") from None
            step = given[2] if len(given) > 2 else 10 ** np.floor(np.log10((high - low) / 50))
            self._ranges[name] = low, high, float(step)
            known = declared.parameters[declared.inputs.owner(place)].value
            first = declared.inputs.slices[declared.inputs.owner(place)].start
            present = (low + high) / 2 if known is None else known[place - first]
            self.values[name] = float(np.clip(present, low, high))
        self._board = _Board() if draw is None and declared.columns.size <= 2 else None
        self._window = self._around_the_ends() if self._board and limits is None else None
        self.update()

    def _solve(self, values: Mapping[str, float]) -> Solution:
        return self._model.solve(self._solver, parameters=dict(values))

    def _around_the_ends(self) -> Any:
        """A window that stands still: it holds the solutions at both ends of each slider."""
        ends = [{name: end} for name, span in self._ranges.items() for end in span[:2]]
        found = [self._solve(self.values | end) for end in [self.values, *ends]]
        if not (found := [s for s in found if s.status is Status.CONVERGED]):
            return None
        plane = Plane(found[0], list(range(found[0].problem.n)))
        return plane.window([np.array([s.problem.x0, s.outcome.x]) for s in found], None)

    def update(self, values: Mapping[str, float] | None = None, /, **named: float) -> None:
        """Solve and redraw as a slider does, with `values` or keywords for the data to change."""
        values = self.values | dict(values or {}) | named
        self.solution = solution = self._solve(values)
        self.values = values
        if self._board:
            x, window = solution.outcome.x, self._window
            lost = window is None or ((x < window[:, 0]) | (x > window[:, 1])).any()
            self.png = self._board.png(solution, self._limits if lost else window)
            return
        drawn = (self._draw or _bars)(solution)
        figure = getattr(next(iter(np.ravel([drawn])), None), "figure", None) or plt.gcf()
        figure.suptitle(plain(headline(solution)), fontsize=10)
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
        plt.close(figure)
        self.png = file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        where = ", ".join(f"{name} = {value:g}" for name, value in self.values.items())
        return f"At {where}: {headline(self.solution)}"

    def _ipython_display_(self) -> None:
        # The picture is an ordinary output, and so is saved with the notebook. A widget is not.
        display = importlib.import_module("IPython.display").display

        def picture() -> dict[str, object]:
            return {"image/png": self.png, "text/plain": repr(self)}

        try:
            widgets = require("ipywidgets", extra="notebook")
        except ImportError as error:
            display(picture(), {"text/plain": f"No sliders. {error}"}, raw=True)
            return
        trouble, sliders = widgets.HTML(), dict[str, Any]()

        def moved(_: object) -> None:
            try:
                self.update({name: slider.value for name, slider in sliders.items()})
            except Exception as error:  # The notebook would show it only in its log.
                trouble.value = html_text(f"The picture is out of date. {error!r}")
            else:
                trouble.value = ""
                shown.update(picture(), raw=True)

        for name, (low, high, step) in self._ranges.items():
            look = {"readout_format": ".4g", "style": {"description_width": "initial"}}
            sliders[name] = widgets.FloatSlider(
                self.values[name], min=low, max=high, step=step, description=name, **look
            )
            sliders[name].continuous_update = self._board is not None
            sliders[name].observe(moved, "value")
        box = widgets.VBox([*sliders.values(), trouble], layout={"width": "30em"})
        note = {"text/plain": "Run this cell for its sliders."}
        display(box._repr_mimebundle_() | note, raw=True)
        shown = display(picture(), raw=True, display_id=True)


def explore(
    model: Model,
    ranges: Mapping[str, Range] | None = None,
    /,
    *,
    solver: str | None = None,
    draw: Draw | None = None,
    limits: Limits | None = None,
    **named: Range,
) -> Explorer:
    """Sliders on a model's data, which solve it again and redraw. They need a notebook.

    Args:
        model: The model, which is not changed.
        ranges: (low, high) or (low, high, step) by name, such as {"need[Topeka]": (200, 400)}.
        solver: The solver's name. By default `solve` chooses.
        draw: Takes a Solution and draws a new figure. The default is `plots.contours` for one or
            two variables, `plots.trajectories` for differential equations, and else a bar
            for each value.
        limits: The window of the contours, ((left, right), (bottom, top)).
        **named: More ranges, as in `volume=(100, 500)`.
    """
    if not isinstance(model, Model):
        raise TypeError(f"explore takes a Model, not a {type(model).__name__}.")
    if not (every := {**(ranges or {}), **named}):
        raise ValueError("Name some data and its range, as in explore(m, volume=(100, 500)).")
    return Explorer(model, every, solver, draw, limits)
