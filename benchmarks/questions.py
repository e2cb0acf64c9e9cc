"""Time preimages, ranges, verification and nearest counterfactuals, and print Markdown tables.

    python benchmarks/questions.py [preimages] [ranges] [verdicts] [nearest]

All but the breast cancer network come from ../shared. Searches use every core.
"""

import csv
import math
import runpy
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import workloads
from run import header, row

import conefold as cf

PUBLIC = workloads.SHARED / "public"
PATIENCE = 10  # seconds for one point of `nearest`, for conefold and for HiGHS
POINTS = 3


class Timing(NamedTuple):
    answer: Any
    seconds: float
    cpu: float

    @property
    def cells(self):
        return f"{self.seconds:.2f}", f"{self.cpu:.2f}"


def timed(job, *arguments, **options):
    started, used = time.perf_counter(), time.process_time()
    answer = job(*arguments, **options)
    return Timing(answer, time.perf_counter() - started, time.process_time() - used)


def read(name):
    weights, biases, lower, upper = workloads.read(name)
    return cf.Network.from_arrays(weights, biases), cf.Box(lower, upper)


def warm_up(ask):
    """Load the kernels of both kinds of cell and their bounds, so that no figure holds that."""
    rng = np.random.default_rng(0)
    for size in (3, 6):
        weights = [rng.normal(size=shape) for shape in ((28, size), (2, 28))]
        ask(cf.Network.from_arrays(weights, [rng.normal(size=28), 0]), cf.Box(-0.1, 0.1))


def preimages():
    def shares(found):
        return [each.share() for each in found]

    warm_up(lambda net, box: shares([cf.preimage(net, cf.wins(k), box) for k in (0, 1)]))
    header("Preimages", "Question", "Parts", "Share", "Seconds", "CPU seconds")
    net, box = cf.load(PUBLIC / "onnx/cartpole.onnx"), read("cartpole")[1]
    run = timed(lambda: (found := cf.preimage(net, cf.wins(0), box), found.share()))
    row(
        "cartpole, action 0, with its share",
        f"{len(run.answer[0]):,}",
        f"{run.answer[1]:.6f}",
        *run.cells,
    )

    net = cf.load(PUBLIC / "nnet/HCAS_rect_v6_pra0_tau00_25HU_3000.nnet")
    run = timed(lambda: (found := cf.class_preimages(net), shares(found)))
    found, each = run.answer
    listed = f"{', '.join(f'{share:.6f}' for share in each)}; 1 − sum = {1 - math.fsum(each):.0e}"
    row("HCAS, all advisories, with their shares", f"{sum(map(len, found)):,}", listed, *run.cells)

    net, box = read("lunar-8")
    run = timed(lambda: (found := cf.preimage(net, cf.wins(1), box), found.polyhedra()))
    estimate = "{:.4f} by sampling ({:.4f} to {:.4f})".format(*run.answer[0].estimate_share())
    row("lunar-8, action 1, with all polyhedra", f"{len(run.answer[1]):,}", estimate, *run.cells)


def ranges():
    warm_up(lambda net, box: (cf.output_range(net, box), cf.lipschitz(net, box)))
    columns = (
        "Range of output 0",
        "All ranges, s",
        "CPU s",
        "Lipschitz constant",
        "Seconds",
        "CPU s",
    )
    header("Ranges and Lipschitz constants", "Workload", *columns)
    for name in ("cartpole", "solid-hcas", "acas-1_1-prop1", "square-8"):
        span, slope = (timed(ask, *read(name)) for ask in (cf.output_range, cf.lipschitz))
        first = f"{span.answer.lower[0]:.5g} to {span.answer.upper[0]:.5g}"
        row(name, first, *span.cells, f"{slope.answer.value:.5g}", *slope.cells)


def verdicts():
    warm_up(lambda net, box: cf.verify(net, domain=box, unsafe=cf.Box(1e3, np.inf)))
    folder, runs = PUBLIC / "acasxu", {}
    with (folder / "verdicts.csv").open() as lines:
        for model, spec, expected in list(csv.reader(lines))[1:]:
            run = timed(cf.verify, folder / model, folder / spec, timeout=120)
            if run.answer.status not in (expected, "timeout"):
                sys.exit(f"{model} with {spec}: {run.answer.status}, but it is {expected}")
            runs[int(spec.split("_")[1].split(".")[0]), "_".join(model.split("_")[2:4])] = run

    columns = "sat", "unsat", "timeout", "Seconds", "CPU seconds", "Slowest network", "Its seconds"
    header("ACAS Xu, with reading the files", "Property", *columns)
    for number in [*sorted({number for number, _ in runs}), "all"]:
        own = {key: run for key, run in runs.items() if number in (key[0], "all")}
        statuses = [run.answer.status for run in own.values()]
        total = Timing(None, *np.sum([run[1:] for run in own.values()], axis=0))
        slowest = max(own, key=lambda key: own[key].seconds)
        counts = (str(statuses.count(status)) for status in columns[:3])
        row(str(number), *counts, *total.cells, slowest[1], own[slowest].cells[0])


