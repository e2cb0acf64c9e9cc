"""What a grid plot misses: the small islands in which a network has learnt rows by heart."""

import matplotlib.pyplot as plt
import numpy as np
from contourpy import contour_generator
from sklearn.datasets import make_moons

import conefold as cf

X, y = make_moons(200, noise=0.28, random_state=0)
net = cf.ConeClassifier().fit(X, y).network_
box = cf.Box.enclosing(X, margin=0.05)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")

across, up = np.meshgrid(*np.linspace(box.lower, box.upper, 100).T)
classes = net.predict(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
n_seen = len(contour_generator(across, up, classes).lines(0.5))
left.contourf(across, up, classes, [-1, 0.5, 2], colors=["#0072b2", "#e69f00"], alpha=0.35)
left.contour(across, up, classes, [0.5], colors="black", linewidths=1)
left.set(title=f"Curves on a 100 × 100 grid: {n_seen}", aspect="equal")

edge = cf.boundary(net, box)
cf.plot(edge, right).set(title=f"Curves of the exact boundary: {edge.n_components}")
right.set(xlabel="", ylabel="", aspect="equal")
right.get_legend().remove()
for component in range(edge.n_components):
    corners = edge.vertices[edge.faces[edge.face_components == component].ravel()]
    if np.ptp(corners, axis=0).max() < 0.1:
        right.plot(*corners.mean(axis=0), "o", markersize=11, fillstyle="none", color="#d55e00")
figure.savefig("grid_misses.png")
