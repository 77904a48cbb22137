"""Exact inference and influence diagrams in pyAgrum, an optional dependency. Callers check `is_pyagrum_installed`.

Variables and states are passed as indices, and tables by axis name, because pyAgrum reverses the order of the axes. An
intervention removes the edges into its variable: pyAgrum's conditional identification is wrong on some queries.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.library_logging import silence_libraries
from causal.networks.bayesian_network import BayesianNetwork

MAX_CLIQUE_SIZE = 2**23
"""The maximum number of entries in a clique of pyAgrum's junction tree."""

PYAGRUM_ABSENT = "It is not installed. Install defendotron[pyagrum]."


def is_pyagrum_installed() -> bool:
    return find_spec("pyagrum") is not None


def compute_pyagrum_posterior(
    network: BayesianNetwork, targets: Sequence[str], evidence: Mapping[str, int], do: Mapping[str, int]
) -> Array:
    """Return P(targets | evidence, do) by `LazyPropagation`. The evidence must be possible."""
    with silence_libraries():
        import pyagrum

    model, names = pyagrum.BayesNet(), network.find_ancestral_set([*targets, *evidence], do)
    nodes = {name: model.add(_create_variable(network, name, index)) for index, name in enumerate(names)}
    for name in names:
        _set_table(model, model.cpt, nodes, nodes[name], network.cpts[name].reduce(do))
    _check_junction_tree(model, pyagrum.JunctionTreeGenerator().junctionTree(model))
    inference, target_nodes = pyagrum.LazyPropagation(model), {nodes[name] for name in targets}
    inference.setNumberOfThreads(1)
    inference.setEvidence({nodes[name]: int(state) for name, state in evidence.items()})
    inference.addJointTarget(target_nodes)
    inference.makeInference()
    table = inference.jointPosterior(target_nodes)
    axes = tuple(names[model.idFromName(label)] for label in reversed(table.names))
    return Factor(axes, table.toarray()).align_axes(targets)


def compute_pyagrum_meu(
    network: BayesianNetwork,
    utilities: Sequence[Factor],
    information_sets: Mapping[str, Sequence[str]],
    evidence: Mapping[str, int],
) -> float:
    """Return the maximum expected utility (MEU) by `ShaferShenoyLIMIDInference`.

    Args:
        network: The CPTs. Those of the decisions are ignored.
        utilities: The additive terms of the utility function.
        information_sets: For each decision, all the observations and decisions that precede it.
        evidence: The states of variables that are not descendants of a decision.
    """
    with silence_libraries():
        import pyagrum

    required = [*evidence, *(name for factor in utilities for name in factor.variables)]
    required += [name for names in information_sets.values() for name in names]
    chance_names = network.find_ancestral_set(required, information_sets)
    diagram, nodes = pyagrum.InfluenceDiagram(), dict[str, int]()
    for index, name in enumerate([*information_sets, *chance_names]):
        add_node = diagram.addDecisionNode if name in information_sets else diagram.addChanceNode
        nodes[name] = add_node(_create_variable(network, name, index))
    for decision, names in information_sets.items():
        _check_clique_size(len(network.variables[name]) for name in (decision, *names))
        for name in names:
            diagram.addArc(nodes[name], nodes[decision])
    for name in chance_names:
        _set_table(diagram, diagram.cpt, nodes, nodes[name], network.cpts[name])
    utility_node = diagram.addUtilityNode(pyagrum.LabelizedVariable("utility", "", 1))
    _set_table(diagram, diagram.utility, nodes, utility_node, _sum_utilities(network, utilities, information_sets))
    inference = pyagrum.ShaferShenoyLIMIDInference(diagram)
    _check_junction_tree(diagram, inference.junctionTree())
    inference.setEvidence({nodes[name]: int(state) for name, state in evidence.items()})
    inference.makeInference()
    return float(inference.MEU()["mean"])


def _sum_utilities(network: BayesianNetwork, utilities: Sequence[Factor], decisions: Iterable[str]) -> Factor:
    """Return one utility table, with an axis for every decision. With several, pyAgrum's policy can be suboptimal."""
    axes = tuple(dict.fromkeys([*decisions, *(name for factor in utilities for name in factor.variables)]))
    _check_clique_size(shape := [len(network.variables[name]) for name in axes])
    return Factor(axes, sum((factor.align_axes(axes) for factor in utilities), np.zeros(shape)))


def _create_variable(network: BayesianNetwork, name: str, index: int) -> Any:
    import pyagrum

    return pyagrum.RangeVariable(f"x{index}", "", 0, len(network.variables[name]) - 1)


def _set_table(model: Any, get_table: Any, nodes: Mapping[str, int], node: int, factor: Factor) -> None:
    """Add an arc to `node` from each other variable of `factor`, and copy `factor` to the table of `node`."""
    for name in factor.variables:
        if nodes[name] != node:
            model.addArc(nodes[name], node)
    table = get_table(node)
    labeled = Factor(tuple(model.variable(nodes[name]).name() for name in factor.variables), factor.values)
    table.fillWith(np.ravel(labeled.align_axes(table.names[::-1])).tolist())


def _check_junction_tree(model: Any, tree: Any) -> None:
    for clique in tree.nodes():
        _check_clique_size(model.variable(node).domainSize() for node in tree.clique(clique))


def _check_clique_size(state_counts: Iterable[int]) -> None:
    if prod(state_counts) > MAX_CLIQUE_SIZE:
        raise ResourceLimitError(f"pyAgrum requires a clique of more than {MAX_CLIQUE_SIZE:,} entries, the limit.")
