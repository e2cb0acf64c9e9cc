"""The least change that makes a scikit-learn pipeline take a wine for another grower's."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import conefold as cf

wines = load_wine()  # measured by Forina and others; it comes with scikit-learn
X, names = wines.data, wines.feature_names
mlp = MLPClassifier([12], solver="lbfgs", alpha=1, max_iter=1000, random_state=0)
model = make_pipeline(StandardScaler(), mlp).fit(X, wines.target_names[wines.target])
wine, spread, seen = X[1], X.std(axis=0), cf.Box.enclosing(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
for norm, offset, colour in [(2, -0.2, "#999999"), (1, 0.2, "#d55e00")]:
    found = cf.nearest(model, wine, seen, norm=norm, scales=spread)
    assert model.predict([found.point]) != model.predict([wine])
    change = (found.point - wine) / spread
    left.barh(np.arange(len(names)) + offset, change, 0.4, color=colour, label=f"{norm}-norm")
left.set_yticks(range(len(names)), names)
left.set(title="The nearest wine of another class", xlabel="change, in standard deviations")
left.legend()

# The plane of the two features that change most under the 1-norm.
pair = np.argsort(-abs(change))[:2]
ranges = cf.Box.enclosing(X[:, pair], margin=0.05)
plane = cf.Slice.along(wine, pair, ranges, names=[names[index] for index in pair])
cf.plot(cf.boundary(model, plane), right)
right.plot(*wine[pair], "o", color="black")
right.annotate("", found.point[pair], wine[pair], arrowprops={"arrowstyle": "->", "linewidth": 2})
figure.savefig("counterfactual.png")
