"""A report read back without a browser, and the networks that the tests report on."""

import base64
import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import specimens

HOSTILE = '</script><img src=x onerror="alert(1)">&amp;'


def random_net(*widths, seed=0, **described):
    return replace(specimens.random(np.random.default_rng(seed), list(widths)), **described)


class Page(HTMLParser):
    """`text` is what a reader sees, `tags` are all elements, `drawings` the figures' numbers."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.drawings = "", [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        tag, attributes = self.tags[-1] if self.tags else ("", {})
        if attributes.get("type") == "application/json":
            kind = self.tags[-2][1]["class"]
            self.drawings.setdefault(kind, []).append(json.loads(data, object_hook=_unpack))
        elif tag not in ("script", "style"):
            self.text += data


def _unpack(value):
    if "base64" not in value:
        return value
    return np.frombuffer(base64.b64decode(value["base64"]), value["dtype"])


def places(drawing, key):
    """(n, axes): one of a drawing's arrays of positions, in the coordinates of its axes."""
    lower, upper = np.array(drawing["lower"]), np.array(drawing["upper"])
    shares = drawing[key].reshape(-1, len(lower)) / np.iinfo(drawing[key].dtype).max
    return lower + shares * (upper - lower)


def polygons(drawing):
    return np.split(places(drawing, "corners"), np.cumsum(drawing["counts"])[:-1])


def inputs(drawing, points):
    """The network's inputs at points of a plane."""
    return drawing["origin"] + points @ drawing["directions"].reshape(points.shape[1], -1)


def area(corners):
    x, y = corners.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def signs(net, X):
    """For each layer that bends, (n, units): which are on, by a plain forward pass."""
    found = []
    for layer in net.layers:
        unbent = X @ layer.weight.T + layer.bias
        found += [(unbent > 0)[:, layer.can_cut]] if layer.can_cut.any() else []
        X = layer(X)
    return found
