"""`show`: the summary of a model, and its conversion to a model file or an image."""

from math import prod
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.drawing import IMAGE_SUFFIXES
from causal.syntax.identifiers import AssignmentLike
from defendotron.api.sources import open_source
from defendotron.formats import registry
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource
from defendotron.results.explanations import format_factorization
from defendotron.results.models import ModelSummary
from structure.files import FilePath


def show(
    source: Source, *, save: FilePath | None = None, twin: AssignmentLike = None, **options: Unpack[SourceOptions]
) -> ModelSummary:
    """Summarize a model's graph, factorization and size, and optionally save it.

    Args:
        source: A table, a model file, the name of a bundled example, or a model object, as for `load`.
        save: A path to write. Its extension selects a model format (.json, .bif, .xmlbif, .bifxml, .xml, .net, .hugin,
            .xdsl or .scm) or an image of the graph (.svg, .png or .dot).
        twin: Interventions, such as `"X=0"`. If given, the graph is the twin network of an SCM under them.
        **options: The source options, as for `load`.

    Returns:
        A result with the `nodes`, the `edges`, the `factorization` and the number of free `parameters`.

    Raises:
        InvalidParameterError: `save` has an unknown extension or one whose format cannot hold the model, or `twin` is
            given for a source that is not an SCM.
        InvalidDataError: The source is malformed.

    >>> summary = show("sevh")
    >>> summary.factorization, summary.parameters, summary.joint_parameters
    ('P(S) P(E | S) P(V | S) P(H | E, V)', 9, 15)
    """
    suffix = None if save is None else registry.check_suffix(save)
    model = open_source(source, options)
    discovery = None if model.specified_graph else model.discover_structure()
    model.find_candidate_graphs()  # Checks a specified graph against the background knowledge.
    graph = _build_twin_graph(model, twin, suffix) if twin else discovery.consistent_dag if discovery else model.graph
    drawing = graph.to_drawing() if twin else registry.build_model_drawing(model, discovery)
    if save is not None and twin:
        registry.save_drawing(drawing, save, model)
    elif save is not None:
        registry.save_model(model, save, discovery)
    bidirected_edges = (discovery or graph).bidirected_edges
    has_cpts = not (
        model.scm or bidirected_edges or (model.dataset and graph.latent) or (discovery and discovery.marks)
    )
    has_factorization = has_cpts or (model.scm and not (bidirected_edges or twin))
    variables = {} if model.scm else (model.network or model).variables
    sizes = {name: len(variable) for name, variable in variables.items()}
    cpt_sizes = ((size - 1) * prod(sizes[parent] for parent in graph.parents(name)) for name, size in sizes.items())
    summary = ModelSummary(
        nodes=graph.nodes,
        edges=discovery.pdag.directed_edges if discovery else graph.directed_edges,
        undirected=discovery.pdag.undirected_edges if discovery else (),
        confounded=bidirected_edges,
        hidden=tuple(sorted(graph.latent)),
        states={name: variable.states for name, variable in variables.items()},
        factorization=format_factorization(graph) if has_factorization else None,
        parameters=sum(cpt_sizes) if has_cpts else None,
        joint_parameters=prod(sizes.values()) - 1 if has_cpts else None,
        equations=tuple(str(model.scm).splitlines()) if model.scm else (),
        saved=None if save is None else str(save),
        notes=discovery.notes if discovery else (),
        _drawing=drawing,
        _description=model.description,
    )
    return model.attach_provenance(summary)


def _build_twin_graph(model: ModelSource, interventions: AssignmentLike, suffix: str | None) -> Graph:
    if model.scm is None:
        raise InvalidParameterError(
            f"A twin network shares exogenous noise, so {format_parameter('twin')} needs a structural model (.scm)."
        )
    if suffix not in (None, *IMAGE_SUFFIXES):
        raise InvalidParameterError(
            f"A twin network can only be saved as an image: {format_list(IMAGE_SUFFIXES, 'or')}."
        )
    return model.scm.build_twin_graph(interventions)
