"""Regions over the course of training: the folds gather where the boundary has to bend."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.neural_network import MLPClassifier

import conefold as cf

X, y = make_moons(200, noise=0.12, random_state=0)
X -= X.mean(axis=0)
model = MLPClassifier([16, 16], learning_rate_init=0.01, random_state=0)
box = cf.Box(-2, 2)

figure, axes = plt.subplots(1, 4, figsize=(12, 3.3), layout="constrained")
panels = dict(zip([1, 20, 60, 300], axes, strict=True))
for step in range(1, max(panels) + 1):
    model.partial_fit(X, y, classes=[0, 1])
    if ax := panels.get(step):
        regions = cf.regions(model, box)
        cf.plot(regions, ax, shade="class", points=X, labels=y).get_legend().remove()
        cf.plot(cf.boundary(model, box), ax, fill=False)
        ax.set(title=f"Step {step}: {len(regions)} regions", xlabel="", ylabel="")
        ax.set(xticks=[], yticks=[])
figure.savefig("training.png")
