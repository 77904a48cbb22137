"""Seeded tables with known true effects."""

import numpy as np
import pandas as pd
from scipy.special import expit

BACK_DOOR = "Z -> X -> Y; Z -> Y"
FRONT_DOOR = "X -> M -> Y; X <-> Y"
INSTRUMENT = "Z -> X -> Y; X <-> Y"


def build_count_table(columns, *rows):
    """Return a table of `rows`, whose last cell is a count, in a column `n`."""
    return pd.DataFrame(rows, columns=[*columns, "n"])


def build_kidney_stone_table():
    """Charig and others (1986): Z is the stone's size, X is open surgery, and Y is success."""
    cells = [("small", 1, 81, 6), ("small", 0, 234, 36), ("large", 1, 192, 71), ("large", 0, 55, 25)]
    return build_count_table(
        "ZXY", *((z, x, y, n) for z, x, successes, failures in cells for y, n in ((1, successes), (0, failures)))
    )


def build_vitamin_a_table():
    """Sommer and Zeger (1991): Z is being offered the vitamin, X taking it, and Y survival."""
    cells = [(0, 0, 0, 74), (0, 0, 1, 11514), (1, 0, 0, 34), (1, 0, 1, 2385), (1, 1, 0, 12), (1, 1, 1, 9663)]
    return build_count_table("ZXY", *cells)


def simulate_nonlinear_confounding(row_count=4000, seed=0, selection=1.0):
    """Z is a continuous confounder with a quadratic effect on Y. The ATE is 2, and the CATE is 2 + Z."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=row_count)
    x = (rng.random(row_count) < expit(selection * z)).astype(int)
    return pd.DataFrame({"Z": z, "X": x, "Y": 2 * x + 3 * z + z**2 + x * z + rng.normal(size=row_count)})


def simulate_continuous_treatment(row_count=4000, seed=0, curvature=0.0):
    """X is continuous, with E[Y | do(x)] = 2 x + curvature x²."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=row_count)
    x = z + rng.normal(size=row_count)
    return pd.DataFrame({"Z": z, "X": x, "Y": 2 * x + curvature * x**2 + 3 * z + rng.normal(size=row_count)})


def simulate_instruments(row_count=4000, seed=0, strength=1.0):
    """Z and W are instruments, neither centered nor coded 0 and 1. X has a latent confounder, and the slope 2."""
    rng = np.random.default_rng(seed)
    confounder, z, w = rng.normal(size=row_count), rng.choice([3, 8], row_count), rng.normal(5, 1, row_count)
    x = strength * (z / 5 + w) + confounder + rng.normal(size=row_count)
    return pd.DataFrame({"Z": z, "W": w, "X": x, "Y": 50 + 2 * x + 3 * confounder + rng.normal(size=row_count)})


def simulate_frontdoor(row_count=4000, seed=0):
    """M is a continuous mediator, and X and Y have a latent confounder. The ATE is 2."""
    rng = np.random.default_rng(seed)
    confounder = rng.normal(size=row_count)
    x = (rng.random(row_count) < expit(2 * confounder)).astype(int)
    m = x + rng.normal(size=row_count)
    return pd.DataFrame({"X": x, "M": m, "Y": 2 * m + 3 * confounder + rng.normal(size=row_count)})
