"""XMLBIF 0.3, with the decision and utility variables that aGrUM and AIspace use for influence diagrams."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement

from causal.exceptions import InvalidDataError
from defendotron.formats.nodes import Node, NodeKind, check_definitions, parse_numbers
from defendotron.formats.xml_documents import format_xml

_KINDS: dict[str, NodeKind] = {"nature": "chance", "chance": "chance", "decision": "decision", "utility": "utility"}


def parse_xmlbif(root: Element) -> list[Node]:
    """Return the nodes of an XMLBIF document from `parse_xml`."""
    if len(root.findall("network")) > 1:
        raise InvalidDataError("It has several NETWORK elements. Save one network in each file.")
    if root.find("network/probability") is not None:
        raise InvalidDataError("It has the PROBABILITY elements of XMLBIF before version 0.3. Save it as version 0.3.")
    variables, definitions = root.findall("network/variable"), root.findall("network/definition")
    names = [variable.findtext("name", "") for variable in variables]
    table_names = [definition.findtext("for", "") for definition in definitions]
    if not all(names + table_names):
        raise InvalidDataError("Every VARIABLE requires a NAME, and every DEFINITION a FOR.")
    check_definitions(names, table_names)
    definitions_by_name = dict(zip(table_names, definitions, strict=True))
    nodes = []
    for name, variable in zip(names, variables, strict=True):
        type_name = variable.get("TYPE", variable.get("type", "nature")).lower()
        if type_name not in _KINDS:
            raise InvalidDataError(f'{name} has TYPE="{type_name}". Only nature, decision and utility are read.')
        definition = definitions_by_name.get(name, Element("definition"))
        table = definition.findtext("table")
        states, parents = _get_texts(variable, "outcome"), _get_texts(definition, "given")
        nodes.append(Node(name, _KINDS[type_name], states, parents, parse_numbers(table, name) if table else None))
    return nodes


def format_xmlbif(nodes: Sequence[Node]) -> str:
    """Return the XMLBIF text of `nodes`."""
    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    SubElement(network, "NAME").text = "unknown"
    for node in nodes:
        variable = SubElement(network, "VARIABLE", TYPE="nature" if node.kind == "chance" else node.kind)
        SubElement(variable, "NAME").text = node.name
        for state in node.states or ("0",):  # aGrUM requires one outcome of a utility.
            SubElement(variable, "OUTCOME").text = state
    for node in nodes:
        definition = SubElement(network, "DEFINITION")
        SubElement(definition, "FOR").text = node.name
        for parent in node.parents:
            SubElement(definition, "GIVEN").text = parent
        if node.values is not None:
            SubElement(definition, "TABLE").text = " ".join(node.format_rows())
    return format_xml(root)


def _get_texts(element: Element, tag: str) -> tuple[str, ...]:
    return tuple(child.text or "" for child in element.iterfind(tag))
