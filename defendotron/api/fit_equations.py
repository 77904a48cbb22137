"""`fit_equations`: a linear-Gaussian SCM from a table and a DAG."""

from collections.abc import Collection
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.scm.model import StructuralModel
from defendotron.api.sources import open_source
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource, SCMSource
from structure.parameters.linear_gaussian import fit_linear_gaussian

LINEARITY_NOTE = (
    "This assumes that each variable is linear in its parents, with normal noise, and treats the fitted equations "
    "as true."
)


def fit_equations(source: Source, **options: Unpack[SourceOptions]) -> StructuralModel:
    """Fit a linear SCM with normal noise, by regressing each variable on its parents in a specified DAG.

    Args:
        source: A table: a path, the name of an example, a DataFrame or a loaded `Model`.
        **options: The keywords of `load`. `graph` is required, and must have no bidirected edges.

    Returns:
        The fitted `StructuralModel`. Every function accepts it as a source, and it prints as `.scm` text.

    Raises:
        InvalidParameterError: `source` is not a table, or no graph is specified.
        DefendotronError: The graph has a hidden common cause, a column is not numeric, a variable with parents is
            binary, or the parents of a variable are collinear.

    >>> from defendotron import ask, simulate
    >>> model = fit_equations(simulate("afterschool", rows=5000).frame, graph="X -> Z -> Y; X -> Y")
    >>> round(ask(model, "E[Y | do(X=1)]").value)
    14
    """
    return fit_linear_model(open_source(source, options)).scm


def fit_linear_model(source: ModelSource, treatments: Collection[str] = ()) -> SCMSource:
    """Return a source with the linear SCM that is fitted to the dataset of `source`. `treatments` may be binary."""
    if source.dataset is None:
        raise InvalidParameterError(f"Equations are fitted to a table, and {source.name} is a model.")
    if source.specified_graph is None:
        raise InvalidParameterError(
            "Equations need the direction of every edge, and a table determines only a Markov equivalence class. "
            f"Specify the DAG with {format_parameter('graph')}."
        )
    scm = fit_linear_gaussian(source.dataset, source.specified_graph, treatments)
    return SCMSource(name=source.name, scm=scm, specified_graph=scm.graph, input_paths=source.input_paths)
