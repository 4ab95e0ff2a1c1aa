"""Coding speed against SPAMS and mlpack: python benchmarks/lcc_coding.py MNIST_DIR [L...]."""

import sys
import time

import mlpack
import numpy as np
import spams
from _report import table, target
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import wellposed as wp
from wellposed.problems.studies.mnist import unit_rows

LOCALITY = 0.1


def rate(code, X, repeats=3, clock=time.process_time):
    """Points a second in the best of a few calls, and the result."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = code(X)
        seconds.append(clock() - start)
    return len(X) / min(seconds), result


def objectives(X, B, codes):
    phi = codes.toarray()
    spread = (np.abs(phi) * cdist(X, B, "sqeuclidean")).sum(axis=1)
    return ((X - phi @ B) ** 2).sum(axis=1) + LOCALITY * spread


def measure(name, train, X, size, n_spams, n_mlpack, wanted):
    B = wp.LCC(size, max_iter=0, random_state=0).fit(train).components_

    def by_spams(X):
        distances = (X**2).sum(axis=1)[:, None] - 2 * X @ B.T + (B**2).sum(axis=1)
        weights = LOCALITY / 2 * np.maximum(distances, 0)
        return spams.lassoWeighted(X.T, B.T, weights.T, lambda1=1.0, mode=2, numThreads=1).T

    def by_mlpack(X):
        return mlpack.local_coordinate_coding(input_model=model, test=X, copy_all_inputs=True)

    model = mlpack_model(B, X)
    one, codes = rate(lambda X: wp.lcc_encode(X, B, LOCALITY, n_jobs=1), X)
    two, _ = rate(lambda X: wp.lcc_encode(X, B, LOCALITY, n_jobs=2), X, clock=time.perf_counter)
    peer, theirs = rate(by_spams, X[:n_spams], 3 if size < 1000 else 1)
    product, _ = rate(lambda X: [X[i : i + 512] @ B.T is None for i in range(0, len(X), 512)], X, 1)
    ours, spams_own = (objectives(X[:1000], B, part[:1000]) for part in (codes, theirs))
    target(f"{name}: speed over SPAMS", one / peer, at_least=wanted)
    target(f"{name}: two threads over one", two / one, at_least=1.6)
    target(
        f"{name}: largest gap in a point's objective",
        np.abs(ours / spams_own - 1).max(),
        at_most=1e-9,
    )
    rates = {"ours": one, "two threads": two, "SPAMS": peer}
    slow, result = rate(by_mlpack, X[:n_mlpack], 1)
    np.testing.assert_allclose(result["codes"][:10], codes[:10].toarray(), atol=1e-6)
    rates |= {"mlpack": slow, "X Bᵀ, float64": product}
    return {"points/s": name} | {
        key: f"{value:,.{int(value < 100)}f}" for key, value in rates.items()
    }


def mlpack_model(B, X):
    """mlpack codes only with a trained model, so train a tiny one and give it our anchors."""
    settings = {"atoms": 2, "lambda_": LOCALITY, "max_iterations": 1}
    model = mlpack.local_coordinate_coding(training=X[:20].copy(), **settings)["output_model"]
    saved = model.get_cpp_params()
    next(iter(saved.values())).update(atoms=len(B), dictionary=B)
    model.set_cpp_params(saved)
    return model


images = unit_rows(wp.problems.load_mnist(sys.argv[1]).train_images).astype(float)
roll = wp.problems.make_swiss_roll(1_000_000).X
cases = [
    ("roll, L = 128", roll[-20_000:], roll[:-20_000], 128, 200_000, 20_000, 10),
    ("MNIST, L = 512", images[50_000:], images[:50_000], 512, 10_000, 500, 9),
    ("MNIST, L = 4096", images[50_000:], images[:32_768], 4096, 4000, 10, 8),
]
sizes = set(map(int, sys.argv[2:]))
with threadpool_limits(1):
    table([measure(*case) for case in cases if not sizes or case[3] in sizes])
