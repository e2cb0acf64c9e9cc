"""Measure conefold beside its yardstick and peers, and print Markdown tables.

    python benchmarks/run.py [counting] [threads] [peers] [starting]

Run it on an idle machine. Compare times only within one run; each is the best of a few.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import contenders
import workloads

YARDSTICK = workloads.SHARED / "tools" / "yardstick.py"
PEERS = {
    "regioncam": ["plane-small", "plane-acas", "plane-mnist", "plane-random"],
    "affinitree": ["plane-small", "solid-small", "wide-20"],
}


def timed(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def race(*jobs):
    """Each job's (answer, best seconds). They take turns, so a slow spell hits them all."""
    rounds = []
    while len(rounds) < 2 or (len(rounds) < 9 and sum(t for r in rounds for _, t in r) < 8):
        rounds.append([job() for job in jobs])
    return [min(results, key=lambda result: result[1]) for results in zip(*rounds, strict=True)]


def counter(name, workers):
    return partial(timed, partial(contenders.conefold_count, workloads.read(name), workers))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, *cells):
    print(f"\n## {title}\n")
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def present(*names):
    return [name for name in names if name in workloads.names()]


def counting():
    yardstick = runpy.run_path(str(YARDSTICK))["measure"] if YARDSTICK.exists() else None
    header("Counting on one core", "Workload", "Regions", "conefold, s", "Yardstick, s", "Ratio")
    ratios = []
    for name in workloads.names():
        if yardstick is None or len(workloads.read(name).lower) > 32:  # past the yardstick's limit
            [(regions, ours)] = race(counter(name, 1))
            row(name, f"{regions:,}", f"{ours:.3f}", "", "")
            continue
        rival = partial(yardstick, workloads.REFERENCE / f"{name}.npz")
        (regions, ours), (expected, theirs) = race(counter(name, 1), rival)
        if regions != expected:
            sys.exit(f"{name}: conefold counts {regions} regions and the yardstick {expected}")
        ratios += [ours / theirs] * (theirs > 0.05)
        row(name, f"{regions:,}", f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")
    if ratios:
        print(
            f"\nWhere the yardstick takes over 0.05 s, the ratio is at most {max(ratios):.2f} "
            f"and its geometric mean is {statistics.geometric_mean(ratios):.2f}."
        )


def threads():
    header("Threads", "Workload", "One, s", "Two, s", "Speed-up", "Peak memory on one, MB")
    for name in present("plane-deep", "solid-bunny") or ["solid-random"]:
        (_, one), (_, two) = race(counter(name, 1), counter(name, 2))
        peak = in_own_process("conefold_count", name)["peak"]
        row(name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", f"{peak:.0f}")


def in_own_process(tool, name):
    command = [sys.executable, contenders.__file__, tool, name]
    alone = os.environ | {"RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.run(command, env=alone, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])  # a peer may chatter first


def peers():
    columns = "Tool", "Regions", "Seconds", "Slower by", "Peak memory, MB", "Of which for the job"
    header("All regions on one core", "Workload", *columns)
    for name in present(*dict.fromkeys(name for names in PEERS.values() for name in names)):
        rivals = [tool for tool, names in PEERS.items() if name in names and find_spec(tool)]
        results = {tool: in_own_process(tool, name) for tool in ["conefold_regions", *rivals]}
        for tool, result in results.items():
            ratio = result["seconds"] / results["conefold_regions"]["seconds"]
            memory = f"{result['peak']:.0f}", f"{result['peak'] - result['before']:.0f}"
            times = f"{result['seconds']:.4f}", f"{ratio:.1f}"
            row(name, tool.removesuffix("_regions"), f"{result['regions']:,}", *times, *memory)


def starting():
    import conefold as cf

    header("Whole processes", "Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        workload, model = workloads.read("plane-small"), Path(folder, "model.onnx")
        cf.Network.from_arrays(workload.weights, workload.biases).save(model)
        cf.load(model).save(model.with_suffix(".npz"))

        def conefold(command):
            arguments = [sys.executable, "-m", "conefold", *command.split()]
            empty_cache = os.environ | {"NUMBA_CACHE_DIR": folder}
            options = {"cwd": folder, "env": empty_cache, "capture_output": True, "check": True}
            return timed(partial(subprocess.run, arguments, **options))

        for cell in ("vertices", "simplex"):
            command = f"regions model.npz --box=-1:1 --cell {cell}"
            row(f"`conefold {command}`, the first time", f"{conefold(command)[1]:.1f}")
        for command in (
            "--help",
            "regions model.npz --box=-1:1",
            "regions model.onnx --box=-1:1",
            "boundary model.npz --box=-1:1 --out picture.png",
            "boundary model.onnx --box=-1:1 --out picture.png",
        ):
            [(_, seconds)] = race(partial(conefold, command))
            row(f"`conefold {command}`", f"{seconds:.2f}")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (counting, threads, peers, starting)}
    if not set(sys.argv[1:]) <= sections.keys():
        sys.exit(__doc__)
    if not workloads.REFERENCE.is_dir():
        print("../shared is absent, so these are random networks, and there is no yardstick.")
    for chosen in sys.argv[1:] or sections:
        sections[chosen]()
