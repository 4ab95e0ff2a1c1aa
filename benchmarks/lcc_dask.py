"""An LCC fit on 5 million rows, in Dask workers that cannot hold them."""

import logging

import dask.array as da
import distributed
import numpy as np
from _report import peak_memory_gb, table, target, timed

import wellposed as wp

ROWS, COLUMNS, CHUNK, LIMIT_GB = 5_000_000, 128, 25_000, 0.7
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(COLUMNS, 3)))[0].T


def chunk(block_id=None):
    """The roll, turned into 128 dimensions. It is made afresh each time, as if read from disk."""
    return wp.problems.make_swiss_roll(CHUNK, seed=block_id[0]).X @ TURN


def worker_peak_gb():
    """A worker's own peak. getrusage would count the process that started it too."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e9


if __name__ == "__main__":
    X = da.map_blocks(chunk, chunks=((CHUNK,) * (ROWS // CHUNK), (COLUMNS,)), meta=np.empty((0, 0)))
    with distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=f"{LIMIT_GB}GB",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    ) as client:
        workers = set(client.nthreads())
        lcc = wp.LCC(128, max_iter=3, random_state=0)
        fit, _ = timed(lambda: lcc.fit(X))
        counts = lcc.transform(X).map_blocks(
            lambda codes: codes.getnnz(axis=1), drop_axis=1, meta=np.empty(0, int)
        )
        transform, used = timed(counts.mean().compute)
        peak = max(client.run(worker_peak_gb).values())
        lost = len(workers - set(client.nthreads()))
    print("objective:", lcc.objective_history_, " anchors in a code:", used)
    row = {"data, GB": X.nbytes / 1e9, "worker limit, GB": LIMIT_GB, "worker peak, GB": peak}
    table([row | {"client peak, GB": peak_memory_gb(), "fit, s": fit, "transform, s": transform}])
    target("workers lost", lost, at_most=0)
    target("a worker's peak over the data's size", peak / (X.nbytes / 1e9), at_most=0.25)
