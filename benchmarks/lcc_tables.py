"""LCC with no settings, against an RBF SVM: python benchmarks/lcc_tables.py [TABLE...].

A TABLE has its classes in the last column. Without any, scikit-learn's four tables are used, and
then digits with 30 labels.
"""

import sys
import time

import numpy as np
from _report import table, target
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

import wellposed as wp
from wellposed.files.tables import read_table


def cpu_seconds(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def compare(name, X, y):
    if y.dtype.kind == "f":
        lcc, svm = (
            wp.LCCRegressor(),
            TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
        )
        folds = KFold(5, shuffle=True, random_state=0)
    else:
        lcc, svm, folds = (
            wp.LCCClassifier(),
            SVC(),
            StratifiedKFold(5, shuffle=True, random_state=0),
        )
    lcc, svm = lcc.set_params(random_state=0), make_pipeline(StandardScaler(), svm)
    scores, ratios = [], []
    for train, test in folds.split(X, y):
        seconds = cpu_seconds(lcc, X[train], y[train])
        svm.fit(X[train], y[train])
        scores.append([100 * model.score(X[test], y[test]) for model in (lcc, svm)])
        if not ratios:
            given = clone(lcc).set_params(**lcc.settings_)
            ratios.append(seconds / cpu_seconds(given, X[train], y[train]))
            row = lcc.settings_ | {"seconds": seconds, "over one fit": ratios[0]}
    ours, theirs = np.mean(scores, axis=0)
    target(f"{name}: points below the SVM", theirs - ours, at_most=3)
    target(f"{name}: choosing and fitting, over one fit", ratios[0], at_most=10)
    return {"table": name, "LCC": ours, "SVM": theirs} | row


def own_tables():
    for name in ("wine", "breast_cancer", "digits", "diabetes"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X, y
        units = 10 ** np.random.default_rng(0).uniform(-3, 3, X.shape[1])
        yield f"{name}, mixed units", X * units, y


def given_tables():
    for path in sys.argv[1:]:
        found = read_table(path)
        yield found.path.stem, found.numbers(found.columns[:-1]), found.text(found.columns[-1])


def few_labels():
    """Three labels of each digit, in five draws. The score is that of the other rows."""
    X, y = datasets.load_digits(return_X_y=True)
    scores = {"LCC": [], "1-NN": [], "LabelSpreading": [], "LabelSpreading, alpha=0.9": []}
    for seed in range(5):
        rng, marked = np.random.default_rng(seed), np.full(len(y), -1)
        for digit in range(10):
            marked[rng.choice(np.flatnonzero(y == digit), 3, replace=False)] = digit
        known = marked >= 0
        guesses = [
            wp.LCCClassifier(unlabeled=-1, random_state=seed).fit(X, marked).predict(X),
            KNeighborsClassifier(1).fit(X[known], y[known]).predict(X),
            LabelSpreading("knn").fit(X, marked).transduction_,
            LabelSpreading("knn", alpha=0.9, max_iter=500).fit(X, marked).transduction_,
        ]
        for found, guess in zip(scores.values(), guesses, strict=True):
            found.append(100 * np.mean((guess == y)[~known]))
    table([{"30 labels": name, "mean": np.mean(s), "least": min(s)} for name, s in scores.items()])
    lead = np.subtract(scores["LCC"], scores["1-NN"])
    target("LCC's least lead over 1-NN, in points", lead.min(), at_least=0)


with threadpool_limits(1):
    wp.LCCRegressor(max_iter=1).fit(np.eye(9), np.arange(9.0))  # loads Pyomo and the kernels
    table([compare(*case) for case in (given_tables() if sys.argv[1:] else own_tables())])
    if not sys.argv[1:]:
        few_labels()
