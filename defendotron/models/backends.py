"""The selection of the inference backend, and the refusal of what pgmpy cannot compute."""

from collections.abc import Sequence

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, check_known
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.inference.pgmpy_elimination import PgmpyNetwork
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from defendotron.models.sources import ModelSource

BACKENDS = ("native", "pgmpy")


def check_backend(source: ModelSource, backend: str) -> None:
    """Raise InvalidParameterError if `backend` is unknown, or cannot serve `source` with its options."""
    check_known([backend], BACKENDS, "backend")
    if backend == "native":
        return
    if source.scm and not source.scm.is_discrete:
        raise build_unsupported_error("a continuous structural model")
    if source.roles.requires_scores and source.roles.estimator != "network":
        raise build_unsupported_error("the AIPW estimator, which the other options select")


def fit_backend_model(source: ModelSource, graph: Graph, backend: str) -> CausalModel:
    """Return the distribution of `source` under `graph`, with `backend` as its inference engine."""
    model = source.fit_model(graph)
    if backend == "native":
        return model
    if not isinstance(model, BayesianNetwork):
        raise build_unsupported_error("a graph with hidden variables")
    return PgmpyNetwork(model)


def describe_pgmpy_inference(quantities: str, native_parts: Sequence[str]) -> str:
    """Return the note that credits pgmpy with `quantities`, and names the `native_parts` of the same result."""
    note = f"pgmpy's VariableElimination computed {quantities}."
    return f"{note} The native code computed {format_list(native_parts)}." if native_parts else note


def build_unsupported_error(feature: str) -> InvalidParameterError:
    """Return the error for a `feature` that only the native backend has."""
    return InvalidParameterError(
        f"{format_parameter('backend', 'pgmpy')} does not support {feature}.", {"backend": "native"}
    )


def build_inadequate_network_error() -> NotIdentifiableError:
    """Return the error for a query on a table that the native backend would estimate from the rows."""
    return NotIdentifiableError(
        f"{format_parameter('backend', 'pgmpy')} requires a Bayesian network, which may be biased for this query: it "
        f"bins a continuous column, has sparse CPTs or disagrees with the rows. Pass "
        f"{format_parameter('backend', 'native')} to estimate from the rows, or "
        f"{format_parameter('estimator', 'network')} to accept the network."
    )
