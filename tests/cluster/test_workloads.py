"""Each heavy job gives on the cluster what it gives serially, also if a worker is killed.

Multistart has the same test in test_solves.py, and LCC in test_lcc_arrays.py.
"""

import numpy as np
import pytest

import wellposed as wp
from tests.photos import QUICK, labelled


def compare(n_jobs):
    models = [wp.problems.hs(number) for number in (35, 71, 76)]
    table = wp.compare(models, ["ipopt", "slsqp"], n_jobs=n_jobs, progress=False).table
    return table[["model", "solver", "status", "verdict", "objective", "iterations"]].to_dict(
        "list"
    )


def landscape(n_jobs):
    land = wp.Landscape(lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2 + 0.2 * x[0], [-2, -2], [2, 2])
    samples = land.sample(seed=1, n_jobs=n_jobs, progress=False)
    assert len(samples.minima) == 2
    return samples.X, samples.f, samples.minima


def image_features(n_jobs):
    images, labels = labelled(4)
    model = wp.ImageClassifier("mixture", **QUICK, n_jobs=n_jobs).fit(images, labels)
    return model.coef_, model.transform(images), model.decision_function(images)


@pytest.mark.parametrize("workload", [compare, landscape, image_features])
def test_the_cluster_gives_the_serial_result_though_a_worker_is_killed(on_cluster, workload):
    with on_cluster(kill=True):
        result = workload(-1)
    np.testing.assert_equal(result, workload(1))
