"""Solves -laplacian(u) = f in a cube by Jacobi's method, and compares u with the exact solution.

A step makes each cell the mean of its six neighbours, plus spacing**2 * f / 6. The faces are held at 0.
"""

import numpy as np

import indwell

for cells in (8, 16, 32):
    spacing = 1 / cells
    wave = np.sin(np.pi * np.linspace(0, 1, cells + 1))
    exact = wave[:, None, None] * wave[:, None] * wave
    f = 3 * np.pi**2 * exact

    u, info = indwell.stencil(
        np.zeros_like(f), heat=1 / 6, source=spacing**2 * f / 6, until=1e-9, return_info=True
    )

    print(f"{cells} cells a side, {info['steps']} steps: error {abs(u - exact).max():.2e}")
