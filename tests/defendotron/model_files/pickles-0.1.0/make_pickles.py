"""Writes the pickles in this directory, and in `expected.json` their results. Run it with release 0.1.0 installed.

The sources are made up, and are read from relative paths in a temporary directory. No pickle holds a DataFrame.
"""

import json
import pickle
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import defendotron
from defendotron import Defendotron, Graph, StructuralModel, load

UTILITY = ["Sale", "Offer: 0=0, 1=-0.1"]
GRAPH = "Member -> Offer -> Sale; Member -> Sale"
EQUATIONS = "U ~ bernoulli(0.3); V ~ bernoulli(0.5); Member = U; Offer = V; Sale = Offer xor Member"


def build_estimators():
    rng = np.random.default_rng(0)
    member, income = rng.integers(2, size=600), rng.integers(40, size=600) + 20.5
    offer = rng.random(600) < 0.3 + 0.4 * member
    sale = rng.random(600) < 0.1 + 0.6 * (offer != member) + 0.2 * (income > 40)
    log = pd.DataFrame({"Member": member, "Income": income, "Offer": offer.astype(int), "Sale": sale.astype(int)})
    log.to_csv("log.csv", index=False)
    defendotron.learn("log.csv", tiers="Member, Income < Offer < Sale", bins=2, save="learned.json")
    defendotron.show("log.csv", graph=GRAPH, save="network.json")
    return {
        "table": Defendotron("log.csv", "Offer", UTILITY, before=["Member", "Income"], bins=2, prior=1),
        "fit": Defendotron(None, "Offer", UTILITY, graph=Graph(GRAPH)).fit(log.drop(columns="Sale"), log["Sale"]),
        "loaded": Defendotron(load("log.csv", graph=GRAPH), "Offer", UTILITY),
        "network": Defendotron("network.json", "Offer", UTILITY),
        "learned": Defendotron("learned.json", "Offer", UTILITY),
        "scm": Defendotron(StructuralModel(EQUATIONS), "Offer", UTILITY),
        "unfitted": Defendotron(None, "Offer", UTILITY, before="Member"),
    }


def main():
    assert defendotron.__version__ == "0.1.0" and not hasattr(Defendotron, "from_pickle")
    output_directory, expected = Path(__file__).resolve().parent, {}
    with TemporaryDirectory() as directory, chdir(directory):
        for name, estimator in build_estimators().items():
            if name != "unfitted":
                actions = estimator.predict(pd.DataFrame({"Member": [0, 1], "Income": [25.0, 55.0]}))["Offer"].tolist()
                expected[name] = {"meu": estimator.meu()[1], "vpi": estimator.vpi("Member"), "actions": actions}
            (output_directory / f"{name}.pkl").write_bytes(pickle.dumps(estimator))
    (output_directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
