"""Operands for the matrix product's tests, and their float64 reference."""

import numpy as np

from indwell._arrays import on_host

SHAPES = [
    ((37, 53), (53, 29)),
    ((1, 1), (1, 1)),
    ((7,), (7,)),
    ((7,), (7, 3)),
    ((3, 7), (7,)),
    ((7,), (2, 4, 7, 3)),
    ((2, 4, 3, 7), (7,)),
    ((2, 4, 3, 7), (2, 4, 7, 5)),
    ((2, 1, 3, 7), (4, 7, 5)),
    ((0, 7), (7, 3)),
    ((3, 0), (0, 5)),
    ((0,), (0,)),
    ((4, 0, 3, 7), (1, 7, 5)),
]


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def random_shapes(rng):
    """Two shapes that NumPy can multiply."""
    rows, depth, cols = rng.choice([0, 1, 2, 5, 17, 40], 3, p=[0.05, 0.15, 0.2, 0.2, 0.2, 0.2])
    batch = rng.integers(1, 4, rng.integers(5))

    def shape(*matrix):
        if rng.random() < 0.15:
            return (depth,)
        own = np.where(rng.random(len(batch)) < 0.3, 1, batch)
        return (*own[rng.integers(2) :], *matrix)

    return shape(rows, depth), shape(depth, cols)


def scattered(rng, shape, may_repeat=False):
    """A view whose axes are shuffled, stepped, reversed or broadcast, with NaN in its gaps."""
    rank = len(shape)
    plain = rng.random() < 0.3
    order = np.arange(rank) if plain else rng.permutation(rank)
    steps = [1] * rank if plain else rng.choice([1, 1, -1, 2, -3], rank)
    stored = [min(extent, 1) if may_repeat and rng.random() < 0.1 else extent for extent in shape]
    base = np.full([stored[axis] * abs(steps[axis]) for axis in order], np.nan, np.float32)
    view = base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = rng.standard_normal(view.shape)
    return np.broadcast_to(view, shape) if may_repeat else view


def assert_product(product, a, b, alpha=1.0, added=0.0):
    """Holds `product` to float32's worst-case rounding of `alpha * a @ b + added`."""
    product = np.asarray(on_host(product))
    a, b, added = (np.asarray(on_host(array), np.float64) for array in (a, b, added))
    exact = alpha * (a @ b) + added
    assert (product.dtype, product.shape) == (np.float32, np.shape(exact))
    bound = (a.shape[-1] + 4) * 2.0**-24 * (abs(alpha) * (abs(a) @ abs(b)) + abs(added))
    assert (abs(product - exact) <= bound).all()
