"""The estimation of CPTs by pgmpy's own estimators, with the row counts as sample weights."""

import numpy as np
import pandas as pd

from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from causal.library_logging import silence_libraries
from causal.networks.bayesian_network import BayesianNetwork
from structure.parameters.maximum_likelihood import check_pseudo_count
from structure.tables.contingency import Counts


def fit_network_with_pgmpy(counts: Counts, graph: Graph, pseudo_count: float = 0.0) -> BayesianNetwork:
    """Return the Bayesian network of a DAG, as `fit_network` does. `counts` must have no missing values.

    pgmpy imputes a uniform row for a parent configuration that never occurs. Such a row is reset to zeros.
    """
    check_pseudo_count(pseudo_count)
    variables = {name: variable for name, variable in counts.dataset.variables.items() if name in graph}
    family_counts = {name: counts.tabulate((*graph.parents(name), name)) for name in variables}
    labels = {name: f"x{index}" for index, name in enumerate(variables)}
    states = {labels[name]: list(range(len(variable))) for name, variable in variables.items()}
    frame = pd.DataFrame({label: counts.dataset.codes[name] for name, label in labels.items()})
    with silence_libraries():
        from pgmpy.models import DiscreteBayesianNetwork
        from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

        model = DiscreteBayesianNetwork()
        model.add_nodes_from(labels.values())
        model.add_edges_from((labels[parent], labels[child]) for parent, child in graph.directed_edges)
        estimator = (
            DiscreteBayesianEstimator(states, prior_type="dirichlet", pseudo_counts=pseudo_count)
            if pseudo_count
            else DiscreteMLE(states)
        )
        model.fit(frame, estimator, sample_weight=counts.weights)
    cpts = {}
    for name, (axes, cell_counts) in family_counts.items():
        cpd = model.get_cpds(labels[name])
        values = Factor(tuple(cpd.variables), np.asarray(cpd.values)).align_axes([labels[axis] for axis in axes])
        cpts[name] = Factor(axes, values * (cell_counts.any(axis=-1, keepdims=True) | (pseudo_count > 0)))
    return BayesianNetwork(variables, cpts, family_counts)
