"""Reading and verified writing of the formats of other tools: BIF, NET, XMLBIF and XDSL."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.formats.bif import format_bif, parse_bif
from defendotron.formats.net import format_net, parse_net
from defendotron.formats.nodes import Node, build_source, list_nodes
from defendotron.formats.xdsl import format_xdsl, parse_xdsl
from defendotron.formats.xml_documents import parse_xml
from defendotron.formats.xmlbif import format_xmlbif, parse_xmlbif
from defendotron.models.sources import ModelSource
from structure.files import read_bytes, read_text

_FORMATTERS: dict[str, Callable[[Sequence[Node]], str]] = {
    "BIF": format_bif,
    "NET": format_net,
    "XMLBIF": format_xmlbif,
    "XDSL": format_xdsl,
}
_XML_PARSERS = {"bif": parse_xmlbif, "smile": parse_xdsl}


def read_interchange_format(path: Path, format_name: str) -> ModelSource:
    """Return the model in the file `path`. Raise InvalidDataError if it is malformed or has an unsupported part."""
    content = read_bytes(path)
    # Weka and JavaBayes save XMLBIF under .bif.
    is_xml = format_name in ("XMLBIF", "XDSL") or re.match(rb"(\xef\xbb\xbf)?\s*<", content)
    text = "" if is_xml else read_text(path)
    try:
        nodes = _parse_xml_nodes(content) if is_xml else parse_bif(text) if format_name == "BIF" else parse_net(text)
        return build_source(nodes, path.name)
    except (InvalidDataError, InvalidParameterError) as error:  # A grammar raises the latter for a syntax error.
        raise InvalidDataError(f"{path.name} cannot be read as {format_name}. {error}") from None


def write_interchange_format(model: ModelSource, network: BayesianNetwork, path: Path, format_name: str) -> None:
    """Write `network` with the decisions and utilities of `model`.

    Raises InvalidParameterError if the file does not read back as the same model.
    """
    nodes = list_nodes(network, model.decisions, model.utilities)
    path.write_text(_FORMATTERS[format_name](nodes), encoding="utf-8", errors="replace")
    if not _is_reproduced(nodes, path, format_name):
        labels = [label for node in nodes for label in (node.name, *node.states)]
        unsafe_labels = [label for label in labels if not re.fullmatch(r"\w+", label, re.ASCII)]
        lost_part = next(
            (label for label in unsafe_labels if '"' in label or not label.isprintable()),
            next((node.name for node in nodes if node.name in unsafe_labels), next(iter(unsafe_labels), None)),
        )
        description = "this network" if lost_part is None else f'the name or state "{lost_part}"'
        raise InvalidParameterError(
            f"{format_name} cannot hold {description}, so nothing was written. Save it as .json."
        )


def _parse_xml_nodes(content: bytes) -> list[Node]:
    root = parse_xml(content)
    if root.tag not in _XML_PARSERS:
        raise InvalidDataError(
            f"Its root element is <{root.tag}>, and only <BIF> (XMLBIF) and <smile> (XDSL) are read. "
            "Save a model in one of those formats, or a table as CSV."
        )
    return _XML_PARSERS[root.tag](root)


def _is_reproduced(nodes: Sequence[Node], path: Path, format_name: str) -> bool:
    try:
        model = read_interchange_format(path, format_name)
    except InvalidDataError:
        return False
    assert model.network is not None
    reloaded_nodes = list_nodes(model.network, model.decisions, model.utilities)
    return len(nodes) == len(reloaded_nodes) and all(
        (node.kind, node.axes, node.states) == (reloaded.kind, reloaded.axes, reloaded.states)
        and (node.values is None or np.allclose(np.asarray(node.values), np.asarray(reloaded.values), 1e-6, 0))
        for node, reloaded in zip(nodes, reloaded_nodes, strict=True)
    )
