"""Equation (11) of Kim and De la Torre as printed, kept to show why it stalls."""

from dataclasses import dataclass
from typing import Self

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from wellposed._interrupt import interruptible
from wellposed.frontend.model import Model
from wellposed.frontend.solution import Solution
from wellposed.models.lme.equation import Form, equation_11
from wellposed.models.lme.maps import Kernel, KernelMap
from wellposed.models.lme.notation import AS_PRINTED, typeset
from wellposed.models.lme.picture import Picture
from wellposed.models.lme.report import in_words, inspect
from wellposed.models.lme.samples import label_samples
from wellposed.models.lme.settings import MAX_CENTRES
from wellposed.models.lme.surface import Surface


@dataclass(kw_only=True, eq=False, repr=False)
class LiteralLME(Picture):
    """The paper's own formulation, from a random start and with none of `LME`'s repairs.

    Only the sign of the neighbour rows is chosen so that they ask for minima. As with `LME`, get
    the model from `formulate`, solve it, and pass the solution to `adopt` to have it judged.

    Args:
        sigma_x: The width of the kernel on x, in the units of X. That on z is 1.
        smoothness: The weight, lambda, of the Laplacian term.
        epsilon: The bound on the squared gradient at a minimum.
        rho: The least squared distance between two minima.
        random_state: Seeds the start.
    """

    sigma_x: float = 1.0
    smoothness: float = 1e-3
    epsilon: float = 1e-4
    rho: float = 1.0
    random_state: int | None = 0

    @interruptible()
    def formulate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        minima: ArrayLike | None = None,
        radius: ArrayLike | None = None,
    ) -> Model:
        """Return equation (11) in one dimension, for `X`, `y`, `minima` and `radius` as in LME."""
        samples = self._samples = label_samples(X, y, minima=minima, radius=radius)
        n, p = samples.X.shape
        if n > MAX_CENTRES:
            raise ValueError(f"the printed equation takes at most {MAX_CENTRES} samples, not {n}")
        self._basis = Kernel(np.zeros(p), np.full((1, p), 1 / self.sigma_x), np.ones(1), samples.X)
        K_x, rng = self._basis(samples.X), np.random.default_rng(self.random_state)
        L = np.diag(K_x.sum(axis=1)) - K_x

        m = Model("LME as printed")
        m.variable("alpha", n, start=rng.standard_normal(n))
        beta = m.variable("beta", n, start=rng.standard_normal(n))
        m.parameter("lambda", value=self.smoothness)
        m.parameter("rho", value=self.rho)
        Kx, L, f = m.constant("K_x", K_x), m.constant("L", L), m.constant("f", samples.f)
        m.set_latex("K_x", "K_x")
        U, V = (ca.sparsify(ca.DM(A.toarray())) for A in (samples.U, samples.V))
        equation_11(m, f, Kx, L, U, V, beta, Form(samples.minima, self.epsilon))
        return typeset(m, AS_PRINTED)

    def adopt(self, solution: Solution) -> Self:
        """Become the picture that a `solution` of the latest `formulate` describes, and report."""
        if not hasattr(self, "_samples"):
            raise ValueError("there is no model to take a solution of; call formulate first")
        embedding = KernelMap(self._basis, np.reshape(solution["beta"], (-1, 1)))
        g = Surface(embedding(self._samples.X), np.ravel(solution["alpha"]))
        self.solution_, found = solution, inspect(self._samples, embedding, g)
        return self.keep(found.reporting(status=in_words(solution.status)))
