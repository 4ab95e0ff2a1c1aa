"""The LME estimator."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from wellposed._interrupt import interruptible
from wellposed._parallel import OneThread, progress_bar
from wellposed._types import Floats
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.landscapes.landscape import Samples
from wellposed.landscapes.passes import Passes
from wellposed.landscapes.space import Angles
from wellposed.models.lme import fitting, state
from wellposed.models.lme.formulation import Formulation
from wellposed.models.lme.maps import LinearMap
from wellposed.models.lme.picture import Pair, Picture
from wellposed.models.lme.preimage import LineSearch, PreImage, PreImages
from wellposed.models.lme.report import Drawing, LMEWarning
from wellposed.models.lme.samples import (
    LabelledSamples,
    finite_table,
    from_landscape,
    label_samples,
    points_and_values,
)
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.shape import lme_model

Table = ArrayLike | Samples | LabelledSamples
_PATIENCE = 3  # seconds, after which a fit shows its progress


class LME(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Settings, Picture):
    """Local Minima Embedding: a picture of a function, in one or two dimensions, with its minima.

    It learns a map z(x) and a function g(z) such that g(z(x)) approximates f(x), and every local
    minimum of f is a local minimum of g at the same height. A curve's peaks are f's passes.
    Shifting or rescaling f or a column of X does not change the picture.

    Args:
        n_components: The dimension of z, 1 or 2.
        centres: Where g's kernels sit: on the `"samples"`, as in the paper, or on a `"grid"`,
            which scales to large data. `"auto"` takes the samples for a small, plain problem.
        embedding: `"basins"` gives each basin its own well, `"kernel"` is the paper's smooth map,
            and `"linear"` is z = B'x, whose B tells which inputs matter. `"auto"` is `"basins"`,
            or `"kernel"` if `centres` or `extra_minima` is set.
        extra_minima: Let g have minima besides the given ones, as leads for `discover`.
        barriers: Put each peak of g at the height of the pass between its two sides. `"auto"`
            does so for any curve that is not linear and has no `extra_minima`.
        max_minima: Keep only this many of the deepest (lowest) minima.
        solver: Any name from `wellposed.available_solvers()`.
        sigma_x: The width of the kernel on x, in standard deviations of each input. By default it
            is chosen by leave-one-out error.
        ridge: The penalty on the embedding's weights; by default chosen in the same way.
        smoothness: The weight, lambda, of the term that keeps close samples close.
        random_state: Seeds the subsamples, the folds and the search for a linear embedding.

    It has the attributes of a `Picture`, and these.

    Attributes:
        model_: The `Model` that was solved, or None after loading from a file.
        solution_: Its `Solution`, or None after loading from a file.
        map_: `"basins"`, `"kernel"` or `"linear"`.
        centres_: `"samples"` or `"grid"`.
        sigma_x_: The kernel's width, or None for a linear embedding.

    >>> wp.LME().fit(wp.problems.camel()).report_.minima_kept
    3
    """

    @interruptible()
    @OneThread.held()  # the BLAS pools of NumPy, SciPy and CasADi take turns, and slow each other
    def fit(
        self,
        X: Table,
        y: ArrayLike | None = None,
        *,
        minima: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        bounds: Pair | None = None,
        passes: ArrayLike | Passes | None = None,
        basins: ArrayLike | None = None,
        periodic: Angles = None,
        held_out: Pair | None = None,
        progress: bool = True,
    ) -> Self:
        """Fit the picture and check it. If it fails or could mislead, warn with `LMEWarning`.

        Args:
            X: The points, (n, p), or a `Landscape`'s `Samples`. Those bring all that is asked for
                below, and within their `allowance` the objective is evaluated for `passes` and
                `held_out`. Only these two may be given beside them.
            y: The value of f at each.
            minima: The rows that are local minima, as row numbers or as a mask. By default they
                are inferred from a neighbour graph.
            radius: The size of a minimum's neighbourhood in the units of X: a number, one
                semi-axis for each input, or (k, 1) or (k, p) of them. By default it is inferred.
            bounds: `(lower, upper)`, the box for pre-images. By default it is the samples' box.
            passes: The heights, (k, k), of the passes between the given minima, with infinity
                where there is no direct one. By default they are read off the neighbour graph.
            basins: A label for each row's basin, or -1 where it is unknown. By default they are
                read off the neighbour graph. Without `minima`, each basin's lowest row is one.
            periodic: The inputs that are angles, by position or name. Their period is the box's
                side, unless this is a mapping from input to period.
            held_out: `(X_new, f_new)`, fresh points for the held-out R². Without them it is
                cross-validated, which takes up to five more fits.
            progress: Show a count of the iterations, once the fit has taken a few seconds.
        """
        known = {"bounds": bounds, "passes": passes, "basins": basins, "periodic": periodic}
        settings, samples = self._label(X, y, minima=minima, radius=radius, **known)
        held_out = X.fresh if held_out is None and isinstance(X, Samples) else held_out
        _check_held_out(held_out, samples)
        with progress_bar(label="LME", show=progress) as bar:
            bar.delay = _PATIENCE

            def watch(_: object) -> None:
                bar.update()

            problem, solution, found = fitting.best_picture(samples, settings, watch)
            if held_out is None:
                bar.set_description_str("LME, cross-validating", refresh=False)
                r2, how = fitting.cross_validate(samples, settings, watch)
                found = found.reporting(held_out_r2=r2, held_out_by=how)
        self._posed = samples, problem, _header(X, samples)
        return self._finish(solution, found, held_out)

    @interruptible()
    @OneThread.held()
    def formulate(self, X: Table, y: ArrayLike | None = None, **known: Any) -> Model:
        """Return the model that `fit` would solve first, with its start set.

        Add or remove constraints, solve it with any solver, and pass the solution to `adopt`.
        `X`, `y` and the keywords in `known` are those of `fit`, without `held_out` and `progress`.
        """
        settings, samples = self._label(X, y, **known)
        self._posed = samples, fitting.prepare(samples, settings), _header(X, samples)
        return lme_model(self._posed[1])

    @interruptible()
    def adopt(self, solution: Solution, *, held_out: Pair | None = None) -> Self:
        """Become the picture that a `solution` describes, and check it as `fit` does.

        The solution must be of the model from the latest `formulate` or `fit`, or of an edited
        copy. Nothing is retried, and the held-out R² is measured only on `held_out`.
        """
        if not hasattr(self, "_posed"):
            raise ValueError("there is no model to take a solution of; call formulate first")
        samples, problem, _ = self._posed
        _check_solution(solution, problem)
        _check_held_out(held_out, samples)
        return self._finish(solution, fitting.read_off(samples, problem, solution), held_out)

    transform = Picture.transform  # scikit-learn's set_output wraps only a class's own methods

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _label(
        self, X: Table, f: ArrayLike | None, **known: Any
    ) -> tuple[Settings, LabelledSamples]:
        s = self.checked()
        if isinstance(X, LabelledSamples):  # as `discover` grows them
            return s, X
        if not isinstance(X, Samples):
            return s, label_samples(X, f, max_minima=s.max_minima, **known)
        passes = known.pop("passes", None)
        if extra := [name for name, value in {"y": f, **known}.items() if value is not None]:
            raise TypeError(f"Samples bring their own {extra[0]}; to give another, fit s.X and s.f")
        return s, from_landscape(X, passes, measure=s.at_passes, max_minima=s.max_minima)

    def _finish(self, solution: Solution, found: Drawing, held_out: Pair | None) -> Self:
        _, problem, header = self._posed
        validate_data(self, header, skip_check_array=True)
        self.keep(fitting.with_agreement(found), held_out)
        self.model_: Model | None = solution.model
        self.solution_: Solution | None = solution
        self.centres_, self.map_ = "samples" if problem.grid is None else "grid", found.map.name
        self.sigma_x_ = None if self.map_ == "linear" else problem.start.sigma_x
        if not self.report_.passed:
            message = "the picture failed its checks: " + "; ".join(self.report_.problems)
            warnings.warn(message, LMEWarning, stacklevel=4)
        # A smooth map is known to mix basins up, so only its report and figures say that.
        for topic, text in self.report_.cautions.items():
            if topic in ("passes", "thin") or (topic == "agreement" and self.map_ == "basins"):
                warnings.warn(text, LMEWarning, stacklevel=4)
            elif topic == "grid":
                advice = "To draw them, fit with minima=[*lme.minima_, *lme.report_.unresolved]"
                warnings.warn(f"{text}. {advice}", LMEWarning, stacklevel=4)
        return self

    @property
    def components_(self) -> Floats:
        """B, (p, q), of a linear embedding z = (x - mean) B, in the units of X."""
        if not isinstance(linear := self.drawing().map, LinearMap):
            raise AttributeError('only embedding="linear" has a matrix B')
        return linear.scale[:, None] * linear.beta

    @property
    def input_importance_(self) -> Floats:
        """Each input's share of a linear embedding: |row of B| times its spread, summing to 1."""
        moves = np.linalg.norm(self.components_, axis=1) * self.samples_.X.std(axis=0)
        return moves / moves.sum()

    @interruptible()
    def preimage(self, Z: ArrayLike, *, start: ArrayLike | None = None) -> PreImage:
        """Find for each z a point of the box that maps to it, with the residual that is left.

        Many points share a z. The one returned is the closest to `start`, or by default to the
        sample that best matches z and g(z). The rows of `Z` are treated as a path: each search
        starts from the last answer if that is the better match, and always once `start` is given.
        """
        places = self._places(Z)
        first = None if start is None else finite_table(np.ravel(start), "start")[:, 0]
        if first is not None and len(first) != self.n_features_in_:
            raise ValueError(f"start must be one point of {self.n_features_in_} inputs")
        return PreImages(self.drawing()).along(places, first)

    def inverse_transform(self, Z: ArrayLike) -> Floats:
        """Return `preimage(Z).X`, with an `LMEWarning` if no point of the box maps to some z."""
        found = self.preimage(Z)
        if not found.reached.all():
            warnings.warn(
                f"no point of the box was found for {np.sum(~found.reached)} of the z; the closest "
                f"ones miss by up to {found.residual.max():.3g}. See preimage(Z).residual",
                LMEWarning,
                stacklevel=2,
            )
        return found.X

    @interruptible()
    def line_search(
        self, a: int, b: int, *, points: int = 5, objective: Callable[[Floats], float] | None = None
    ) -> LineSearch:
        """Walk through the picture from one minimum to another, and map the walk back to x.

        Args:
            a: The row of the first minimum, one of `minima_`.
            b: The row of the last.
            points: The number of points from each turning point of g to the next, both included.
            objective: The true f. Of each z's many pre-images, one at which f = g(z) is then taken,
                where one is found.
        """
        return PreImages(self.drawing()).line_search(a, b, points, objective)

    def saved_state(self) -> dict[str, Any]:
        """What `wp.save` writes."""
        found, names = self.drawing(), getattr(self, "feature_names_in_", None)
        return {
            "parameters": self.get_params(),
            "feature_names": None if names is None else list(names),
            "centres": self.centres_,
            "sigma_x": self.sigma_x_,
            **state.saved(found),
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `saved_state`, and check what was `saved`."""
        lme = cls(**saved["parameters"]).keep(state.restored(saved))
        if saved["feature_names"] is not None:
            lme.feature_names_in_ = np.array(saved["feature_names"], dtype=object)
        lme.centres_, lme.sigma_x_ = saved["centres"], saved["sigma_x"]
        lme.map_ = lme.drawing().map.name
        lme.model_ = lme.solution_ = None
        return lme


def _header(X: Table, samples: LabelledSamples) -> ArrayLike:
    """Return one row of X, which is all that scikit-learn needs to note its columns."""
    return X.head(1) if hasattr(X, "head") and hasattr(X, "columns") else samples.X[:1]


def _check_solution(solution: Solution, problem: Formulation) -> None:
    variables = solution.model.variables
    shapes = [variables[name].shape if name in variables else None for name in ("w", "alpha")]
    fitting = shapes == [problem.start.w.shape, problem.alpha.shape]
    if not (fitting and np.array_equal(variables["w"].start, problem.start.w.ravel(order="F"))):
        raise ValueError("the solution is not of the model from the latest formulate or fit")
    if not all(np.isfinite(solution[name]).all() for name in ("w", "alpha")):
        raise ValueError(f"the solution holds NaN or infinity; its status is {solution.status}")


def _check_held_out(held_out: Pair | None, samples: LabelledSamples) -> None:
    if held_out is None:
        return
    if len(held_out) != 2:
        raise ValueError("held_out must be a pair, (X_new, f_new)")
    columns = points_and_values(*held_out)[0].shape[1]
    if columns != samples.X.shape[1]:
        raise ValueError(f"held_out has {columns} input columns, but X has {samples.X.shape[1]}")
