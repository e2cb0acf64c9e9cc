"""The volume of a domain, and of the cells that a search has yet to visit."""

import math

import numpy as np

from conefold.errors import InputError
from conefold.network import Layer, Network
from conefold.queries import geometry
from conefold.queries.faces import Faces
from conefold.queries.problem import Problem
from conefold.search.records import Batch, Goal, Request
from conefold.search.tasks import Search
from conefold.search.walker import Task


def domain_face(problem: Problem) -> Faces:
    """The domain itself, which is the one region of a network without a bend."""
    level = Network([Layer(np.zeros((1, problem.network.n_inputs)), slope=1.0)])
    plain = Problem(level, problem.domain, problem.flat)
    return Faces.of_regions(plain, plain.layout.pack(np.zeros((1, 0), bool)))


def domain_volume(problem: Problem) -> float:
    """In the domain's own dimension. An unbounded domain is refused."""
    flat = problem.flat
    is_box = not (len(flat.walls) or flat.ties[:, :-1].any())
    volume = float(np.prod(flat.upper - flat.lower) if is_box else domain_face(problem).measures[0])
    if volume == math.inf:
        raise unbounded_domain()
    return volume


def unbounded_domain() -> InputError:
    return InputError(
        "the domain is unbounded, so nothing is a share of it or can be drawn from it uniformly; "
        "give a bounded domain, such as Box(lower, upper) (--box)"
    )


def volume_of_tasks(problem: Problem, tasks: list[Task]) -> float:
    search = Search(problem.job(Request(Goal.TASKS, measure=True)), 1, tasks=tasks)
    measures = Batch.join(list(search.batches())).table["measure"]
    return math.fsum(measures) * geometry.volume_factor(problem)
