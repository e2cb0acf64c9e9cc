"""The boundary of one hidden layer is the preimage of the output's plane."""

import matplotlib.pyplot as plt
import numpy as np

import conefold as cf

cone = cf.Cone.from_edges([0, 0], [[1, 0.25], [0.4, 1]])
normal = np.array([0.7, 1.0])
net = cf.Network.from_arrays([cone.weight, [normal]], [cone.bias, -1])
boundary = cf.ShallowBoundary(net)
window = cf.Box(-1.5, 2.3)

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
cf.plot(cone.orthant, axes[0], window=window).set_title("1. The output's line cuts the orthant")
axes[0].axline(*np.diag(boundary.intersection_values), color="#cc79a7", linewidth=3)

cf.plot(boundary.piece([0, 1]), axes[1], colour="#cc79a7", window=window)
axes[1].set_title("2. The same cut, on the cone")

cf.plot(boundary, axes[2], window=window).set_title("3. Its ends run back along the edges")
figure.savefig("boundary_construction.png")
