"""Start from a constructed network with zero loss, and let PyTorch adapt it to new data."""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import make_circles

import conefold as cf

X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
built = cf.construct.enclosed(X, y, dtype="float32")
drifted = X @ [[1.25, 0.3], [0.0, 0.85]] + [0.2, 0.0]

module = built.to_torch()
optimiser = torch.optim.Adam(module.parameters(), lr=0.01)
for _ in range(150):
    optimiser.zero_grad()
    logits = module.logits(torch.tensor(drifted))
    torch.nn.functional.cross_entropy(logits, torch.tensor(y)).backward()
    optimiser.step()
tuned = cf.load(module)

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
stages = {"Built": (built, X), "The data drift": (built, drifted), "Fine-tuned": (tuned, drifted)}
for ax, (title, (net, data)) in zip(axes, stages.items(), strict=True):
    cf.plot(cf.boundary(net, cf.Box(-1.7, 1.7)), ax, points=data, labels=y).get_legend().remove()
    ax.set(title=f"{title}: {(net.predict(data) == y).mean():.0%} right", xlabel="", ylabel="")
figure.savefig("fine_tuning.png")
