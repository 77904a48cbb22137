"""The networks and tables that the benchmarks run on."""

import os
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import defendotron

REFERENCE = Path(os.environ.get("DEFENDOTRON_REFERENCE", Path(__file__).parents[2] / "shared" / "reference"))
AD_DECISIONS = ["Ad1", "Ad2"]
AD_UTILITY = {"S": {0: 0, 1: 1776, 2: 500}}
AD_GRAPH = "Ad1 -> G -> S; P -> G; Ad1 -> S; Ad2 -> F -> S; A -> F; P -> T; A -> T; A -> H -> I"

_TEMPORARY_DIRECTORY = TemporaryDirectory()


@cache
def get_network_path(name):
    """The BIF file of a public network, or of the bundled stand-in for "ads"."""
    if name == "ads":
        path = Path(_TEMPORARY_DIRECTORY.name, "ads.bif")
        defendotron.show("adbot", graph=AD_GRAPH, save=path)
        return path
    path = REFERENCE / f"networks/{name}.bif"
    if not path.exists():
        sys.exit(f"{path} is missing. docs/performance.md says what DEFENDOTRON_REFERENCE must hold.")
    return path


@cache
def load_network(name):
    return defendotron.load(get_network_path(name))


@cache
def sample_network(name, rows, seed=1) -> pd.DataFrame:
    """Rows drawn from a network, with categorical columns."""
    return defendotron.simulate(load_network(name), rows=rows, seed=seed).frame
