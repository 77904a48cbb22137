"""The native model format: versioned JSON, which stores every part of a network without loss."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from causal.exceptions import DefendotronError, InvalidDataError, check_known
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.validation import validate_network
from defendotron.models.sources import ModelSource, NetworkSource
from defendotron.serialization import to_json_value
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.result import DiscoveryResult

FORMAT = "defendotron"
VERSION = 1


def serialize_model(model: ModelSource, network: BayesianNetwork, discovery: DiscoveryResult | None) -> str:
    """Return the text of a model file, with one line for each variable."""
    header: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    optional_fields = {
        "learned": discovery and _serialize_discovery(discovery),
        "hidden": model.specified_graph and sorted(model.specified_graph.latent.intersection(network.variables)),
        "decisions": model.decisions,
        "utilities": [{"of": utility.variables, "values": utility.values.tolist()} for utility in model.utilities],
    }
    header |= {key: value for key, value in optional_fields.items() if value}
    lines = [f' "{key}": {_dump_json(value)},' for key, value in header.items()]
    entries = ",\n".join(f"  {_dump_json(_serialize_variable(network, name))}" for name in network.variables)
    return "\n".join(["{", *lines, ' "variables": [', entries, " ]", "}", ""])


def deserialize_model(content: bytes, name: str) -> ModelSource:
    """Return the network in the `content` of the file `name`. Raise InvalidDataError if it is malformed."""
    try:
        document = json.loads(content)
        _check_version(document, name)
        return _deserialize_source(document, name)
    except DefendotronError:  # A ValueError whose message already names the cause.
        raise
    except KeyError as error:
        raise InvalidDataError(f"{name} is damaged: it has no entry for {error}.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InvalidDataError(f"{name} cannot be read as a Defendotron model: {error}.") from None


def _check_version(document: Any, name: str) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidDataError(
            f'{name} is not a Defendotron model, which has "format": "{FORMAT}". Save a table as CSV.'
        )
    if document["version"] != VERSION:
        raise InvalidDataError(
            f"{name} has model format version {document['version']}, and this release reads version {VERSION}. "
            "Upgrade Defendotron to open it."
        )


def _serialize_variable(network: BayesianNetwork, name: str) -> dict[str, Any]:
    variable = network.variables[name]
    entry: dict[str, Any] = {"name": name, "states": variable.states, "parents": network.parents(name)}
    if variable.cuts is not None:
        entry["cuts"] = variable.cuts
    if variable.date_order is not None:
        entry["date_order"] = variable.date_order
    if variable.unit:
        entry["unit"] = variable.unit
    for key, factors in (("table", network.cpts), ("counts", network.counts), ("means", network.cell_means)):
        if name in factors:
            entry[key] = factors[name].align_axes(network.cpts[name].variables).tolist()
    return entry


def _serialize_discovery(discovery: DiscoveryResult) -> dict[str, Any]:
    pdag, knowledge = discovery.pdag, discovery.knowledge
    document = {
        "method": discovery.method,
        "pattern": {"nodes": pdag.nodes, "arrows": pdag.directed_edges, "undirected": pdag.undirected_edges},
        "knowledge": {"forbidden": knowledge.forbidden, "required": knowledge.required, "orders": knowledge.orders},
        "bic": discovery.bic,
        "score": discovery.score,
        "conflicts": discovery.conflicts,
        "notes": discovery.notes,
        "dag": discovery.dag and discovery.dag.directed_edges,
    }
    return dict(to_json_value(document))


def _deserialize_source(document: Mapping[str, Any], name: str) -> ModelSource:
    entries = document["variables"]
    variables = {
        entry["name"]: Variable(
            entry["name"],
            tuple(entry["states"]),
            tuple(entry["cuts"]) if "cuts" in entry else None,
            entry.get("date_order"),
            str(entry.get("unit", "")),
        )
        for entry in entries
    }
    if len(variables) < len(entries):
        raise InvalidDataError(f"{name} is damaged: two of its variables have the same name.")

    def read_factors(key: str) -> dict[str, Factor]:
        return {
            entry["name"]: Factor((*entry["parents"], entry["name"]), np.array(entry[key], float))
            for entry in entries
            if key in entry
        }

    network = validate_network(
        BayesianNetwork(variables, read_factors("table"), read_factors("counts"), read_factors("means")), name
    )
    decisions = tuple(document.get("decisions", ()))
    check_known(decisions, variables)
    utilities = tuple(
        Factor(
            tuple(entry["of"]),
            np.asarray_chkfinite(entry["values"], float).reshape([len(variables[axis]) for axis in entry["of"]]),
        )
        for entry in document.get("utilities", ())
    )
    if "learned" in document:
        return NetworkSource(
            name=name, network=network, saved_discovery=_deserialize_discovery(document["learned"], network)
        )
    graph = network.graph.replace(latent=document["hidden"]) if "hidden" in document else network.graph
    return NetworkSource(name=name, network=network, specified_graph=graph, decisions=decisions, utilities=utilities)


def _deserialize_discovery(entry: Mapping[str, Any], network: BayesianNetwork) -> DiscoveryResult:
    pdag = PDAG(*(entry["pattern"][key] for key in ("nodes", "arrows", "undirected")))
    skeletons = [
        set(map(frozenset, edges))
        for edges in (network.graph.directed_edges, pdag.directed_edges + pdag.undirected_edges)
    ]
    if set(pdag.nodes) != set(network.variables) or skeletons[0] != skeletons[1]:
        raise ValueError("its learned edges are not those of its CPTs")
    return DiscoveryResult(
        method=entry["method"],
        pdag=pdag,
        knowledge=BackgroundKnowledge(*(entry["knowledge"][key] for key in ("forbidden", "required", "orders"))),
        dag=None if entry["dag"] is None else Graph(nodes=pdag.nodes, directed_edges=entry["dag"]),
        bic=entry["bic"],
        score=entry["score"],
        conflicts=tuple((a, b) for a, b in entry["conflicts"]),
        notes=tuple(entry["notes"]),
    )


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
