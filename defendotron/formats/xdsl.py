"""GeNIe's XDSL: CPT, deterministic, noisy-MAX, decision and utility nodes, and weighted sums of utilities."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.networks.validation import ROW_SUM_TOLERANCE
from defendotron.formats.nodes import Node, check_definitions, parse_numbers, reshape_table
from defendotron.formats.xml_documents import format_xml

_LAST_VERIFIED_AGRUM_VERSION = (3, 3, 1)


def parse_xdsl(root: Element) -> list[Node]:
    """Return the nodes of an XDSL document from `parse_xml`. Each utility is scaled by its weight in the total."""
    elements = root.findall("nodes/*")
    if root.find("dynamic/*") is not None or any(element.get("dynamic") for element in elements):
        raise InvalidDataError("It is a dynamic Bayesian network, which is not read. Unroll it in GeNIe and save that.")
    if not all(element.get("id") for element in (*elements, *root.iterfind("nodes/*/state"))):
        raise InvalidDataError("Every node and state requires an id.")
    check_definitions([element.attrib["id"] for element in elements], ())
    weights = _compute_utility_weights(elements)
    nodes = [_parse_node(element, weights) for element in elements if element.tag != "mau"]
    if any(len(node.parents) > 1 for node in nodes) and _has_reversed_parents(root):
        return [replace(node, parents=node.parents[::-1]) for node in nodes]
    return nodes


def format_xdsl(nodes: Sequence[Node]) -> str:
    """Return the XDSL text of `nodes`, which are in topological order. The layout has one row for each depth."""
    root = Element("smile", version="1.0", id="unknown", numsamples="10000")
    definitions = SubElement(root, "nodes")
    layout = SubElement(SubElement(root, "extensions"), "genie", version="1.0", app="Defendotron", name="unknown")
    depths: dict[str, int] = {}
    row_lengths: Counter[int] = Counter()
    for node in nodes:
        element = SubElement(definitions, "cpt" if node.kind == "chance" else node.kind, id=node.name)
        for state in node.states:
            SubElement(element, "state", id=state)
        if node.parents:
            SubElement(element, "parents").text = " ".join(node.parents)
        if node.values is not None:
            tag = "utilities" if node.kind == "utility" else "probabilities"
            SubElement(element, tag).text = " ".join(node.format_rows())
        depth = depths[node.name] = max((depths[parent] + 1 for parent in node.parents), default=0)
        _add_icon(layout, node.name, left=20 + 140 * row_lengths[depth], top=20 + 100 * depth)
        row_lengths[depth] += 1
    return format_xml(root)


def _add_icon(layout: Element, name: str, left: int, top: int) -> None:
    icon = SubElement(layout, "node", id=name)
    SubElement(icon, "name").text = name
    SubElement(icon, "interior", color="e5f6f7")
    SubElement(icon, "outline", color="000080")
    SubElement(icon, "font", color="000000", name="Arial", size="8")
    SubElement(icon, "position").text = f"{left} {top} {left + 100} {top + 50}"


def _has_reversed_parents(root: Element) -> bool:
    """Return whether aGrUM wrote the document. Its first parent varies fastest in a CPT, where GeNIe's last does."""
    application = root.find("extensions/genie[@app]")
    match = None if application is None else re.match(r"aGrUM (\d+)\.(\d+)\.(\d+)", application.attrib["app"])
    if match and tuple(map(int, match.groups())) > _LAST_VERIFIED_AGRUM_VERSION:
        raise InvalidDataError(
            f"It was written by {match[0]}. Earlier versions reverse the parent order of XDSL tables, so the order in "
            "this file is unknown. Save it as .bifxml."
        )
    return match is not None


def _parse_node(element: Element, utility_weights: Mapping[str, float]) -> Node:
    name, parents = element.attrib["id"], _read_tokens(element, "parents")
    states = tuple(state.attrib["id"] for state in element.iterfind("state"))
    match element.tag:
        case "cpt":
            return Node(name, "chance", states, parents, _read_numbers(element, "probabilities"))
        case "deterministic":
            indicators = [[state == result for state in states] for result in _read_tokens(element, "resultingstates")]
            return Node(name, "chance", states, parents, np.array(indicators, float))
        case "noisymax":
            return Node(name, "chance", states, parents, partial(_expand_noisy_max, element))
        case "decision":
            return Node(name, "decision", states, parents)
        case "utility":
            return Node(
                name, "utility", (), parents, _read_numbers(element, "utilities") * utility_weights.get(name, 1.0)
            )
    raise InvalidDataError(f"{name} has the node type {element.tag}, which is not read. Convert it to a general CPT.")


def _expand_noisy_max(element: Element, variables: Sequence[Variable]) -> Array:
    """Return the CPT of a noisy-MAX node, whose states run from the strongest to the distinguished one.

    `strengths` lists each parent's state indices from the strongest to the distinguished one. `parameters` has a
    distribution for each of those, in that order, and a last one for the leak. They are net parameters (Díez, 1993):
    the node is the maximum of independent causes, so its cumulative distribution is the product of theirs.
    """
    *parents, child = variables
    strengths = _read_numbers(element, "strengths")
    shape = [sum(map(len, parents)) + 1, len(child)]
    parameters = reshape_table(_read_numbers(element, "parameters"), shape, child.name)
    row_sums = parameters.sum(axis=1, keepdims=True)
    if parameters.min() < 0 or np.abs(row_sums - 1).max() > ROW_SUM_TOLERANCE:
        raise InvalidDataError(f"The noisy-MAX parameters of {child.name} must be distributions that sum to 1.")
    cumulative_rows = np.cumsum((parameters / row_sums)[:, ::-1], axis=1)
    cumulative, start = cumulative_rows[-1], 0
    for parent in parents:
        state_order = strengths[start : start + len(parent)]
        if sorted(state_order) != list(range(len(parent))):
            raise InvalidDataError(f"The strengths of {child.name} must list each state index of {parent.name} once.")
        cumulative = cumulative[..., None, :] * cumulative_rows[start + np.argsort(state_order)]
        start += len(parent)
    cpt: Array = np.diff(cumulative, prepend=0)[..., ::-1]
    return cpt


def _compute_utility_weights(elements: Sequence[Element]) -> dict[str, float]:
    """Return the weight in the total utility of each parent of a multi-attribute utility (`mau`) node."""
    weights: dict[str, float] = {}
    unvisited = {element.attrib["id"] for element in elements if element.tag == "mau"}
    utility_names = {element.attrib["id"] for element in elements if element.tag == "utility"}
    for element in reversed([element for element in elements if element.tag == "mau"]):
        name, parents = element.attrib["id"], _read_tokens(element, "parents")
        unvisited.remove(name)
        coefficients = _read_numbers(element, "weights")
        if len(coefficients) != len(parents) or not set(parents) <= utility_names | unvisited:
            raise InvalidDataError(f"{name} is not a weighted sum of preceding utilities, which is the only kind read.")
        for parent, coefficient in zip(parents, coefficients, strict=True):
            weights[parent] = weights.get(parent, 0.0) + weights.get(name, 1.0) * coefficient
    return weights


def _read_tokens(element: Element, tag: str) -> tuple[str, ...]:
    return tuple(element.findtext(tag, "").split())


def _read_numbers(element: Element, tag: str) -> Array:
    return parse_numbers(element.findtext(tag, ""), element.attrib["id"])
