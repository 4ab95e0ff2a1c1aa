import os
import threading

import cv2
import joblib
import numba
import pytest
import threadpoolctl

import wellposed as wp
from wellposed._parallel import run_all


def threads(_=None):
    found = sorted(threadpoolctl.threadpool_info(), key=lambda pool: pool["num_threads"])
    pools = {pool["user_api"]: pool["num_threads"] for pool in found}  # the largest of each kind
    return {**pools, "numba": numba.get_num_threads(), "opencv": cv2.getNumThreads()}


def test_jobs_keep_to_one_thread_and_the_limits_are_lifted_afterwards():
    together = threading.Barrier(2, timeout=60)

    def job(_):
        together.wait()
        return threads()

    threads()  # numba loads OpenMP when it is first asked
    opencv = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with threadpoolctl.threadpool_limits(2), joblib.parallel_config(backend="threading"):
        before = threads()
        inside = list(run_all(job, range(4), n_jobs=2))
        after, serial = threads(), next(run_all(threads, [0], n_jobs=1))
    cv2.setNumThreads(opencv)
    assert (before["blas"], before["opencv"]) == (2, 3)
    assert inside == [dict.fromkeys(before, 1)] * 4
    assert before == after == serial


def test_processes_keep_the_order_and_one_thread_whatever_the_environment(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")

    def job(i):
        return i, os.getpid(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    order, processes, counts = zip(*run_all(job, iter(range(9)), n_jobs=2), strict=True)
    assert order == tuple(range(9))
    assert os.getpid() not in processes
    assert set().union(*counts) == {1}


def test_a_serial_loop_is_lazy():
    results = run_all(lambda i: 1 / i, [1, 0])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_zero_jobs_is_refused():
    with pytest.raises(ValueError, match="n_jobs == 0"):
        list(run_all(abs, [1], n_jobs=0))


def test_the_blas_inside_casadi_is_among_the_limited_pools():
    model = wp.Model()
    model.minimize((model.variable("x") - 1) ** 4)
    model.solve("casadi-ipopt")
    assert "libcasadi-tp-openblas" in {pool["prefix"] for pool in threadpoolctl.threadpool_info()}


def test_threads_are_used_where_they_are_preferred():
    places = run_all(lambda _: (os.getpid(), threading.get_ident()), "abc", n_jobs=2, threads=True)
    assert all(pid == os.getpid() and thread != threading.get_ident() for pid, thread in places)
