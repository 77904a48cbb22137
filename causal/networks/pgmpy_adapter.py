"""Conversion between BayesianNetwork and pgmpy's DiscreteBayesianNetwork."""

from typing import Any

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.validation import validate_network
from causal.syntax.identifiers import to_state_label


def from_pgmpy(model: Any) -> BayesianNetwork:
    """Return a copy of a DiscreteBayesianNetwork. Raises InvalidDataError if `model` is not a valid one."""
    from pgmpy.models import DiscreteBayesianNetwork

    if not isinstance(model, DiscreteBayesianNetwork):
        raise InvalidDataError(
            f"Of pgmpy's models only DiscreteBayesianNetwork is read, and this is a {type(model).__name__}."
        )
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    if missing := [node for node in model.nodes if node not in cpds]:
        raise InvalidDataError(f"The pgmpy network has no probability table (CPT) for {format_list(missing)}.")
    states = {node: list(cpds[node].state_names[node]) for node in model.nodes}
    cpts = {}
    for node, cpd in cpds.items():
        if set(cpd.variables[1:]) != set(model.predecessors(node)):
            raise InvalidDataError(f"In the pgmpy network, the CPT of {node} is not over its parents in the graph.")
        values = np.array(cpd.values, dtype=float)
        # Each CPD has its own list of a parent's states, which need not be in the parent's order.
        for axis, parent in enumerate(cpd.variables[1:], start=1):
            cpd_states = list(cpd.state_names[parent])
            if set(cpd_states) != set(states[parent]):
                raise InvalidDataError(f"In the pgmpy network, {node} and {parent} disagree on the states of {parent}.")
            values = values.take([cpd_states.index(state) for state in states[parent]], axis=axis)
        cpts[str(node)] = Factor((*map(str, cpd.variables[1:]), str(node)), np.moveaxis(values, 0, -1).copy())
    variables = {str(node): Variable(str(node), tuple(map(to_state_label, states[node]))) for node in states}
    return validate_network(BayesianNetwork(variables, cpts), "The pgmpy network")


def to_pgmpy(network: BayesianNetwork) -> Any:
    """Return `network` as a DiscreteBayesianNetwork.

    Raises InvalidDataError if a CPT has an empty parent configuration.
    """
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network.require_complete_cpts(network.variables)
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(network.graph.topological_order)
    model.add_edges_from(network.graph.directed_edges)
    for name, (axes, values) in network.cpts.items():
        columns = values.reshape(-1, values.shape[-1]).T
        state_names = {axis: list(network.variables[axis].states) for axis in axes}
        model.add_cpds(TabularCPD(name, len(columns), columns, list(axes[:-1]), list(values.shape[:-1]), state_names))
    return model
