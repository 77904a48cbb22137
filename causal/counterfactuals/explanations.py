"""The sentences that say why a counterfactual is not point-identified, and how its bounds were computed."""

from collections.abc import Mapping, Sequence
from itertools import compress

from causal.counterfactuals.counterfactual_graph import CounterfactualGraph
from causal.counterfactuals.query import CounterfactualQuery
from causal.exceptions import ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from causal.networks.smoothing import format_evidence_advice, format_gap_advice

SINGLE_WORLD_STEP = "All variables are in one world, so this is an interventional query."
EXPERIMENT_REASON = "The experiment gives the distribution of each potential outcome, but not their joint distribution."
RESPONSE_FUNCTION_STEP = (
    "The response functions of the confounded variables are enumerated. A linear program minimizes and maximizes the "
    "query over the distributions of those functions that reproduce the observed distribution."
)


def describe_couplings(counterfactual_graph: CounterfactualGraph) -> str:
    """Return how the bounds follow from the CPTs of the duplicated nodes."""
    duplicated = counterfactual_graph.duplicated_nodes
    if not duplicated:
        return "No variable is required under two parent configurations, so the CPTs identify the query."
    if len(duplicated) > 1:
        return (
            f"{_format_optimization(())} the couplings of {format_list(reversed(duplicated), 'and then')}"
            " that each CPT allows, separately for every state of the preceding variables."
        )
    first, *others = counterfactual_graph.nodes[duplicated[0]]
    unknown = {parent: source for parent, source in first.parents.items() if isinstance(source, str)}
    shared = [parent for parent, source in unknown.items() if all(node.parents[parent] == source for node in others)]
    return f"{_format_optimization(shared)} the couplings of the responses of {first.name} that its CPT allows."


def describe_stratification(covariates: Sequence[str]) -> str:
    """Return how the bounds follow from the marginal of each world, within strata of `covariates`."""
    return (
        f"{_format_optimization(covariates)} the joint distributions that have each world's marginal. By consistency, "
        "a world whose intervention equals the factual treatment is the factual world."
    )


def describe_unidentified_joint(duplicated: Sequence[str]) -> tuple[str, ...]:
    """Return the reason that `duplicated` variables prevent identification, if there are any."""
    reason = (
        f"The distribution of {format_list(duplicated)} under each intervention does not determine the joint "
        "distribution of one individual's potential outcomes."
    )
    return (reason,) if duplicated else ()


def describe_confounding(graph: Graph, counterfactual_graph: CounterfactualGraph) -> tuple[str, ...]:
    """Return the reason that names the bidirected edges at the nodes of `counterfactual_graph`, if there are any."""
    edges = [
        f"{a} <-> {b}"
        for a, b in graph.bidirected_edges
        if a in counterfactual_graph.nodes or b in counterfactual_graph.nodes
    ]
    return (f"With a hidden cause ({format_list(edges)}), the treatment groups are not exchangeable.",) if edges else ()


def describe_empty_configurations(
    model: CausalModel, configurations: Mapping[str, Mapping[str, int]]
) -> tuple[str, ...]:
    """Return the reason that names the first three empty parent `configurations`, if there are any."""
    if not configurations or not isinstance(model, BayesianNetwork):
        return ()
    descriptions = [
        model.describe_empty_configurations(name, assignment) for name, assignment in [*configurations.items()][:3]
    ]
    return (" ".join([*descriptions, format_gap_advice("narrow the bounds", model.can_smooth)]),)


def build_evidence_error(model: CausalModel, query: CounterfactualQuery) -> ZeroProbabilityEvidenceError:
    """Return the error for a `query` whose evidence has probability 0."""
    evidence = format_list(
        f"{outcome.format_term(model.variables)}={format_states(model.variables[outcome.name], mask)}"
        for outcome, mask in query.evidence
    )
    if isinstance(model, BayesianNetwork) and not model.counts:
        return ZeroProbabilityEvidenceError(f"The evidence {evidence} is impossible: the model gives it probability 0.")
    return ZeroProbabilityEvidenceError(
        f"The evidence {evidence} contradicts itself or never occurs in the data. "
        f"{format_evidence_advice(isinstance(model, BayesianNetwork) and model.can_smooth)}"
    )


def format_states(variable: Variable, mask: Array) -> str:
    """Return the states that `mask` selects, as "a, b or c"."""
    return format_list(compress(variable.states, mask), "or")


def _format_optimization(strata: Sequence[str]) -> str:
    subject = f"For each state of {format_list(strata)}, the query" if strata else "The query"
    return f"{subject} is minimized and maximized over"
