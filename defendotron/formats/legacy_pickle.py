"""Reads the pickle of a `Defendotron` of release 0.1.0, whose classes have since been moved and renamed.

Each instance of a class of that release is unpickled as an inert `_Placeholder`, which only holds its state. The
attribute names that this module reads from a placeholder are those of 0.1.0, and must not be renamed.
"""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from causal.exceptions import InvalidDataError
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.models.sources import DataSource, ModelSource, NetworkSource, SCMSource
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.result import DiscoveryResult
from structure.files import FilePath, read_bytes
from structure.tables.dataset import Dataset, PreprocessingReport, build_dataset

_LEGACY_ESTIMATOR = ("defendotron.decisions.estimator", "Defendotron")
_PROJECT_PACKAGES = ("causal", "structure", "defendotron")


class LegacyEstimator(NamedTuple):
    """The parameters of an estimator of 0.1.0, and the source that it was fitted to, if it was fitted."""

    source: Any
    decisions: Any
    utility: Any
    order: Any
    options: dict[str, Any]
    fitted_source: ModelSource | None


def read_pickle(path: FilePath) -> object:
    """Return the object in the pickle at `path`, or a `LegacyEstimator` if it is an estimator of 0.1.0."""
    unpickler = _Unpickler(io.BytesIO(read_bytes(path)))
    try:
        stored = unpickler.load()
        return _convert(stored) if unpickler.is_legacy else stored
    except (pickle.UnpicklingError, EOFError, ImportError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidDataError(f"{path} cannot be read as a pickle of a Defendotron: {error}") from error


class _Placeholder:
    """Holds an object's pickled attributes, and in `arguments` those of its constructor."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Self:
        placeholder = super().__new__(cls)
        placeholder.arguments = arguments
        return placeholder


class _Unpickler(pickle.Unpickler):
    """Behaves as `pickle.load` until it meets the estimator class of 0.1.0, which is the first name in its pickle."""

    is_legacy = False

    def find_class(self, module: str, name: str) -> Any:
        self.is_legacy |= (module, name) == _LEGACY_ESTIMATOR
        if self.is_legacy and module.partition(".")[0] in _PROJECT_PACKAGES:
            return type(name, (_Placeholder,), {})
        return super().find_class(module, name)


def _convert(value: Any) -> Any:
    """Return the current equivalent of a placeholder, or of a dict or tuple of them. Other values are unchanged."""
    if isinstance(value, _Placeholder):
        return _CONVERTERS[type(value).__name__](value)
    if type(value) is dict:
        return {key: _convert(item) for key, item in value.items()}
    return tuple(map(_convert, value)) if type(value) is tuple else value


def _convert_estimator(old: Any) -> LegacyEstimator:
    options, fitted_source = _convert(old.options), None
    if hasattr(old, "targeting_"):
        fitted_source = _convert(old.targeting_.problem.model)
    if fitted_source and fitted_source.dataset:
        # The default estimator may now be AIPW, which would change the stored estimator's results.
        options["estimator"] = "network"
        fitted_source = fitted_source.with_options({"estimator": "network"})
    return LegacyEstimator(_convert(old.source), old.decisions, old.utility, old.order, options, fitted_source)


def _convert_source(old: Any) -> ModelSource:
    fields = {
        "name": old.name,
        "specified_graph": _convert(old.stated),
        "keywords": _convert(old.options),
        "input_paths": old.inputs,
        "origin": old.origin,
        "description": old.story,
        "decisions": old.decisions,
        "utilities": _convert(old.utilities),
    }
    if old.table:
        return DataSource(dataset=_convert(old.table), **fields)
    if old.equations:
        return SCMSource(scm=_convert(old.equations), **fields)
    return NetworkSource(network=_convert(old.network), saved_discovery=_convert(old.saved), **fields)


def _convert_dataset(old: Any) -> Dataset:
    # Rebuilding restores the current row order and code types.
    rows, report = build_dataset(_convert(old.variables), old.codes, old.weights, old.numbers), old.reading
    report = PreprocessingReport(
        report.set_aside, report.binned, report.merged, report.blank, report.filled, report.units, report.layout
    )
    return Dataset(rows.variables, rows.codes, rows.weights, rows.continuous_columns, report, old.unknown)


def _convert_discovery(old: Any) -> DiscoveryResult:
    return DiscoveryResult(
        method=old.method,
        pdag=PDAG(old.pattern.nodes, old.pattern.arrows, old.pattern.undirected),
        knowledge=BackgroundKnowledge(old.knowledge.forbidden, old.knowledge.required, old.knowledge.orders),
        dag=_convert(old.dag),
        bic=old.bic,
        score=old.score,
        conflicts=old.conflicts,
        notes=old.notes,
    )


def _convert_scm(old: Any) -> Any:
    from causal.scm.model import StructuralModel  # Imports sympy.

    return StructuralModel(*old.arguments)


_CONVERTERS: Mapping[str, Callable[[Any], Any]] = {
    "Defendotron": _convert_estimator,
    "Model": _convert_source,
    "Table": _convert_dataset,
    "Discovery": _convert_discovery,
    "StructuralModel": _convert_scm,
    "Network": lambda old: BayesianNetwork(*_convert((old.variables, old.tables, old.counts, old.means))),
    "Graph": lambda old: Graph(
        nodes=old.nodes, directed_edges=old.arrows, bidirected_edges=old.confounded, latent=old.hidden
    ),
    "Variable": lambda old: Variable(old.name, old.states, old.cuts),
    "Factor": lambda old: Factor(*old.arguments),
}
