"""Graph drawing with Graphviz. Edge types differ by line and arrowheads, and node roles by shape, not only colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.formatting import escape_control_characters
from causal.syntax.dot_parser import lock_graphviz
from causal.syntax.identifiers import quote_string

IMAGE_SUFFIXES = (".svg", ".png", ".dot")
MAX_DRAWN_EDGES = 2000

_MAX_PNG_INCHES = 40
_NODE_STYLES = {
    "chance": "shape=ellipse",
    "decision": 'shape=box, fillcolor="#dbeafe"',
    "utility": 'shape=diamond, fillcolor="#fef3c7"',
    "hidden": 'shape=ellipse, style=dashed, fontcolor="#475569", latent=true',
    "selected": "shape=ellipse, peripheries=2, selected=true",
    "adjusted": 'shape=ellipse, fillcolor="#cbd5e1", adjusted=true',
}
_EDGE_STYLES = {
    "->": "",
    "--": 'dir=none, color="#b45309"',
    "<->": 'dir=both, style=dashed, color="#7c3aed", constraint=false',
    "o->": 'dir=both, arrowtail=odot, color="#b45309"',
    "<-o": 'dir=both, arrowhead=odot, color="#b45309"',
    "o-o": 'dir=both, arrowtail=odot, arrowhead=odot, color="#b45309"',
}
_LEGEND_ENTRIES = {
    "decision": "box: decision",
    "utility": "diamond: utility",
    "hidden": "dashed outline: latent variable",
    "selected": "double outline: selection variable",
    "adjusted": "grey: always adjusted for",
    "--": "no arrowhead: direction unsettled",
    "<->": "dashed, two heads: latent confounder",
    **dict.fromkeys(("o->", "<-o", "o-o"), "circle: that end is unsettled"),
}


class DrawnEdge(NamedTuple):
    """An edge to draw. `strength`, from 0 to 1, sets its width."""

    start: str
    edge_type: str
    end: str
    strength: float | None = None


@dataclass(frozen=True)
class Drawing:
    """The nodes and edges to draw. `roles` maps a node to "decision", "utility", "hidden", "selected" or "adjusted".

    >>> "<svg" in Drawing(["A", "B"], [DrawnEdge("A", "--", "B")]).to_svg()
    True
    """

    nodes: Sequence[str]
    edges: Sequence[DrawnEdge]
    roles: Mapping[str, str] = field(default_factory=dict)

    def to_dot(self) -> str:
        """Return the drawing in the DOT language."""
        font, legend = 'fontname="Helvetica"', _quote_label(self._format_legend())
        lines = [
            f'graph [{font}, fontsize=10, fontcolor="#475569", label={legend}, pad=0.15, ranksep=0.4]',
            f'node [{font}, fontsize=13, style=filled, fillcolor="#f8fafc", color="#334155", height=0.42, width=0.6]',
            'edge [color="#334155", arrowsize=0.8]',
        ]
        for node in self.nodes:
            style = _NODE_STYLES[self.roles.get(node, "chance")]
            lines.append(f"{_quote_id(node)} [label={_quote_label(node)}, {style}]")
        for start, edge_type, end, strength in self.edges:
            width = "" if strength is None else f"penwidth={0.4 + 2.6 * strength:.2f}"
            style = ", ".join(filter(None, [_EDGE_STYLES[edge_type], width]))
            lines.append(f"{_quote_id(start)} -> {_quote_id(end)} [{style}]")
        return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def to_svg(self) -> str:
        """Return the drawing as an `<svg>` element, without the XML prolog."""
        text = self.render_bytes(".svg").decode()
        return text[text.index("<svg") :]

    def render_bytes(self, suffix: str) -> bytes:
        """Return the content of a file with `suffix`, which is one of IMAGE_SUFFIXES."""
        if suffix == ".dot":
            if names := [node for node in self.nodes if escape_control_characters(node) != node]:
                raise InvalidParameterError(f"DOT cannot store the control character in {names[0]!r}. Save it as .svg.")
            return self.to_dot().encode()
        options = f"-Gdpi=144 -Gsize={_MAX_PNG_INCHES}" if suffix == ".png" else ""
        return run_graphviz(self.to_dot(), len(self.edges), suffix[1:], options)

    def _format_legend(self) -> str:
        used_styles = {*self.roles.values(), *(edge.edge_type for edge in self.edges)}
        entries = list(dict.fromkeys(entry for style, entry in _LEGEND_ENTRIES.items() if style in used_styles))
        entries += ["width: bootstrap frequency"] * any(edge.strength is not None for edge in self.edges)
        return "".join(f"\n{entry}" for entry in entries)


def run_graphviz(dot: str, edge_count: int, output_format: str, options: str = "") -> bytes:
    """Return the layout of `dot` in a Graphviz `output_format`. Raises ResourceLimitError above MAX_DRAWN_EDGES."""
    if edge_count > MAX_DRAWN_EDGES:
        raise ResourceLimitError(
            f"The graph has {edge_count:,} edges, and the limit for an image is {MAX_DRAWN_EDGES:,}. Save it as .dot."
        )
    from pygraphviz import AGraph

    with lock_graphviz():
        graph = AGraph(string=dot)
        if edge_count > 200:
            graph.graph_attr.update(nslimit=2, mclimit=0.2, splines="line")
        output: bytes = graph.draw(format=output_format, prog="dot", args=options)
    return output


def _quote_id(text: str) -> str:
    return quote_string(escape_control_characters(text))


def _quote_label(text: str) -> str:
    """Escape entities and backslashes, and pad an empty first line, on which Graphviz frees uninitialized memory."""
    padding = " " if text.startswith("\n") else ""
    return _quote_id(padding + text.replace("&", "&amp;")).replace("\n", "\\n")
