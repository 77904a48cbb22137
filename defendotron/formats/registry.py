"""Reading and writing of model files and graph images. The extension selects the format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.admg import Edge
from causal.graphs.drawing import IMAGE_SUFFIXES, Drawing
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.formats.json_format import deserialize_model, serialize_model
from defendotron.models.sources import ModelSource, SCMSource
from defendotron.rendering.plots import build_drawing
from structure.discovery.options import PAG_METHODS
from structure.discovery.result import DiscoveryResult
from structure.files import FilePath, read_bytes, read_text, write_atomically

_INTERCHANGE_FORMATS = {
    ".bif": "BIF",
    **dict.fromkeys((".xmlbif", ".bifxml", ".xml"), "XMLBIF"),
    **dict.fromkeys((".net", ".hugin"), "NET"),
    ".xdsl": "XDSL",
}
MODEL_SUFFIXES = (".json", *_INTERCHANGE_FORMATS, ".scm")


def get_format_suffix(path: FilePath) -> str:
    """Return the lowercase extension that selects the format of the input `path`, which precedes any `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_model(path: Path) -> ModelSource:
    """Return the source in a file with one of `MODEL_SUFFIXES`."""
    suffix = get_format_suffix(path)
    if suffix == ".json":
        model: ModelSource = deserialize_model(read_bytes(path), path.name)
    elif suffix == ".scm":
        from causal.scm.model import StructuralModel  # Imports SymPy.

        scm = StructuralModel(read_text(path))
        model = SCMSource(name=path.name, scm=scm, specified_graph=scm.graph)
    else:
        from defendotron.formats.interchange import read_interchange_format  # Imports the XML parser.

        model = read_interchange_format(path, _INTERCHANGE_FORMATS[suffix])
    return replace(model, input_paths=(path,))


def save_model(
    model: ModelSource,
    path: FilePath,
    discovery: DiscoveryResult | None = None,
    strength: Mapping[Edge, float] | None = None,
) -> None:
    """Write `model`, or an image of its graph. `discovery` is the learned structure, if no graph is specified."""
    suffix = check_suffix(path)
    if suffix in IMAGE_SUFFIXES:
        save_drawing(build_model_drawing(model, discovery, strength), path, model)
        return
    with write_atomically(path, model.input_paths) as temporary_path:
        if suffix == ".scm" and model.scm:
            temporary_path.write_text(str(model.scm), encoding="utf-8")
        elif suffix == ".json":
            temporary_path.write_text(
                serialize_model(model, _get_network_to_save(model, discovery, suffix), discovery), encoding="utf-8"
            )
        else:
            network = _get_network_to_save(model, discovery, suffix)
            _check_lossless(model, network, discovery, _INTERCHANGE_FORMATS[suffix])
            from defendotron.formats.interchange import write_interchange_format  # Imports the XML parser.

            write_interchange_format(model, network, temporary_path, _INTERCHANGE_FORMATS[suffix])


def build_model_drawing(
    model: ModelSource, discovery: DiscoveryResult | None, strength: Mapping[Edge, float] | None = None
) -> Drawing:
    """Return the drawing of the learned or specified graph, with each edge's bootstrap `strength` if given."""
    return build_drawing(discovery or model.graph, strength, decisions=model.decisions)


def save_drawing(graph_drawing: Drawing, path: FilePath, model: ModelSource) -> None:
    """Write `graph_drawing` to `path`, which may not be an input of `model`."""
    with write_atomically(path, model.input_paths) as temporary_path:
        temporary_path.write_bytes(graph_drawing.render_bytes(temporary_path.suffix.lower()))


def check_suffix(path: FilePath) -> str:
    """Return the lowercase extension of `path`. Raise InvalidParameterError if no format has it."""
    suffix = Path(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES + IMAGE_SUFFIXES:
        raise InvalidParameterError(
            f"{path} has no extension that selects a format. A model is {format_list(MODEL_SUFFIXES, 'or')}, and an "
            f"image is {format_list(IMAGE_SUFFIXES, 'or')}."
        )
    return suffix


def _get_network_to_save(model: ModelSource, discovery: DiscoveryResult | None, suffix: str) -> BayesianNetwork:
    if model.scm:
        raise InvalidParameterError("CPTs would lose the equations of a structural model. Save it as .scm.")
    if suffix == ".scm":
        raise InvalidParameterError(
            "CPTs do not determine structural equations, so there is no .scm. Save it as .json."
        )
    if discovery and discovery.method in PAG_METHODS:
        raise InvalidParameterError(
            "FCI's result is a PAG without CPTs, so it cannot be saved as a model. Save an image."
        )
    network = model.network or model.fit_model(discovery.consistent_dag if discovery else model.graph)
    if not isinstance(network, BayesianNetwork):
        raise InvalidParameterError(
            "With hidden common causes, a table does not determine a network, so there is no model to save. "
            "Keep the table and the graph, or save an image."
        )
    return network


def _check_lossless(
    model: ModelSource, network: BayesianNetwork, discovery: DiscoveryResult | None, format_name: str
) -> None:
    """Raise InvalidParameterError if `model` has a part that the format `format_name` does not store."""
    if format_name == "BIF" and (model.decisions or model.utilities):
        raise InvalidParameterError(
            f"BIF would lose the decisions and utilities of {model.name}. Save it as .xdsl, .xmlbif, .net or .json."
        )
    undirected_edges = [f"{a} -- {b}" for a, b in discovery.pdag.undirected_edges] if discovery else []
    latent = model.specified_graph.latent if model.specified_graph else frozenset()
    losses = {
        "would turn the undirected edges {} into directed ones": undirected_edges,
        "would lose the bin edges of {}": [
            name for name, variable in network.variables.items() if variable.cuts is not None
        ],
        "would need a guess for the unobserved parent configurations of {}": list(network.empty_parent_configurations),
        "would not say that these are hidden: {}": sorted(latent.intersection(network.variables)),
    }
    for template, names in losses.items():
        if names:
            alternative = f", or orient them with {format_parameter('tiers')}" if names is undirected_edges else ""
            raise InvalidParameterError(
                f"{format_name} {template.format(format_list(names))}. Save it as .json{alternative}."
            )
