"""Resolution of the public `source` argument to a `ModelSource` or a bare `Graph`."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import (
    InvalidParameterError,
    UnknownNameError,
    check_known,
    format_suggestion,
)
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.pgmpy_adapter import from_pgmpy
from causal.syntax.identifiers import parse_names, quote_name
from defendotron.api.graph_input import (
    GRAPH_SUFFIXES,
    is_edge_collection,
    is_graph_file,
    is_graph_object,
    is_graph_text,
    read_graph,
)
from defendotron.formats.foreign import reject_foreign_format
from defendotron.formats.registry import MODEL_SUFFIXES, get_format_suffix, read_model
from defendotron.models.examples import EXAMPLES
from defendotron.models.options import RoleOptions, Source, SourceOptions, select_options
from defendotron.models.roles import VariableRoles
from defendotron.models.sources import DataSource, ModelSource, NetworkSource, SCMSource, get_loaded_source
from structure.discovery.background_knowledge import parse_background_knowledge
from structure.files import is_file, require_existing_path
from structure.options import KnowledgeOptions, ReadKeywords
from structure.preprocessing.options import ReadOptions


class _SourceKind(Enum):
    TABLE = auto()
    GRAPH = auto()
    MODEL_FILE = auto()
    LOADED = auto()
    NETWORK = auto()
    PGMPY = auto()
    SCM = auto()


_KIND_BY_SUFFIX = dict.fromkeys(MODEL_SUFFIXES, _SourceKind.MODEL_FILE) | dict.fromkeys(
    GRAPH_SUFFIXES, _SourceKind.GRAPH
)
_AMBIGUOUS_SUFFIXES = ("", ".txt")
_KEYWORDS_FOR_ANY_SOURCE = {"hidden", "before", "after", "estimator", *KnowledgeOptions.__annotations__}


def open_source(
    source: Source, options: Mapping[str, Any], required_names: Iterable[str] = (), allow_latent: bool = False
) -> ModelSource:
    """Return the loaded `source`, with the public keywords in `options` in force.

    The variables in `required_names` must exist, and preprocessing never excludes them. With `allow_latent`, they may
    be latent variables or noise terms.
    """
    check_known(options, SourceOptions.__annotations__, "option")
    keywords = {name: value for name, value in options.items() if value is not None and value is not False}
    required_names = tuple(required_names)
    if isinstance(source, str) and source in EXAMPLES:
        example = EXAMPLES[source]
        defaults = {"count": example.count_column, "separator": ",", "encoding": "utf-8"}
        model = open_source(
            example.path, defaults | keywords if example.count_column else keywords, required_names, allow_latent
        )
        return replace(model, name=source, origin=source, description=example.description, keywords=keywords)
    kind = _classify_source(source)
    if kind is _SourceKind.TABLE:
        model = _read_data_source(source, keywords, required_names)
    else:
        model = _read_model_source(source, kind)
        _check_keywords_apply(model, keywords)
    model = model.with_options(keywords)
    if model.roles.estimator == "aipw" and model.dataset is None:
        raise InvalidParameterError(
            f"{format_parameter('estimator', 'aipw')} needs a table, and {model.name} is a model. Leave it out."
        )
    if model.dataset and model.specified_graph and model.roles.is_adjustment_set_known:
        VariableRoles.from_options({**model.keywords, "graph": model.specified_graph})  # Raises for the conflict.
    if isinstance(source, str | os.PathLike):
        model = replace(model, origin=source)
    latent_names: set[str] = set()
    if allow_latent and model.specified_graph:
        latent_names = {*model.graph.latent, *(model.scm.noise if model.scm else ())}
    model.check_names([name for name in required_names if name not in latent_names])
    return model


def open_graph_or_source(
    source: Source, options: Mapping[str, Any], required_names: Collection[str] = (), allow_conditioned: bool = False
) -> Graph | ModelSource:
    """Return the `Graph` if `source` is a bare graph, and otherwise the loaded source."""
    if _classify_source(source) is not _SourceKind.GRAPH and not is_edge_collection(source, required_names):
        return open_source(source, options, required_names, allow_latent=True)
    if rejected := [format_parameter(name) for name, value in options.items() if value and name != "hidden"]:
        raise InvalidParameterError(f"{format_list(rejected)} cannot be used with a bare graph.")
    return read_graph(source, options.get("hidden"), allow_conditioned)


def is_tabular_source(source: Source) -> bool:
    """Return whether `source` is a table that has yet to be read."""
    if isinstance(source, str) and source in EXAMPLES:
        source = EXAMPLES[source].path
    return _classify_source(source) is _SourceKind.TABLE


def _classify_source(source: Source) -> _SourceKind:
    if isinstance(source, str | os.PathLike):
        return _classify_text_or_path(source)
    if get_loaded_source(source):
        return _SourceKind.LOADED
    if is_graph_object(source):
        return _SourceKind.GRAPH
    if isinstance(source, BayesianNetwork):
        return _SourceKind.NETWORK
    # An instance exists only after its module is imported, so these tests import no slow library.
    scm_module = sys.modules.get("causal.scm.model")
    if scm_module and isinstance(source, scm_module.StructuralModel | scm_module.VectorModel):
        return _SourceKind.SCM
    # pgmpy's models share no base class. The adapter rejects by name those that it cannot convert.
    is_pgmpy = any(base.__module__.startswith("pgmpy.") for base in type(source).__mro__)
    return _SourceKind.PGMPY if is_pgmpy else _SourceKind.TABLE


def _classify_text_or_path(source: str | os.PathLike[str]) -> _SourceKind:
    suffix = get_format_suffix(source)
    kind = _KIND_BY_SUFFIX.get(suffix, _SourceKind.TABLE)
    if is_file(source):
        path = Path(source)
        reject_foreign_format(path, suffix)
        return _SourceKind.GRAPH if path.suffix.lower() in _AMBIGUOUS_SUFFIXES and is_graph_file(path) else kind
    if isinstance(source, str) and (is_graph_text(source) or ";" in source):
        return _SourceKind.GRAPH
    # The table reader reports a missing file, and reads "-" as standard input.
    return _SourceKind.TABLE if kind is _SourceKind.GRAPH else kind


def _check_keywords_apply(model: ModelSource, keywords: Iterable[str]) -> None:
    accepted = _KEYWORDS_FOR_ANY_SOURCE.union(RoleOptions.__annotations__ if model.dataset else ())
    if rejected := [format_parameter(name) for name in keywords if name not in accepted]:
        reason = "has been read already" if model.dataset else "is a model, with its own variables, graph and CPTs"
        raise InvalidParameterError(
            f"{format_list(rejected)} can only be used when a table is read, and {model.name} {reason}."
        )


def _read_model_source(source: Source, kind: _SourceKind) -> ModelSource:
    match kind:
        case _SourceKind.MODEL_FILE:
            return read_model(require_existing_path(source))
        case _SourceKind.NETWORK | _SourceKind.PGMPY:
            network = from_pgmpy(source) if kind is _SourceKind.PGMPY else source
            return NetworkSource(name="the network", network=network, specified_graph=network.graph)
        case _SourceKind.SCM:
            scm: Any = getattr(source, "model", source)  # A VectorModel wraps a scalar StructuralModel.
            return SCMSource(name="the structural model", scm=scm, specified_graph=scm.graph)
    if model := get_loaded_source(source):
        return model
    raise InvalidParameterError(
        f"A graph alone has no probabilities. Give a table, and specify the graph with {format_parameter('graph')}."
    )


def _read_data_source(source: Source, keywords: Mapping[str, Any], required_names: tuple[str, ...]) -> DataSource:
    from structure.io import read_table  # Imports the file readers' libraries.

    is_path = isinstance(source, str | os.PathLike)
    if is_path and source != "-" and not is_file(source) and not Path(source).suffix:
        raise InvalidParameterError(
            f'There is no file or example "{source}". The examples are {format_list(EXAMPLES)}.'
            + format_suggestion(str(source), EXAMPLES)
        )
    graph = read_graph(keywords["graph"], keywords.get("hidden")) if "graph" in keywords else None
    if graph is None and "hidden" in keywords:
        raise InvalidParameterError(
            f"{format_parameter('hidden')} marks a variable of a specified graph as latent. Pass "
            f"{format_parameter('graph')}, or use {format_parameter('drop')} to leave out a column."
        )
    if graph is not None and "learn" in keywords:
        raise InvalidParameterError(
            f"{format_parameter('graph')} specifies the graph and {format_parameter('learn')} asks for it to be "
            "learned. Pass one of them."
        )
    roles, selected_columns = VariableRoles.from_options(keywords), None if graph is None else graph.observed
    if roles.covariates is not None and required_names:
        knowledge = parse_background_knowledge(**select_options(keywords, KnowledgeOptions))
        selected_columns = tuple(dict.fromkeys([*required_names, *roles.names, *knowledge.names]))
    required_columns = (*required_names, *roles.pre_treatment, *filter(None, [roles.propensity]))
    try:
        dataset = read_table(
            source,
            ReadOptions.from_keywords(**select_options(keywords, ReadKeywords)),
            selected_columns=selected_columns,
            required_columns=required_columns if graph is None else (),
        )
    except UnknownNameError as error:
        if graph is None or error.name not in graph.observed or error.name in required_names:
            raise
        hidden = ",".join(map(quote_name, [*parse_names(keywords.get("hidden")), error.name]))
        raise InvalidParameterError(
            f"{error} If the graph's {error.name} is not measured, pass {format_parameter('hidden', hidden)}."
        ) from None
    return DataSource(
        name=Path(source).name if is_path else "the table",
        dataset=dataset,
        specified_graph=graph,
        input_paths=tuple(path for path in (source, keywords.get("graph")) if is_file(path)),
    )
