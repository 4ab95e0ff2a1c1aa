"""What LCC and sparse coding share: alternate coding with a codebook update."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from wellposed._parallel import progress_bar
from wellposed._types import Floats
from wellposed.models.lcc import blocks, state
from wellposed.models.lcc.blocks import Points, seed_of
from wellposed.models.lcc.codebook.statistics import Statistics
from wellposed.models.lcc.coder.coding import MAX_ANCHORS, Coder
from wellposed.models.lcc.dataset import Dataset, encode, is_dask, validated
from wellposed.models.lcc.settings import LearningSettings

Start = Callable[[Dataset, int, np.random.Generator], Floats]  # gives so many first anchors


class AnchorLearner(
    LearningSettings, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """The base of `LCC` and `SparseCoding`. A subclass supplies the coder and the update."""

    n_anchors: int
    n_iter_: int

    def coder_for(self, anchors: Points) -> Coder:
        """The coder of these `anchors`."""
        raise NotImplementedError

    def _update_for(self, shape: tuple[int, ...]) -> Any:
        """An object with `solver`, `project(anchors)` and `improve(anchors, statistics)`."""
        raise NotImplementedError

    def _starts(self) -> dict[str, Start]:
        raise NotImplementedError

    def fit(self, X: Points, y: None = None) -> Self:
        """Learn anchors from `X`: an array, a sparse matrix or a Dask array. `y` is ignored."""
        return self.fit_dataset(Dataset(validated(self, X, reset=True), n_jobs=self.n_jobs))

    def partial_fit(self, X: Points, y: None = None) -> Self:
        """Code one batch `X`, add its statistics to those so far, and update the anchors once.

        Earlier batches fade, since they were coded on earlier anchors. `y` is ignored.
        """
        fitted = hasattr(self, "components_")
        rows = Dataset(validated(self, X, reset=not fitted), n_jobs=self.n_jobs)
        if fitted:
            update = self._update_for(self.components_.shape)
            anchors, history = self.components_, self.objective_history_.tolist()
        else:
            (anchors, update), history = self.first_anchors(rows), []
        total = rows.statistics(self.coder_for(anchors))
        history.append(total.objective / total.count)
        if fitted:
            seen = self.statistics_.count
            total += self.statistics_.carried(weight=seen / (seen + total.count))
        moved = update.improve(anchors, total) if self.max_iter else anchors
        self.n_iter_ = (self.n_iter_ if fitted else 0) + bool(self.max_iter)
        self.converged_ = False
        return self._keep(moved, total.carried(moved - anchors), history, update)

    def transform(self, X: Points) -> Any:
        """Return the sparse codes of `X`, n × L. A Dask array gives a lazy one."""
        check_is_fitted(self, "components_")
        return encode(self.coder(), validated(self, X, reset=False), self.n_jobs)

    def inverse_transform(self, X: Any) -> Any:
        """Return the points that the codes `X` stand for."""
        check_is_fitted(self, "components_")
        B = self.components_
        codes = X if is_dask(X) else check_array(X, accept_sparse="csr")
        if codes.shape[1] != len(B):
            raise ValueError(f"The codes have {codes.shape[1]} columns, for {len(B)} anchors.")
        if is_dask(codes):
            codes = codes.rechunk({1: -1})
            chunks = codes.chunks[0], B.shape[1:]
            return codes.map_blocks(lambda part: part @ B, chunks=chunks, meta=B[:0, :0])
        return codes @ B

    def score(self, X: Points, y: None = None) -> float:
        """Return minus the mean objective of the rows of `X`. `y` is ignored."""
        total = self._statistics_of(X)
        return -total.objective / total.count

    def _statistics_of(self, X: Points) -> Statistics:
        check_is_fitted(self, "components_")
        return Dataset(validated(self, X, reset=False), n_jobs=self.n_jobs).statistics(self.coder())

    def first_anchors(self, rows: Dataset) -> tuple[Floats, Any]:
        """Check the settings, and return feasible first anchors for `rows`, and their update."""
        blocks.check_count("max_iter", self.max_iter, 0)
        blocks.check_weight("tol", self.tol)
        if not isinstance(self.init, str):
            anchors = self.coder_for(self.init).anchors.copy()
            if anchors.shape[1] != rows.width:
                raise ValueError(f"init has {anchors.shape[1]} columns, but X has {rows.width}.")
            update = self._update_for(anchors.shape)
            return update.project(anchors), update
        if self.init not in self._starts():
            names = ", ".join(map(repr, self._starts()))
            raise ValueError(f"init must be {names} or an array of anchors, not {self.init!r}.")
        if (count := blocks.check_count("n_anchors", self.n_anchors, 1)) > MAX_ANCHORS:
            raise ValueError(f"n_anchors can be at most {MAX_ANCHORS:,}, not {count:,}.")
        self.coder_for(np.zeros((1, 1)))  # refuses a bad penalty before the long work
        update = self._update_for((count, rows.width))
        rng = np.random.default_rng(seed_of(self.random_state))
        return update.project(self._starts()[self.init](rows, count, rng)), update

    def fit_dataset(self, rows: Dataset) -> Self:
        """`fit`, for `rows` that are validated already."""
        anchors, update = self.first_anchors(rows)
        rounds, converged = 0, False
        with progress_bar(
            total=self.max_iter, label=type(self).__name__, show=self.progress
        ) as bar:
            total = rows.statistics(self.coder_for(anchors))
            history = [total.objective / total.count]
            while rounds < self.max_iter and not converged:
                moved = update.improve(anchors, total)
                after = rows.statistics(self.coder_for(moved))
                rounds += 1
                converged = total.objective - after.objective <= self.tol * total.objective
                if after.objective <= total.objective:  # else rounding has the last word
                    anchors, total = moved, after
                    history.append(total.objective / total.count)
                bar.set_postfix(objective=f"{history[-1]:.6g}", refresh=False)
                bar.update()
        self.n_iter_, self.converged_ = rounds, converged
        return self._keep(anchors, total.carried(), history, update)

    def _keep(self, anchors: Floats, total: Statistics, history: list[float], update: Any) -> Self:
        self.components_, self.statistics_ = anchors, total
        self.objective_history_ = np.array(history)
        self.solver_ = getattr(update.solver, "__name__", str(update.solver))
        self._prepared = [self.coder_for(anchors)]
        return self

    def coder(self) -> Coder:
        """The coder for the present anchors and settings, with its Gram matrix if it has one."""
        kept, settings = self._prepared[0], self.coder_for(np.zeros((1, 1))).settings
        if kept.settings != settings or not np.array_equal(kept.anchors, self.components_):
            self._prepared[0] = self.coder_for(self.components_)
        return self._prepared[0]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def saved_state(self) -> dict[str, Any]:
        """What `wp.save` writes."""
        saved = state.of(
            self, "components_", "objective_history_", "n_iter_", "converged_", "solver_"
        )
        total, H = self.statistics_, self.statistics_.hessian
        hessian = [H.data, H.indices, H.indptr]
        return saved | {
            "statistics": {"count": total.count, "hessian": hessian, "pull": total.pull}
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `saved_state`, and check what was `saved`."""
        self = state.restored(cls, saved)
        B, total = self.components_, saved["statistics"]
        shapes, (values, columns, starts) = state.shapes_of(self), total["hessian"]
        shapes.check("components_", B, "L", "d")
        shapes.check("objective_history_", self.objective_history_, "rounds", finite=False)
        shapes.check("the pull", total["pull"], "L", "d")
        shapes.check("the Hessian's rows", starts, len(B) + 1, kinds="i")
        shapes.check("the Hessian's columns", columns, int(starts[-1]), kinds="i")
        shapes.check("the Hessian's values", values, len(columns))
        H = sparse.csr_matrix((values, columns, starts), shape=(len(B), len(B)))
        H.check_format()
        self.statistics_ = Statistics(total["count"], 0.0, H, total["pull"], B[:0], np.empty(0))
        self._prepared = [self.coder_for(B)]
        return self
