"""A whole fit against mlpack, and the codebook solvers: python benchmarks/lcc_fit.py MNIST_DIR."""

import sys

import mlpack
import numpy as np
from _report import table, target, timed
from threadpoolctl import threadpool_limits

import wellposed as wp
from wellposed.models.lcc import Coder
from wellposed.models.lcc.codebook.statistics import block_statistics
from wellposed.models.lcc.codebook.update import CodebookUpdate
from wellposed.problems.studies.mnist import unit_rows

ROUNDS = 10


def whole_fit():
    X = wp.problems.make_swiss_roll(50_000).X
    start = wp.LCC(128, max_iter=0, random_state=0).fit(X).components_
    lcc = wp.LCC(locality=0.1, sum_to_one=False, init=start, max_iter=ROUNDS, tol=0, n_jobs=1)
    lcc.fit(X[:2000])  # loads Pyomo and the compiled kernels
    ours, _ = timed(lambda: lcc.fit(X))
    theirs, result = timed(
        lambda: mlpack.local_coordinate_coding(
            training=X,
            atoms=128,
            initial_dictionary=start,
            lambda_=0.1,
            max_iterations=ROUNDS + 1,  # it counts the first coding
            tolerance=1e-12,
            copy_all_inputs=True,
        )
    )
    B = result["dictionary"]
    phi = mlpack.local_coordinate_coding(input_model=result["output_model"], test=X)["codes"]
    distances = (X**2).sum(axis=1)[:, None] - 2 * X @ B.T + (B**2).sum(axis=1)
    objective = (((X - phi @ B) ** 2).sum() + 0.1 * (np.abs(phi) * distances).sum()) / len(X)
    final = lcc.objective_history_[-1]
    table(
        [
            {"fit": f"ours ({lcc.solver_})", "seconds": ours, "objective": f"{final:.12f}"},
            {"fit": "mlpack", "seconds": theirs, "objective": f"{objective:.12f}"},
        ]
    )
    target("a whole fit, speed over mlpack", theirs / ours, at_least=5)
    target("relative gap in the objective", abs(final / objective - 1), at_most=1e-9)


def one_update():
    X = unit_rows(wp.problems.load_mnist(sys.argv[1]).train_images[:20_000]).astype(float)
    B = wp.LCC(512, max_iter=0, random_state=0).fit(X[:10_000]).components_
    statistics = block_statistics(Coder(B, 0.1), X)
    seconds, anchors = {}, {}
    for solver in ("direct", "cholesky", "highs"):
        update = CodebookUpdate(B.shape, solver)
        seconds[solver], anchors[solver] = timed(lambda: update.improve(B, statistics))  # noqa: B023
    gaps = {name: np.abs(found - anchors["direct"]).max() for name, found in anchors.items()}
    table(
        [{"solver": name, "seconds": seconds[name], "gap to direct": gaps[name]} for name in gaps]
    )
    target("the plugin's speed over HiGHS", seconds["highs"] / seconds["cholesky"], at_least=15)
    target("the plugin's gap to the direct solve", gaps["cholesky"], at_most=1e-9)


with threadpool_limits(1):
    whole_fit()
    one_update()
