"""The ad analysis in pgmpy alone: hill climbing, parameter fitting, and one query for each action and state."""

import json
import logging
import sys
import warnings
from itertools import product

warnings.simplefilter("ignore")

import pandas as pd  # noqa: E402
from pgmpy.estimators import HillClimbSearch  # noqa: E402
from pgmpy.inference import VariableElimination  # noqa: E402
from pgmpy.models import DiscreteBayesianNetwork  # noqa: E402

logging.disable()


def main(path):
    frame = pd.read_csv(path).astype("category")
    dag = HillClimbSearch(frame).estimate(scoring_method="bic-d", show_progress=False)
    network = DiscreteBayesianNetwork(dag.edges())
    network.add_nodes_from(frame.columns)
    inference = VariableElimination(network.fit(frame))

    def compute_posterior(name, evidence):
        return inference.query([name], evidence, show_progress=False).values

    def compute_meu(evidence):
        return max(
            compute_posterior("S", {**evidence, "Ad1": a, "Ad2": b}) @ [0, 1776, 500]
            for a, b in product((0, 1), (0, 1))
        )

    def compute_vpi(name, evidence):
        return max(
            sum(
                probability * compute_meu({**evidence, name: index})
                for index, probability in enumerate(compute_posterior(name, evidence))
            )
            - compute_meu(evidence),
            0,
        )

    return [
        compute_meu({}),
        compute_meu({"T": 0, "G": 0}),
        compute_vpi("G", {}),
        compute_vpi("F", {}),
        compute_vpi("G", {"H": 0, "T": 1, "P": 0}),
    ]


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