def counterfactual_cases():
    """Each network's name, the network, points to start from, and the features' ranges."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.neural_network import MLPClassifier

    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = MLPClassifier((24, 12), max_iter=2000, random_state=0).fit(X, y)
    yield "breast cancer, 30-24-12-1", cf.load(model), X[:: len(X) // POINTS], cf.Box.enclosing(X)
    if PUBLIC.is_dir():
        X = np.random.default_rng(0).uniform(-0.1, 0.1, (POINTS, 30))
        net = cf.load(PUBLIC / "onnx/safenlp_medical.onnx.gz")
        yield "safenlp_medical, 30-128-2, random points", net, X, cf.Box(-1, 1)
        X = np.loadtxt(PUBLIC / "mnist_first_100.csv", delimiter=",", usecols=range(1, 785)) / 255
        yield "mnist2x10, 784-10-10-10", cf.load(PUBLIC / "onnx/mnist2x10.onnx"), X, cf.Box(0, 1)


def by_big_m(net, x, box, norm):
    """The distance from one program for each rival class, or None if they take too long."""
    big_m = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "big_m.py"))
    scores = np.eye(net.n_classes, net.n_outputs, net.n_outputs - net.n_classes)
    own, deadline, best = net.predict(x), time.perf_counter() + PATIENCE, math.inf
    for lead in np.delete(scores[own] - scores, own, axis=0):
        left = max(deadline - time.perf_counter(), 0)
        answer = big_m["nearest"](net, x, box, cf.Polyhedron([lead], 0), norm, timeout=left)
        if not answer.finished:
            return None
        best = min(best, answer.value)
    return best


def nearest():
    warm_up(lambda net, box: cf.nearest(net, np.zeros(net.n_inputs)))
    columns = "Solved", "Median s", "Total s", "CPU s", "HiGHS solved", "Total s", "CPU s", "Ratio"
    header(f"Nearest, {POINTS} points with at most {PATIENCE} s each", "Network", "Norm", *columns)
    for name, net, X, box in counterfactual_cases():
        for norm in (np.inf, 1, 2):
            ask = partial(cf.nearest, net, domain=box, norm=norm, timeout=PATIENCE)
            ours = [timed(ask, x) for x in X[:POINTS]]
            total = Timing(None, *np.sum([run[1:] for run in ours], axis=0))
            solved = sum(run.answer.status != "timeout" for run in ours)
            median = statistics.median(run.seconds for run in ours)
            rival = [""] * 4 if norm == 2 else beside_big_m(net, X[:POINTS], box, norm, ours)
            row(name, f"{norm:g}", str(solved), f"{median:.3f}", *total.cells, *rival)


def beside_big_m(net, X, box, norm, ours):
    theirs = [timed(by_big_m, net, x, box, norm) for x in X]
    solved = [(it.answer, own.answer) for it, own in zip(theirs, ours, strict=True) if it.answer]
    for distance, found in solved:
        if not found.lower_bound - 1e-4 <= distance <= found.distance + 1e-4:
            sys.exit(f"HiGHS finds the distance {distance}, and conefold {found}")
    total = Timing(None, *np.sum([run[1:] for run in theirs], axis=0))
    ratio = total.seconds / sum(run.seconds for run in ours)
    return str(len(solved)), *total.cells, f"{'over ' * (len(solved) < len(X))}{ratio:.1f}"


if __name__ == "__main__":
    sections = {section.__name__: section for section in (preimages, ranges, verdicts, nearest)}
    if not set(sys.argv[1:]) <= sections.keys():
        sys.exit(__doc__)
    for chosen in sys.argv[1:] or sections:
        if PUBLIC.is_dir() or chosen == "nearest":
            sections[chosen]()
        else:
            print(f"\n../shared is absent, so there are no {chosen} to time.")
