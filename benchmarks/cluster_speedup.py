"""How much faster two Dask workers are than one, each a process with one thread.

    python benchmarks/cluster_speedup.py FOLDER [--photos 600] [--starts 200]

FOLDER holds photos at any depth. Workers load their libraries before the clock starts.
"""

import argparse

import distributed
import joblib
import numpy as np
from _report import table, target, timed

import wellposed as wp
from wellposed._parallel import OneThread
from wellposed.models.images.folders import find_images


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--photos", type=int, default=600)
    parser.add_argument("--starts", type=int, default=200)
    args = parser.parse_args()

    photos = find_images(args.folder)
    photos = photos[:: max(1, len(photos) // args.photos)][: args.photos]
    classifier = wp.ImageClassifier(max_descriptors=20_000, max_iter=1, random_state=0)
    classifier.fit(photos[:40], np.arange(40) % 2)
    packing = wp.problems.circle_packing(15)

    def features(n_jobs, count=None):
        return classifier.set_params(n_jobs=n_jobs).transform(photos[:count])

    def multistart(n_jobs, count=args.starts):
        optima = wp.multistart(packing, count, seed=0, n_jobs=n_jobs, progress=False)
        return [solution.objective for solution in optima]

    jobs = {
        f"features of {len(photos)} photos": features,
        f"multistart, 15 circles, {args.starts} starts": multistart,
    }
    rows, expected = {name: {"job": name} for name in jobs}, {}
    with OneThread.held():
        for name, job in jobs.items():
            job(1, 2)
            rows[name]["no cluster, s"], expected[name] = timed(lambda job=job: job(1))
    for count in (1, 2):
        with (
            distributed.LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            distributed.Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            for name, job in jobs.items():
                job(-1, 8)
                rows[name][f"{count} worker(s), s"], result = timed(lambda job=job: job(-1))
                np.testing.assert_array_equal(result, expected[name])
    for row in rows.values():
        row["speed-up"] = row["1 worker(s), s"] / row["2 worker(s), s"]
    table(list(rows.values()))
    for name, row in rows.items():
        target(f"speed-up, {name}", row["speed-up"], at_least=1.5)


if __name__ == "__main__":
    main()
