"""One tool on one workload, in a process of its own so that its memory can be read.

    python contenders.py TOOL WORKLOAD

prints the regions, the best time of a few runs, and the resident memory before and at the peak.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import workloads


def conefold_count(workload, workers=1):
    import conefold as cf

    net = cf.Network.from_arrays(workload.weights, workload.biases)
    return cf.count_regions(net, cf.Box(workload.lower, workload.upper), workers=workers)


def conefold_regions(workload):
    """All regions; up to three dimensions, with every vertex placed in the domain."""
    import conefold as cf

    net = cf.Network.from_arrays(workload.weights, workload.biases)
    found = cf.regions(net, cf.Box(workload.lower, workload.upper), workers=1)
    return len(found.vertices() if len(workload.lower) <= 3 else found)


def regioncam(workload):
    from regioncam import Regioncam

    partition = Regioncam(1.0)  # the square [-1, 1]², which the first map takes to the box
    half, centre = (workload.upper - workload.lower) / 2, (workload.upper + workload.lower) / 2
    partition.linear(np.diag(half).astype(np.float32), centre.astype(np.float32))
    for index, (weight, bias) in enumerate(zip(workload.weights, workload.biases, strict=True)):
        if index:
            partition.relu()
        partition.linear(weight.T.astype(np.float32), bias.astype(np.float32))
    return partition.num_faces


def affinitree(workload):
    with warnings.catch_warnings(action="ignore"):  # it would like PyTorch, which is not used here
        from affinitree import AffFunc, AffTree, Architecture, Polytope, builder

    size = len(workload.lower)
    layers = Architecture(size)
    for index, (weight, bias) in enumerate(zip(workload.weights, workload.biases, strict=True)):
        if index:
            layers.relu()
        layers.linear(AffFunc.from_mats(weight, bias))
    box = Polytope.hyperrectangle(size, list(zip(workload.lower, workload.upper, strict=True)))
    return builder.from_layers(
        layers, AffTree.from_poly(box, AffFunc.identity(size))
    ).num_terminals()


TOOLS = {tool.__name__: tool for tool in (conefold_count, conefold_regions, regioncam, affinitree)}


def megabytes(field):
    """A figure from Linux's account of this process, or NaN elsewhere."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1000 for line in lines if line.startswith(field)), np.nan)


def measure(tool, workload):
    # A one-unit network of the same dimension loads the tool's code before the clock starts.
    tool(workload._replace(weights=[workload.weights[0][:1], np.eye(1)], biases=[np.zeros(1)] * 2))
    before, times = megabytes("VmRSS"), []
    while len(times) < 7 and sum(times) < 5:
        started = time.perf_counter()
        regions = tool(workload)
        times.append(time.perf_counter() - started)
        if len(times) == 1:
            peak = megabytes("VmHWM")
    return {"regions": regions, "seconds": min(times), "before": before, "peak": peak}


if __name__ == "__main__":
    print(json.dumps(measure(TOOLS[sys.argv[1]], workloads.read(sys.argv[2]))))
