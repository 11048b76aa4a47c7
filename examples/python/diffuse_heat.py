"""Lets a warm spot spread in a cube, and compares it with the exact solution on finer and finer grids.

The faces across axis 0 are held at 0, axis 1 is periodic, and the faces across axis 2 are insulated.
"""

import numpy as np

import indwell

DURATION = 0.01  # with a diffusivity of 1

for cells in (16, 32, 64):
    spacing = 1 / cells
    z, y, x = np.ix_(
        np.arange(cells + 1) * spacing,  # fixed cells lie on the faces
        np.arange(cells) * spacing,
        (np.arange(cells) + 0.5) * spacing,  # an insulated face lies half a cell beyond the last one
    )
    start = np.sin(np.pi * z) * np.cos(2 * np.pi * y) * np.cos(np.pi * x)
    steps = cells**2 // 8
    rate = DURATION / steps / spacing**2

    later = indwell.stencil(start, heat=rate, steps=steps, boundary=("fixed", "periodic", "insulated"))

    exact = start * np.exp(-6 * np.pi**2 * DURATION)
    print(f"{cells} cells a side, {steps} steps: error {abs(later - exact).max():.2e}")
