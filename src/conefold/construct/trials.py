"""How well a classifier does on rows that it has not seen."""

import warnings

import numpy as np
from sklearn.base import clone

from conefold.arrays import Floats, Integers
from conefold.construct.classifier import ConeClassifier

_FOLDS = 5
_ENOUGH_ROWS = 1000  # the trials stop once so many are tested


def held_out_hits(model: ConeClassifier, points: Floats, labels: Integers) -> list[bool]:
    """For some rows, whether a model like this one gets them right without having seen them."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    shuffled = shuffled[np.bincount(labels)[labels[shuffled]] > 1]  # a class needs its only row
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    trial = clone(model).set_params(max_units=2 * model.max_units)  # it may come out larger
    hits: list[bool] = []
    for held in (by_class[fold::_FOLDS] for fold in range(_FOLDS)):
        if len(held) and len(hits) < _ENOUGH_ROWS:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the fit on all rows has given them
                trial.fit(np.delete(points, held, axis=0), np.delete(labels, held))
            hits += (trial.predict(points[held]) == labels[held]).tolist()
    return hits
