"""A layer's cone. Its edges are the basis dual to the rows of the weight."""

import matplotlib.pyplot as plt
import numpy as np

import conefold as cf

flat = cf.Cone([[1.0, -0.4], [-0.3, 1.0]], [-0.2, 0.1])
solid = cf.Cone([[1.0, 0.0, 0.5], [-0.5, 0.9, 0.5], [-0.5, -0.9, 0.5]])
assert np.allclose(solid.weight @ solid.edges.T, np.eye(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
cf.plot(flat, left).set_title("Each row is normal to the other edge")
for index, row in enumerate(flat.weight):
    left.arrow(*flat.apex, *row, width=0.015, head_width=0.09, color="#d55e00", zorder=5)
    left.text(*flat.apex + 1.35 * row, f"$a_{index}$", color="#d55e00", size=13, ha="center")
cf.plot(solid, right).set_title("Three units on three inputs")
figure.savefig("dual_basis.png")
