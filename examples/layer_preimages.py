"""What a layer maps to a point or a set. Whatever touches a face reaches back to infinity."""

import matplotlib.pyplot as plt

import conefold as cf

cone = cf.Cone.from_edges([0, 0], [[1, 0.25], [0.4, 1]])
points = {"#cc79a7": [0, 0], "#d55e00": [1.5, 0], "#009e73": [0, 1], "#e69f00": [1, 1]}
sets = {"#d55e00": cf.Box([1, 0], [1.8, 0.6]), "#009e73": cf.cones.Ball([0.3, 1.3], 0.6)}

figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, outputs in zip(axes, [points, sets], strict=True):
    for colour, target in outputs.items():
        cf.plot(cone.preimage(target), ax, colour=colour, window=cf.Box(-2, 2.6))
axes[0].set_title("Preimages of four points")
axes[1].set_title("Preimages of a box and of a disc")
figure.savefig("layer_preimages.png")
