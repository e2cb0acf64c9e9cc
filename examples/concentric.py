"""One cone in one added dimension separates concentric classes, with no training."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

import conefold as cf

X, y = make_circles(160, noise=0.03, factor=0.25, random_state=0)
net = cf.construct.concentric(X, y)
cone = net.cones[0]
assert np.allclose(cone.project(X[y == 1]), cone.apex)
assert np.array_equal(net.predict(X), y)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
lifted = cf.plot(cone, left, points=X, labels=y)
lifted.set_title("The inner class lands on the apex")
cf.plot(cf.boundary(net, cf.Box(-1.3, 1.3)), right, points=X, labels=y)
for ax in (lifted, right):
    ax.get_legend().remove()
figure.savefig("concentric.png")
