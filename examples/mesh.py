"""The surface that a network has learnt, as a watertight mesh with no grid behind it."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neural_network import MLPRegressor

import conefold as cf

X = np.random.default_rng(0).uniform([-1.6, -1.6, -0.8], [1.6, 1.6, 0.8], (3000, 3))
distance = np.hypot(np.hypot(X[:, 0], X[:, 1]) - 1, X[:, 2]) - 0.4  # from a torus, with a sign
model = MLPRegressor(hidden_layer_sizes=[32, 32], learning_rate_init=0.01, tol=1e-5, random_state=0)
model.fit(X, distance)

surface = cf.boundary(model, cf.Box(-1.6, 1.6), level=0)
surface.save("torus.ply")
assert surface.is_watertight
assert surface.euler_characteristic == 0  # it has one handle

figure = plt.figure(figsize=(7, 4.4))
ax = figure.add_axes((0, 0, 1, 0.94), projection="3d", elev=42)
ax.plot_trisurf(*surface.vertices.T, triangles=surface.faces, color="#56b4e9", antialiased=False)
ax.set_box_aspect(np.ptp(surface.vertices, axis=0), zoom=1.55)
ax.set_axis_off()
figure.suptitle(f"{len(surface):,} flat pieces enclose a volume of {surface.enclosed_volume():.2f}")
figure.savefig("mesh.png")
