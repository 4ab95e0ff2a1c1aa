"""One real Dask cluster, of two worker processes on loopback, for all the tests in this folder."""

import contextlib
import logging
import os
import signal
import tempfile

import dask
import distributed
import joblib
import pytest


@pytest.fixture(scope="session")
def cluster():
    """A client of the cluster. It is not Dask's default, so other tests never reach it."""
    with (
        # Otherwise a worker that is restarting 15 s after an earlier kill is closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(cluster):
    """`with on_cluster():` sends joblib's and Dask's work to the cluster, and checks that it went.

    With `kill=True`, the first worker that starts a second task is killed, and its results with it.
    """

    def arm(marker, dask_worker):
        class Kill(distributed.WorkerPlugin):
            started = 0

            def transition(self, key, start, finish, **_):
                self.started += finish == "executing"
                if self.started == 2:
                    with contextlib.suppress(FileExistsError):
                        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
                        os.kill(os.getpid(), signal.SIGKILL)

        dask_worker.plugins["kill"] = Kill()

    def disarm(dask_worker):
        dask_worker.plugins.pop("kill", None)

    @contextlib.contextmanager
    def use(kill=False):
        cluster.wait_for_workers(2, timeout=60)
        scheduler = cluster.cluster.scheduler
        tasks, workers = scheduler.n_tasks, set(scheduler.workers)
        with tempfile.TemporaryDirectory() as folder:
            if kill:
                cluster.run(arm, os.path.join(folder, "killed"))
            try:
                with (
                    cluster.as_current(),
                    dask.config.set(scheduler="dask.distributed"),
                    joblib.parallel_config(backend="dask", client=cluster),
                ):
                    yield cluster
            finally:
                cluster.run(disarm, on_error="ignore")
        assert scheduler.n_tasks > tasks, "nothing ran on the cluster"
        assert len(workers - set(scheduler.workers)) == kill, "one worker dies, and only if asked"

    return use
