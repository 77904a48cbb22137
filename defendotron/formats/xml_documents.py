"""Parsing of XML without entity expansion, and its serialization."""

from xml.etree.ElementTree import Element, ParseError, indent, tostring

from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import fromstring

from causal.exceptions import InvalidDataError


def parse_xml(content: bytes) -> Element:
    """Return the root of a document, with lowercase tags, no namespaces and stripped texts."""
    try:
        root = fromstring(content)
    except EntitiesForbidden as error:
        raise InvalidDataError(
            f"It declares the XML entity {error.name}. Entities are never expanded; write it out."
        ) from None
    except (ParseError, LookupError, ValueError) as error:  # The last two report an unsupported encoding.
        raise InvalidDataError(f"The XML parser reports: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.text = element.text and element.text.strip()
    return root


def format_xml(root: Element) -> str:
    """Return the indented document of `root`, to be encoded as UTF-8."""
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
