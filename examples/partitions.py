"""The signs of a layer's n units cut space into 3ⁿ sectors."""

import matplotlib.pyplot as plt

import conefold as cf

flat = cf.Cone.from_edges([0, 0], [[1, 0.2], [0.4, 1]])
solid = cf.Cone.from_edges([0, 0, 0], [[1, 0.2, 0], [0.1, 1, 0.1], [0, 0.2, 1]])
colours = ["#999999", "#e69f00", "#009e73", "#0072b2"]  # by the number of units that are on

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
for ax, cone, dimension in zip(axes, [flat, solid, solid], [2, 2, 3], strict=True):
    sectors = cone.sectors.of_dimension(dimension)
    for sector in sectors:
        n_on = sum(sign > 0 for sign in sector.signs)
        ax = cf.plot(sector, ax, colour=colours[n_on], window=cf.Box(-1, 1))
    ax.set_title(f"{sectors.count} of the {cone.sectors.count} sectors have dimension {dimension}")
figure.savefig("partitions.png")
