"""The positions of the variables' cards and of the edges, from Graphviz."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from causal.graphs.drawing import DrawnEdge, run_graphviz
from defendotron.models.sources import ModelSource
from defendotron.rendering.plots import build_drawing

_BARS_WIDTH = 195
_CHARACTER_WIDTH = 9
_MAX_LABEL_LENGTH = 24
_TITLE_HEIGHT = 36
_STATE_HEIGHT = 30
_MARGIN = 20


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Layout(NamedTuple):
    """Coordinates are in pixels. Each edge has its SVG path and its midpoint."""

    width: int
    height: int
    boxes: Mapping[str, Box]
    edges: Sequence[tuple[DrawnEdge, str, tuple[int, int]]]
    parents: Mapping[str, Sequence[str]]


def compute_layout(model: ModelSource, states: Mapping[str, Sequence[str]]) -> Layout:
    drawn_edges = build_drawing(
        model.specified_graph.project_latents() if model.specified_graph else model.discover_structure()
    ).edges
    node_indices = {name: index for index, name in enumerate(states)}
    heights = [_TITLE_HEIGHT + _STATE_HEIGHT * len(labels) for labels in states.values()]
    label_lengths = [min(max(map(len, labels), default=0), _MAX_LABEL_LENGTH) + 1 for labels in states.values()]
    widths = [_BARS_WIDTH + _CHARACTER_WIDTH * max(length, 3) for length in label_lengths]
    dot = [
        "graph [nodesep=0.3, ranksep=0.6]; node [shape=box, fixedsize=true, label=x]; edge [dir=none]",
        *(f"{index} [width={widths[index] / 72}, height={height / 72}]" for index, height in enumerate(heights)),
        *(
            f"{node_indices[edge.start]} -> {node_indices[edge.end]} [id={index}]"
            for index, edge in enumerate(drawn_edges)
        ),
    ]
    graphviz_output: dict[str, Any] = json.loads(
        run_graphviz("digraph {" + ";".join(dot) + "}", len(drawn_edges), "json0")
    )
    _, _, right, top = map(float, graphviz_output["bb"].split(","))

    def parse_point(text: str) -> tuple[int, int]:
        x, y = map(float, text.split(","))
        return round(x) + _MARGIN, round(top - y) + _MARGIN

    centers = {int(node["name"]): parse_point(node["pos"]) for node in graphviz_output["objects"]}
    boxes = {
        name: Box(
            centers[index][0] - widths[index] // 2,
            centers[index][1] - heights[index] // 2,
            widths[index],
            heights[index],
        )
        for name, index in node_indices.items()
    }
    edges = []
    for spline in graphviz_output.get("edges", ()):
        points = [parse_point(text) for text in spline["pos"].split()]
        (x1, y1), (x2, y2) = points[(len(points) - 1) // 2], points[len(points) // 2]
        path = "M{} {}C".format(*points[0]) + " ".join(f"{x} {y}" for x, y in points[1:])
        edges.append((drawn_edges[int(spline["id"])], path, ((x1 + x2) // 2, (y1 + y2) // 2)))
    parents = {
        name: [edge.start for edge in drawn_edges if edge.end == name and edge.edge_type == "->"] for name in states
    }
    return Layout(round(right) + 2 * _MARGIN, round(top) + 2 * _MARGIN, boxes, edges, parents)
