"""Accuracy, time and memory of the four codings on Scene-15.

    python benchmarks/images_scene15.py FOLDER [--codings lcc vq] [--validate] [--set step=4]

FOLDER holds train/CLASS/*.jpg and test/CLASS/*.jpg. With --validate the test photos are not read:
the accuracy is that of 5-fold cross-validation of the SVMs on the training photos' features.
"""

import argparse
import ast
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from _report import peak_memory_gb, table, target
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import wellposed as wp
from wellposed.models.images import read_folder
from wellposed.models.images.linear import fit_machines


def validated(model, paths, labels):
    features, present = model.transform(paths), labels[:, None] == model.classes_
    right = np.empty(len(paths), bool)
    for fit, held in StratifiedKFold(5, shuffle=True, random_state=0).split(features, labels):
        machines = fit_machines(features[fit], present[fit].astype(float), model.C, False)
        scores = features[held] @ machines[:, :-1].T + machines[:, -1]
        right[held] = model.classes_[scores.argmax(axis=1)] == labels[held]
    return {"cross-validated accuracy, %": 100 * right.mean()}


def tested(model, paths, folder):
    new, truth = read_folder(folder)
    start = time.process_time()
    right = model.predict(new) == truth
    seconds = time.process_time() - start
    seen = {hash(path.read_bytes()) for path in paths}
    unseen = np.array([hash(path.read_bytes()) not in seen for path in new])
    return {
        "accuracy, %": 100 * right.mean(),
        "mean of classes, %": 100 * np.mean([right[truth == c].mean() for c in model.classes_]),
        f"without {(~unseen).sum()} copies, %": 100 * right[unseen].mean(),
        "test, CPU s": round(seconds),
    }


def measure(folder, coding, settings, validate):
    paths, labels = read_folder(folder / "train")
    model = wp.ImageClassifier(coding, **{"random_state": 0} | settings)
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(paths, labels)
        seconds = time.process_time() - start
        row = validated(model, paths, labels) if validate else tested(model, paths, folder / "test")
    return {"coding": coding, **row, "fit, CPU s": round(seconds), "peak GB": peak_memory_gb()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--codings", nargs="+", default=["vq", "sparse", "lcc", "mixture"])
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=LITERAL")
    args = parser.parse_args()
    settings = {k: ast.literal_eval(v) for k, v in (pair.split("=") for pair in args.set)}
    rows = {}
    for coding in args.codings:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as own_peak:
            job = own_peak.submit(measure, args.folder, coding, settings, args.validate)
            rows[coding] = job.result()
        table([rows[coding]])
    table(list(rows.values()))
    if not args.validate and {"vq", "lcc"} <= rows.keys():
        accuracy = rows["lcc"]["accuracy, %"]
        target("LCC's accuracy, %", accuracy, at_least=80)
        target("its lead over VQ, points", accuracy - rows["vq"]["accuracy, %"], at_least=5)
    target("peak memory, GB", max(row["peak GB"] for row in rows.values()), at_most=3)


if __name__ == "__main__":
    main()
