"""A ReLU layer projects its input onto its cone, and is affine from there on."""

import matplotlib.pyplot as plt
import numpy as np

import conefold as cf

cone = cf.Cone.from_edges([-0.3, -0.2], [[1, 0.25], [0.3, 1]])
angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
X = 1.5 * np.column_stack([np.cos(angles), np.sin(angles)])
outputs = cf.Network([cone.layer])(X)
assert np.allclose(outputs, cone.coordinates(cone.project(X)))

units_on = np.array(["none", "unit 0", "unit 1", "both"])[(outputs > 0) @ [1, 2]]
figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 4.4), layout="constrained")
cf.plot(cone, left, points=X, labels=units_on).get_legend().remove()
cf.plot(cone.orthant, right, points=outputs, labels=units_on).set_title("The layer's outputs")
right.get_legend().set_title("Units on")
figure.savefig("projection.png")
