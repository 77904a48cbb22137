"""`learn`: causal discovery from a table, with optional bootstrap edge strengths."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.drawing import IMAGE_SUFFIXES
from defendotron.api.sources import open_source
from defendotron.formats import registry
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource, get_loaded_source
from defendotron.results.discovery import StructureResult
from structure.discovery.edge_strength import EdgeStrength, bootstrap_edge_strength
from structure.discovery.options import METHODS_BY_OPTION, PAG_METHODS
from structure.files import FilePath
from structure.options import DEFAULT_SEED
from structure.stats.gaussian import is_all_continuous


def learn(
    source: Source,
    *,
    method: str | None = None,
    bootstrap: int | None = None,
    save: FilePath | None = None,
    seed: int = DEFAULT_SEED,
    workers: int | None = None,
    **options: Unpack[SourceOptions],
) -> StructureResult:
    """Learn the Markov equivalence class of the causal graph from a table.

    The directed edges are causal under faithfulness and, except for FCI, causal sufficiency.

    Args:
        source: A table: a path, a DataFrame, the name of an example, or a table from `load`.
        method: "auto" (the default), "hc", "exact" or "ges", which maximize a score; "pc" or "fci", which test
            conditional independences; "lingam", for linear models with non-Gaussian noise; or a library's own search:
            "pgmpy-hc", "pgmpy-pc", "causal-learn-pc", "causal-learn-fci" or "causal-learn-ges".
        bootstrap: The number of bootstrap replicates on which to repeat the search, for edge strengths.
        save: A path at which to write the fitted network or an image of the graph, according to its extension.
        seed: The seed of the bootstrap.
        workers: The number of processes for the bootstrap. By default a long one uses every core.
        **options: The keywords of `load`, among them `score`, `max_parents`, `alpha` and `test` for the search, and
            `tiers`, `forbid` and `require` for background knowledge.

    Returns:
        The directed and undirected edges, the score, and any bootstrap frequencies.

    Raises:
        InvalidParameterError: `source` is not a table, an option does not apply to `method`, the background
            knowledge is contradictory, or the result cannot be saved as `save`.
        InvalidDataError: The table is malformed, or violates a requirement of `method`.
        ResourceLimitError: The search would exceed a size limit of `method`.

    >>> result = learn("adbot", columns="A, P, T, H", method="pc")
    >>> result.edges, result.undirected
    ((('A', 'T'), ('P', 'T')), (('A', 'H'),))
    """
    if save is not None:
        _check_save_path(save, method or options.get("learn"))
    model = _open_data_source(source, method, options)
    discovery = model.discover_structure()
    edge_strength = None
    if bootstrap is not None:
        edge_strength = bootstrap_edge_strength(
            model.counts,
            discovery.method,
            discovery.knowledge,
            bootstrap,
            seed,
            model.discovery_options,
            workers=workers,
            scheduler=options.get("scheduler"),
        )
    if save is not None:
        registry.save_model(model, save, discovery, edge_strength.adjacency_frequencies if edge_strength else None)
    result = model.attach_provenance(
        StructureResult(
            method=discovery.method,
            nodes=model.names,
            edges=discovery.pdag.directed_edges,
            undirected=discovery.pdag.undirected_edges,
            conflicts=discovery.conflicts,
            dag=None if discovery.dag is None else discovery.dag.directed_edges,
            bic=discovery.bic,
            score=discovery.score,
            confounded=discovery.bidirected_edges,
            marks=discovery.marks,
            **_build_bootstrap_fields(edge_strength),
            saved=None if save is None else str(save),
            notes=discovery.notes + (edge_strength.notes if edge_strength else ()),
            _discovery=discovery,
            _edge_strength=edge_strength,
        )
    )
    dataset = model.counts.dataset
    if is_all_continuous(dataset) and discovery.score != "bdeu" and model.discovery_options.test not in ("chi2", "g2"):
        return replace(result, reading=replace(dataset.report, binned={}))
    return result


def _build_bootstrap_fields(edge_strength: EdgeStrength | None) -> dict[str, Any]:
    if edge_strength is None:
        return dict.fromkeys(["bootstrap", "strength", "direction", "averaged"])
    return {
        "bootstrap": edge_strength.replicate_count,
        "strength": {f"{a} -- {b}": frequency for (a, b), frequency in edge_strength.adjacency_frequencies.items()},
        "direction": {f"{a} -> {b}": frequency for (a, b), frequency in edge_strength.direction_frequencies.items()},
        "averaged": {
            "edges": edge_strength.averaged_pdag.directed_edges,
            "undirected": edge_strength.averaged_pdag.undirected_edges,
        },
    }


def _check_save_path(path: FilePath, method: str | None) -> None:
    """Raise InvalidParameterError, before the search starts, if no result of `method` can be saved at `path`."""
    suffix = registry.check_suffix(path)
    if method in PAG_METHODS and suffix not in IMAGE_SUFFIXES:
        raise InvalidParameterError(
            f"FCI returns a PAG, which has no CPTs. Save it as an image: {format_list(IMAGE_SUFFIXES, 'or')}."
        )
    if suffix == ".scm":
        raise InvalidParameterError("learn fits a graph and CPTs, and no equations for a .scm file. Save it as .json.")
    if not Path(path).parent.is_dir():
        raise InvalidParameterError(f"{path} cannot be written, because there is no directory {Path(path).parent}.")


def _open_data_source(source: Source, method: str | None, options: Mapping[str, Any]) -> ModelSource:
    """Open the table with `method` and its options applied, even if `load` has already read it."""
    explicit_options = {name: value for name, value in options.items() if value is not None}
    if method is not None and explicit_options.setdefault("learn", method) != method:
        raise InvalidParameterError(
            f"{format_parameter('method', method)} contradicts "
            f"{format_parameter('learn', explicit_options['learn'])}. Pass one of them."
        )
    if "before" in explicit_options:
        raise InvalidParameterError(
            f"{format_parameter('before')} requires a decision or a treatment. Pass the order to learn with "
            f"{format_parameter('tiers')}."
        )
    search_options = {
        name: explicit_options.pop(name) for name in ("learn", *METHODS_BY_OPTION) if name in explicit_options
    }
    if get_loaded_source(source):
        explicit_options.pop("scheduler", None)
    model = open_source(source, explicit_options).with_options(search_options)
    if model.dataset is None:
        raise InvalidParameterError(
            f"{model.name} is a model, and learn needs a table. Sample one from it with simulate."
        )
    if model.specified_graph is not None:
        raise InvalidParameterError(
            f"{format_parameter('graph')} specifies the graph, so there is none to learn. Use "
            f"{format_parameter('require')} for known edges."
        )
    return model
