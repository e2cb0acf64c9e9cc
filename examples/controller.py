"""From which states does a neural controller bring a cart to its goal in so many steps?"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PolyCollection
from sklearn.neural_network import MLPRegressor

import conefold as cf

# The controller imitates a linear law with a limited force.
states = cf.Box([-4, -2.5], [4, 2.5])  # position and speed
X = np.random.default_rng(0).uniform(states.lower, states.upper, (500, 2))
model = MLPRegressor(hidden_layer_sizes=[8], solver="lbfgs", tol=1e-3, random_state=0)
controller = cf.load(model.fit(X, np.clip(X @ [-0.6, -1.1], -1, 1)))

plant = cf.Layer([[1, 1, 0.5], [0, 1, 1]], slope=1)  # (position, speed, force) to the next state
loops = [controller.with_inputs().then(plant)]
while len(loops) < 5:
    loops.append(loops[-1].then(loops[0]))

figure, ax = plt.subplots(figsize=(8.5, 4.6), layout="constrained")
goal = cf.Box(-0.2, 0.2)
for n_steps, loop in enumerate(loops, start=1):
    found = cf.preimage(loop, goal, states)
    parts = PolyCollection([part.vertices for part in found], zorder=-n_steps)
    parts.set(facecolor=plt.cm.viridis(1.2 - n_steps / 5), edgecolor="white", linewidth=0.3)
    parts.set_label(f"step {n_steps}: {found.share():.1%} of the states")
    ax.add_collection(parts)
ax.add_patch(plt.Rectangle((-0.2, -0.2), 0.4, 0.4, fill=False, label="the goal"))
ax.set(xlim=(-4, 4), ylim=(-2.5, 2.5), xlabel="position", ylabel="speed")
ax.set_title("States that are in the goal after each step")
figure.legend(loc="outside right upper", frameon=False)
figure.savefig("controller.png")
