"""The methods of an experiment: built-in searches, library baselines and user functions, with their settings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from types import CodeType
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, check_known
from causal.factors.variable import parse_finite_number
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import find_cycle_edges
from structure.discovery.options import METHODS, METHODS_BY_OPTION, DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.experiments.datasets import to_dataframe
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

Search = Callable[[], Any]


@dataclass(frozen=True)
class MethodSpec:
    """A method and its settings. `label` names it in the results. `function` is set for a user function."""

    label: str
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    function: Callable[[Any], Any] | None = None

    def prepare_search(self, dataset: Dataset) -> Search:
        """Return the search as a callable to time, with `dataset` already converted to its input format."""
        if self.function:
            return partial(self.function, to_dataframe(dataset))
        return partial(discover_structure, Counts(dataset), self.name, options=DiscoveryOptions(**self.settings))

    @property
    def version(self) -> str:
        """A hash of a user function's code, which invalidates the recorded runs of an edited function."""
        if self.function is None:
            return ""
        bound_arguments = getattr(self.function, "args", ()), getattr(self.function, "keywords", {})
        function: Any = getattr(self.function, "func", self.function)
        code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
        text = repr((_extract_bytecode(code), bound_arguments, getattr(function, "__defaults__", None)))
        return sha256(re.sub(r" at 0x\w+", "", text).encode()).hexdigest()[:16]


def _extract_bytecode(code: Any) -> Any:
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, [_extract_bytecode(constant) for constant in code.co_consts]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


def parse_methods(specification: Any) -> tuple[MethodSpec, ...]:
    """Return the methods in a text, a list of texts and functions, or a dict from labels to those.

    >>> [(method.name, method.settings) for method in parse_methods("hc, pc:alpha=0.01:test=g2")]
    [('hc', {}), ('pc', {'alpha': 0.01, 'test': 'g2'})]
    """
    if isinstance(specification, Mapping):
        methods = [_parse_method(entry, str(label)) for label, entry in specification.items()]
    else:
        items = [specification] if isinstance(specification, str) or callable(specification) else specification
        # A comma before NAME=VALUE continues the settings of the same method.
        parts = [re.split(r",(?![^,:]*=)", item) if isinstance(item, str) else [item] for item in items]
        methods = [_parse_method(entry) for part in parts for entry in part if callable(entry) or str(entry).strip()]
    labels = [method.label for method in methods]
    if not labels:
        raise InvalidParameterError(
            f"{format_parameter('methods')} names no method. An example is "
            f"{format_parameter('methods', 'auto,pc:alpha=0.01')}."
        )
    for label in labels:
        if labels.count(label) > 1:
            raise InvalidParameterError(f"Two methods have the label {label}. Remove one, or pass a dict in Python.")
    return tuple(methods)


def _parse_method(specification: Any, label: str = "") -> MethodSpec:
    if callable(specification):
        label = label or getattr(
            getattr(specification, "func", specification), "__name__", type(specification).__name__
        )
        return MethodSpec(label, label, function=specification)
    name, *parts = (part.strip() for part in re.split("[:,]", str(specification)))
    check_known([name], METHODS, "method")
    settings: dict[str, Any] = {}
    for part in parts:
        key, _, value = (token.strip() for token in part.partition("="))
        if not value:
            raise InvalidParameterError(
                f'A setting has the form NAME=VALUE, as in pc:alpha=0.01, and "{part}" does not.'
            )
        number = parse_finite_number(value)
        settings[key.replace("-", "_")] = value if number is None else int(number) if number.is_integer() else number
    check_known(settings, METHODS_BY_OPTION, "setting")
    DiscoveryOptions(**settings).check_method(name)  # Fail once here, and not in every run.
    return MethodSpec(label or ":".join([name, *parts]), name, settings)


def to_pdag(result: Any, names: tuple[str, ...]) -> PDAG:
    """Convert a method's return value to a PDAG. A DAG is converted to its CPDAG.

    A pair that occurs in both directions is an undirected edge. FCI's o-> counts as a directed edge.

    >>> print(to_pdag([("A", "B")], ("A", "B", "C")))
    A -- B; C
    """
    result = Graph(result) if isinstance(result, str) else result
    if getattr(result, "marks", ()):
        pairs = [(a, b) for a, _, b in result.marks] + [(b, a) for a, mark, b in result.marks if mark in ("o-o", "<->")]
    else:
        result = getattr(result, "pdag", result)
        edges = getattr(result, "directed_edges", getattr(result, "edges", result))
        symmetric_attributes = ("undirected", "confounded", "undirected_edges", "bidirected_edges")
        symmetric_edges = [edge for attribute in symmetric_attributes for edge in getattr(result, attribute, ())]
        if isinstance(edges, np.ndarray | dict) or not hasattr(edges, "__iter__"):
            raise InvalidDataError(
                f"A method must return (cause, effect) pairs or a graph, not {type(result).__name__}."
            )
        pairs = [*edges, *symmetric_edges, *((b, a) for a, b in symmetric_edges)]
    directed = {(str(a), str(b)) for a, b in pairs}
    check_known(sorted({name for edge in directed for name in edge}), names)
    if not find_cycle_edges(names, directed):
        return PDAG.from_dag(Graph(nodes=names, directed_edges=directed))
    undirected = {(a, b) for a, b in directed if (b, a) in directed}
    return PDAG(names, tuple(directed - undirected), tuple(undirected))
