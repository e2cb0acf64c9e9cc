"""Kills runs at random moments, and resumes them until they finish.

It is a program of its own so that it can fork, which saves starting Python for every run.
"""

import os
import random
import signal
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import specimens
from jobs import CUBE, HUNG, network, questions

import conefold as cf
from conefold.formats import resuming
from conefold.formats.parquet import columns
from conefold.search import tasks, walker

columns._GROUP_BYTES, walker._STRETCH, tasks._POLL = 100_000, 5e-4, 2e-3
resuming.Checkpoint.is_due = True
NET = network(3, 12, 12, 12, 2, make=specimens.integer)


def in_child(call):
    if not (child := os.fork()):
        try:
            call()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child


def kill_until_done(call, checkpoint, rng):
    """The number of kills that came after a run had got further than the one before."""
    n_kills, before, patience = 0, None, 0.04
    while True:
        child = in_child(partial(call, workers=rng.choice([1, 2, 5])))
        patience *= 1.5  # so that it ends, however slow the machine is
        time.sleep(rng.uniform(0, patience))
        os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            assert code == 0
            return n_kills
        after = checkpoint.read_bytes() if checkpoint.exists() else None
        n_kills, patience = (
            (n_kills + 1, patience / 1.6) if after != before else (n_kills, patience)
        )
        before = after


def main(folder):
    signal.alarm(4 * HUNG)
    rng, jobs = random.Random(0), questions(NET, CUBE)
    for name in ("regions", "level", "union"):
        whole, path = folder / "whole.parquet", folder / f"{name}.parquet"
        jobs[name].write(whole, workers=1)
        checkpoint = folder / f"{name}.parquet.unfinished/checkpoint"
        print(kill_until_done(partial(jobs[name].write, path, resume=True), checkpoint, rng))
        assert path.read_bytes() == whole.read_bytes(), name
        assert not checkpoint.parent.exists()
    net, checkpoint = network(3, 20, 20, 20, 1), folder / "count"
    count, expected = partial(cf.count_regions, net, checkpoint=checkpoint), cf.count_regions(net)
    print(kill_until_done(count, checkpoint, rng))
    assert count(timeout=0) == expected


if __name__ == "__main__":
    main(Path(sys.argv[1]))
