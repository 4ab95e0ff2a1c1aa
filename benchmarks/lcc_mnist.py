"""MNIST error rates of LCC and its rivals: python benchmarks/lcc_mnist.py DIR [--baselines]."""

import argparse
import warnings

from _report import peak_memory_gb, table, target

from wellposed.problems.mnist import load_mnist
from wellposed.problems.studies.mnist import MnistStudy

SLIDES = {512: 2.64, 1024: 2.44, 2048: 2.08, 4096: 1.90}
REQUIRED = {512: 2.9, 4096: 2.2}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--anchors", type=int, nargs="*", default=list(SLIDES))
parser.add_argument("--baselines", action="store_true", help="the other methods, at 4,096 anchors")
options = parser.parse_args()
warnings.filterwarnings("ignore", "A Pyomo model of")

study, rows = MnistStudy(load_mnist(options.folder)), []
runs = [study.codes(size) for size in options.anchors]
for run in runs + [study.baselines(4096)] * options.baselines:
    for score in run:
        rows.append({name: value for name, value in vars(score).items() if name != "model"})
        print(rows[-1], flush=True)
        if score.method == "LCC" and score.anchors in SLIDES:
            label = f"LCC's test error at L = {score.anchors}"
            target(f"{label}, against the slides", score.test_error, at_most=SLIDES[score.anchors])
            if score.anchors in REQUIRED:
                target(label, score.test_error, at_most=REQUIRED[score.anchors])
        del score
table(rows)
target("peak memory, GB", peak_memory_gb(), at_most=4)
