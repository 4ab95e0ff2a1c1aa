"""The LME estimator."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wellposed._interrupt import interruptible
from wellposed._parallel import OneThread
from wellposed.modeling.model import Model
from wellposed.modeling.solution import Solution
from wellposed.models.lme import solving, state
from wellposed.models.lme.formulation import lme_model
from wellposed.models.lme.picture import Picture
from wellposed.models.lme.preimage import LineSearch, PreImage, PreImages
from wellposed.models.lme.problem import Problem
from wellposed.models.lme.report import LMEWarning
from wellposed.models.lme.samples import (
    Floats,
    LabelledSamples,
    finite_table,
    label_samples,
    points_and_values,
)
from wellposed.models.lme.settings import Settings, checked_passes
from wellposed.models.lme.validation import cross_validate

Pair = tuple[ArrayLike, ArrayLike]


class LME(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Picture):
    """Local Minima Embedding: a picture of a function, in one or two dimensions, with its minima.

    It learns a map z(x) and a function g(z) such that g(z(x)) approximates f(x), and every local
    minimum of f is a local minimum of g at the same height. Shifting or rescaling f or a column
    of X does not change the picture.

    Args:
        n_components: The dimension of z, 1 or 2.
        centres: Where g's kernels sit: on the `"samples"`, as in the paper, or on a `"grid"`,
            which scales to large data. `"auto"` takes the samples for a small, plain problem.
        embedding: `"kernel"`, or `"linear"` for z = B'x, whose B tells which inputs matter.
        extra_minima: Let g have minima besides the given ones, as leads for `discover`.
        barriers: Put each peak of g at the height of the pass between its two sides.
        max_minima: Keep only this many of the deepest (lowest) minima.
        solver: Any name from `wellposed.available_solvers()`.
        sigma_x: The width of the kernel on x, in standard deviations of each input. By default it
            is chosen by leave-one-out error.
        ridge: The penalty on the embedding's weights; by default chosen in the same way.
        smoothness: The weight, lambda, of the term that keeps close samples close.
        random_state: Seeds the subsamples, the folds and the search for a linear embedding.

    Attributes:
        minima_: The rows of the minima.
        report_: The checks, which do not rely on the solver.
        model_: The `Model` that was solved, or None after loading from a file.
        solution_: Its `Solution`, or None after loading from a file.
        samples_: The samples, with their minima and neighbourhoods.
        embedding_: Where the samples lie, (n, q).
        extent_: The range of z that was checked and is worth drawing, (2, q).
        extra_minima_: Where g has minima that are none of the samples' minima, (e, q).
        peaks_: In one dimension, the positions of g's maxima between its minima.
        centres_: `"samples"` or `"grid"`.
        sigma_x_: The kernel's width, or None for a linear embedding.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        centres: str = "auto",
        embedding: str = "kernel",
        extra_minima: bool = False,
        barriers: bool = False,
        max_minima: int | None = None,
        solver: str = "ipopt",
        sigma_x: float | None = None,
        ridge: float | None = None,
        smoothness: float = 1e-3,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.centres = centres
        self.embedding = embedding
        self.extra_minima = extra_minima
        self.barriers = barriers
        self.max_minima = max_minima
        self.solver = solver
        self.sigma_x = sigma_x
        self.ridge = ridge
        self.smoothness = smoothness
        self.random_state = random_state

    @interruptible()
    @OneThread.held()  # the BLAS pools of NumPy, SciPy and CasADi take turns, and slow each other
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        minima: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        bounds: Pair | None = None,
        passes: ArrayLike | None = None,
        held_out: Pair | None = None,
    ) -> Self:
        """Fit the picture and check it. If no start passes the checks, warn with `LMEWarning`.

        Args:
            X: The points, (n, p).
            y: The value of f at each.
            minima: The rows that are local minima, as row numbers or as a mask. By default they
                are inferred from a neighbour graph.
            radius: The size of a minimum's neighbourhood in the units of X: a number, one
                semi-axis for each input, or (k, 1) or (k, p) of them. By default it is inferred.
            bounds: `(lower, upper)`, the box for pre-images. By default it is the samples' box.
            passes: The heights, (k, k), of the passes between the given minima, with infinity
                where there is no direct one. By default they are read off the neighbour graph.
            held_out: `(X_new, f_new)`, fresh points for the held-out R². Without them it is
                cross-validated, which takes up to five more fits.
        """
        settings = Settings(**self.get_params())
        samples = self._label(X, y, minima, radius, bounds)
        tops = checked_passes(samples, passes)
        _check_held_out(held_out, samples)
        outcome = solving.best_outcome(samples, settings, tops)
        if held_out is None:
            r2, how = cross_validate(samples, settings, tops)
            outcome = outcome.reporting(held_out_r2=r2, held_out_by=how)
        self._posed, self._header = outcome.posed, _header(X, samples)
        return self._finish(outcome, held_out)

    @interruptible()
    @OneThread.held()
    def formulate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        minima: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        bounds: Pair | None = None,
        passes: ArrayLike | None = None,
    ) -> Model:
        """Return the model that `fit` would solve first, with its start set.

        Add or remove constraints, solve it with any solver, and pass the solution to `adopt`.
        The arguments are those of `fit`.
        """
        settings = Settings(**self.get_params())
        samples = self._label(X, y, minima, radius, bounds)
        self._posed = solving.prepare(samples, settings, checked_passes(samples, passes))
        self._header = _header(X, samples)
        return lme_model(self._posed.problem)

    @interruptible()
    def adopt(self, solution: Solution, *, held_out: Pair | None = None) -> Self:
        """Become the picture that a solution describes, and check it as `fit` does.

        The solution must be of the model from the latest `formulate` or `fit`, or of an edited
        copy. Nothing is retried, and the held-out R² is measured only on `held_out`.
        """
        if not hasattr(self, "_posed"):
            raise ValueError("there is no model to take a solution of; call formulate first")
        _check_solution(solution, self._posed.problem)
        _check_held_out(held_out, self._posed.problem.samples)
        return self._finish(solving.read_off(self._posed, solution), held_out)

    transform = Picture.transform  # scikit-learn's set_output wraps only a class's own methods

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _label(self, X: Any, f: Any, minima: Any, radius: Any, bounds: Any) -> LabelledSamples:
        return label_samples(
            X, f, minima=minima, radius=radius, bounds=bounds, max_minima=self.max_minima
        )

    def _finish(self, outcome: solving.Outcome, held_out: Pair | None) -> Self:
        problem = outcome.posed.problem
        validate_data(self, self._header, skip_check_array=True)
        self._keep(problem.samples, outcome.embedding, outcome.g, outcome.found)
        self.model_: Model | None = outcome.solution.model
        self.solution_: Solution | None = outcome.solution
        self.centres_ = "samples" if problem.grid is None else "grid"
        self.sigma_x_ = problem.sigma_x
        if held_out is not None:
            self._test_on(held_out)
        if not self.report_.passed:
            message = "the picture failed its checks: " + "; ".join(self.report_.problems)
            warnings.warn(message, LMEWarning, stacklevel=4)
        return self

    @property
    def components_(self) -> Floats:
        """B, (p, q), of a linear embedding z = (x - mean) B, in the units of X."""
        if self._embedding.basis.landmarks is not None:
            raise AttributeError('only embedding="linear" has a matrix B')
        return self._embedding.basis.per_width.T * self._embedding.beta

    @property
    def input_importance_(self) -> Floats:
        """Each input's share of a linear embedding: |row of B| times its spread, summing to 1."""
        moves = np.linalg.norm(self.components_, axis=1) * self.samples_.X.std(axis=0)
        return moves / moves.sum()

    @interruptible()
    def preimage(self, Z: ArrayLike, *, start: ArrayLike | None = None) -> PreImage:
        """Find for each z a point of the box that maps to it, with the residual that is left.

        Many points share a z. The one returned is the closest to `start`, or by default to the
        sample that best matches z and g(z). The rows of Z are treated as a path: each search
        starts from the last answer if that is the better match, and always once `start` is given.
        """
        places = self._places(Z)
        first = None if start is None else finite_table(np.ravel(start), "start")[:, 0]
        if first is not None and len(first) != self.n_features_in_:
            raise ValueError(f"start must be one point of {self.n_features_in_} inputs")
        return self._preimages().along(places, first)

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
            objective: The true f, to evaluate at the pre-images.
        """
        check_is_fitted(self, "report_")
        return self._preimages().line_search(a, b, points, objective)

    def _preimages(self) -> PreImages:
        return PreImages(self.samples_, self._embedding, self._g, self.embedding_, self.solver)

    def _saved_state(self) -> dict[str, Any]:
        check_is_fitted(self, "report_")
        names = getattr(self, "feature_names_in_", None)
        return {
            "parameters": self.get_params(),
            "feature_names": None if names is None else list(names),
            "centres": self.centres_,
            "sigma_x": self.sigma_x_,
            **state.of_picture(self),
        }

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        lme = cls(**saved["parameters"])
        state.restore(lme, saved)
        if saved["feature_names"] is not None:
            lme.feature_names_in_ = np.array(saved["feature_names"], dtype=object)
        lme.centres_, lme.sigma_x_ = saved["centres"], saved["sigma_x"]
        lme.model_ = lme.solution_ = None
        return lme


def _header(X: Any, samples: LabelledSamples) -> Any:
    """Return one row of X, which is all that scikit-learn needs to note its columns."""
    return X.head(1) if hasattr(X, "columns") else samples.X[:1]


def _check_solution(solution: Solution, problem: Problem) -> None:
    variables = solution.model.variables
    shapes = [variables[name].shape if name in variables else None for name in ("w", "alpha")]
    fitting = shapes == [problem.w.shape, problem.alpha.shape]
    if not (fitting and np.array_equal(variables["w"].start, problem.w.ravel(order="F"))):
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
