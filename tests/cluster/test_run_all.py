import os
import threading
import time

import distributed
import joblib
import numpy as np
import pytest

from wellposed._parallel import run_all


def test_results_come_in_order_from_both_workers(on_cluster):
    def slow(i):
        time.sleep(0.05)
        return i, os.getpid()

    with on_cluster():
        order, processes = zip(*run_all(slow, range(12), n_jobs=-1), strict=True)
    assert order == tuple(range(12))
    assert len(set(processes) - {os.getpid()}) == 2


def test_one_job_stays_in_this_process(cluster):
    with joblib.parallel_config(backend="dask", client=cluster):
        assert set(run_all(lambda _: os.getpid(), range(3), n_jobs=1)) == {os.getpid()}


def test_arrays_outlive_the_worker_that_held_them(on_cluster):
    blocks = list(np.random.default_rng(0).normal(size=(20, 1000)))
    weights = np.arange(1000.0)
    with on_cluster(kill=True):
        products = list(run_all(lambda block: block * weights, blocks, n_jobs=-1))
    np.testing.assert_array_equal(products, blocks * weights)


def test_one_run_can_feed_another(on_cluster):
    with on_cluster():
        first = run_all(abs, range(-6, 0), n_jobs=-1)
        sums = [sum(run_all(abs, [i, -i], n_jobs=-1)) for i in first]
        chained = list(run_all(str, run_all(abs, range(-20, 0), n_jobs=-1), n_jobs=-1))
    assert sums == [12, 10, 8, 6, 4, 2]
    assert chained == [str(i) for i in range(20, 0, -1)]


def test_a_loop_inside_a_job_stays_in_that_job(on_cluster):
    def outer(_):
        return set(run_all(lambda _: os.getpid(), range(4), n_jobs=-1)) == {os.getpid()}

    with on_cluster():
        assert all(run_all(outer, range(3), n_jobs=-1))


def test_failures_are_raised_and_not_waited_for(on_cluster):
    class NeedsAMissingModule:
        def __reduce__(self):
            return __import__, ("a_module_that_the_workers_lack",)

    with on_cluster():
        with pytest.raises(ZeroDivisionError):
            list(run_all(lambda i: 1 / i, [2, 1, 0], n_jobs=-1))
        with pytest.raises(TypeError, match="pickle"):
            list(run_all(str, [1, threading.Lock()], n_jobs=-1))
        with pytest.raises(TypeError, match="pickle"):
            list(run_all(lambda _: threading.Lock(), [1, 2], n_jobs=-1))
        with pytest.raises(ModuleNotFoundError, match="workers_lack"):
            list(run_all(str, [NeedsAMissingModule()], n_jobs=-1))
        assert list(run_all(abs, [-1, -2], n_jobs=-1)) == [1, 2]


def test_a_job_that_keeps_killing_workers_is_an_error(cluster, monkeypatch):
    monkeypatch.setattr(cluster.cluster.scheduler, "allowed_failures", 0)
    with (
        joblib.parallel_config(backend="dask", client=cluster),
        pytest.raises(distributed.KilledWorker),
    ):
        list(run_all(os._exit, [1], n_jobs=-1))


def test_a_cluster_of_one_thread_is_used_and_its_loss_is_reported():
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as local,
        distributed.Client(local, set_as_default=False, timeout=1) as client,
        joblib.parallel_config(backend="dask", client=client),
    ):
        names = run_all(lambda _: threading.current_thread().name, range(2), n_jobs=-1)
        assert all("Dask" in name for name in names)
        results = run_all(time.sleep, [0.05] * 500, n_jobs=-1)
        next(results)
        local.close()
        with pytest.raises(ConnectionError, match="scheduler"):
            list(results)


def test_workers_keep_to_one_thread_however_they_were_started(on_cluster, cluster):
    def threads(_=None):
        import cv2
        import numba
        import threadpoolctl

        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return max(pools), numba.get_num_threads(), cv2.getNumThreads()

    def set_threads(count):
        import cv2
        import threadpoolctl

        threadpoolctl.threadpool_limits(count)
        cv2.setNumThreads(count)
        return threads()

    with on_cluster():
        outside = cluster.run(set_threads, 2)
        inside = set(run_all(threads, range(6), n_jobs=-1))
        assert cluster.run(threads) == outside
        cluster.run(set_threads, 1)
    assert {(blas, opencv) for blas, _, opencv in outside.values()} == {(2, 2)}
    assert inside == {(1, 1, 1)}
