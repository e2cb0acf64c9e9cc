"""Measure ConeClassifier beside MLPClassifier and SVC, and print Markdown tables.

    python benchmarks/classifiers.py [accuracy] [others] [size]

Times are CPU seconds for one fit, with one BLAS thread. The peers get standardised features.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from conefold import ConeClassifier

MODELS = {
    "cone": ConeClassifier(),
    "cone, 10% errors": ConeClassifier(max_training_error=0.1),
    "MLP": make_pipeline(StandardScaler(), MLPClassifier(max_iter=500, random_state=0)),
    "SVC": make_pipeline(StandardScaler(), SVC()),
}
TEST_ROWS = 5000


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, *cells):
    print(f"\n## {title}\n")
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def fitted(name, X, y):
    """The model, and the seconds that fitting took."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        model = clone(MODELS[name]).fit(X, y)
        return model, time.process_time() - started


@threadpool_limits.wrap(1)  # threads that spin on after scoring would be charged to the next fit
def compare(title, sets):
    peers = ["cone", "MLP", "SVC"]
    columns = [*(f"{name} %" for name in peers), *(f"{name} ms" for name in peers)]
    header(title, "Data", *columns, "MLP ÷ cone", "Units", "Training errors", "Off one-hot")
    fitted("cone", *datasets.make_moons(random_state=0))  # the first fit imports SciPy's solvers
    means = []
    for name, (X, y) in sets.items():
        scores, seconds, units, wrong, off = [], [], [], 0, 0.0
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            models, times = zip(*(fitted(peer, X[train], y[train]) for peer in peers), strict=True)
            scores.append([100 * model.score(X[test], y[test]) for model in models])
            seconds.append(times)
            cone, one_hot = models[0], y[train, None] == models[0].classes_
            units.append(cone.network_.n_units)
            wrong += np.count_nonzero(cone.predict(X[train]) != y[train])
            off = max(off, np.abs(cone.network_(X[train]) - one_hot).max())
        means.append(np.mean(scores, axis=0))
        times = 1000 * np.mean(seconds, axis=0)
        cells = [*(f"{score:.1f}" for score in means[-1]), *(f"{ms:,.0f}" for ms in times)]
        ratio = f"{times[1] / times[0]:.1f}×"
        row(name, *cells, ratio, f"{np.mean(units):,.0f}", str(wrong), f"{off:g}")
    row("mean", *(f"{score:.2f}" for score in np.mean(means, axis=0)), *[""] * 7)


def accuracy():
    sets = {
        name.replace("_", " "): getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "digits")
    }
    sets["moons"] = datasets.make_moons(1000, noise=0.15, random_state=0)
    sets["circles"] = datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=0)
    compare("Accuracy in five stratified folds", sets)


def others():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 10))
    digits, labels = datasets.load_digits(return_X_y=True)
    sets = {
        "overlapping clusters, 20 features": datasets.make_classification(1000, random_state=0),
        "digits, 5% wrong labels": (digits, with_wrong_labels(labels, 0.05)),
        "exclusive or, 8 useless features": (X, X[:, 0] * X[:, 1] > 0),
        "4 × 4 chequerboard": (X[:, :2], np.floor(2 * X[:, :2]).sum(axis=1) % 2),
        "a ball in 10 dimensions": datasets.make_hastie_10_2(1000, random_state=0),
    }
    compare("Other kinds of data", sets)


def with_wrong_labels(y, share):
    random, count = np.random.default_rng(0), y.max() + 1
    return (y + (random.random(len(y)) < share) * random.integers(1, count, len(y))) % count


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(name, count, share):
    """One fit, in a process of its own so that its memory can be told."""
    X, y = datasets.make_classification(
        count + TEST_ROWS, 50, n_informative=10, flip_y=0, random_state=0
    )
    model, seconds = fitted(name, X[:count], with_wrong_labels(y[:count], share))
    memory = peak_megabytes()
    units = f"{model.network_.n_units:,}" if hasattr(model, "network_") else ""
    return (
        f"{seconds:.1f}",
        f"{memory:,.0f}",
        units,
        f"{100 * model.score(X[count:], y[count:]):.1f}",
    )


def size():
    columns = "Wrong labels", "Model", "Seconds", "Peak MB of the process", "Units", "Test %"
    header("Time and memory with 50 features", "Rows", *columns)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for count in (2000, 20_000):
            for share in (0, 0.05):
                for name in MODELS:
                    cells = pool.submit(measure, name, count, share).result()
                    row(f"{count:,}", f"{share:.0%}", name, *cells)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, others, size)}
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"no table is called {unknown.pop()!r}; choose from {', '.join(tables)}")
    for name in sys.argv[1:] or tables:
        tables[name]()
