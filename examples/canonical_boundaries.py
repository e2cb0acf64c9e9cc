"""With three independent units, a boundary is an affine image of one of these three."""

import matplotlib.pyplot as plt

import conefold as cf

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
for m, ax in enumerate(axes):
    boundary = cf.ShallowBoundary.canonical(3, m)  # m intersection values are negative
    assert boundary.n_pieces == 2**3 - 2**m
    cf.plot(boundary, ax)
figure.savefig("canonical_boundaries.png")
