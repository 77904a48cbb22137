"""`simulate`: observational or experimental samples from a model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, check_integer
from causal.factors.variable import Variable, encode_states, parse_finite_number
from causal.formatting import format_list
from causal.inference.forward_sampling import StateSamples, sample_forward, to_constant_samples
from causal.inference.monte_carlo import iter_batch_sizes
from causal.networks.bayesian_network import BayesianNetwork
from causal.syntax.identifiers import (
    AssignmentLike,
    parse_assignment,
    parse_names,
    split_outside_quotes,
    to_state_label,
)
from defendotron.api.sources import open_source
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource
from defendotron.results.models import SimulationResult
from structure.files import FilePath
from structure.options import DEFAULT_SEED

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 10**10
MAX_CELLS_IN_MEMORY = 10**9


def simulate(
    source: Source,
    *,
    rows: int = 10_000,
    do: AssignmentLike = None,
    out: FilePath | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> SimulationResult:
    """Sample rows from a model by forward sampling, optionally under interventions.

    Args:
        source: A model file, the name of a bundled example, a model object, or a table to fit one to, as for `load`.
        rows: The number of rows.
        do: The interventions. `"V=1"` fixes a variable, and a bare `"V"` assigns its states uniformly at random.
        out: A table to write in batches (.csv, .tsv, .parquet or .xlsx). If None, the rows are kept in memory.
        seed: The seed of the sampling.
        **options: The source options, as for `load`.

    Returns:
        A result whose `frame` is a DataFrame of the rows, unless they were written to `out`.

    Raises:
        InvalidParameterError: `do` names an unknown variable or state, or randomizes a continuous model.
        NotIdentifiableError: The source does not determine one distribution under `do`.
        ResourceLimitError: `rows` exceeds the limit.

    >>> simulate("sevh", rows=1000, do="V=1").frame["V"].value_counts().to_dict()
    {'1': 1000, '0': 0}
    """
    check_integer(rows, "rows", maximum=MAX_ROWS)
    check_integer(seed, "seed", minimum=0)
    interventions, randomized = _parse_interventions(do)
    model = open_source(source, options, [*interventions, *randomized])
    names = model.names
    if out is None:
        label = f"Without {format_parameter('out')}, {format_parameter('rows')} of {len(names)} columns"
        check_integer(rows, label, maximum=MAX_CELLS_IN_MEMORY // len(names))
    if model.scm and randomized and not model.scm.is_discrete:
        raise InvalidParameterError(
            f"Randomizing {format_list(randomized)} needs a discrete model, and this one has continuous variables. "
            f"Give a value, as in {format_parameter('do', f'{randomized[0]}=1')}."
        )
    rng = np.random.default_rng(seed)
    batches: Iterator[Mapping[str, NDArray[Any]]]
    notes: tuple[str, ...] = ()
    variables: Mapping[str, Variable] = {}
    if model.scm and not randomized:
        values = {name: _parse_scm_value(name, state) for name, state in interventions.items()}
        batches = (model.scm.draw_samples(size, rng, values) for size in iter_batch_sizes(rows))
    else:
        network, notes = _get_sampling_network(model, [*interventions, *randomized])
        variables, fixed_codes = model.variables, to_constant_samples(encode_states(model.variables, interventions))
        batches = (_sample_batch(network, size, rng, fixed_codes, randomized) for size in iter_batch_sizes(rows))
    result = SimulationResult(rows=rows, columns=names, do=interventions, randomized=randomized, seed=seed, notes=notes)
    if out is None:
        all_batches: list[Mapping[str, NDArray[Any]]] = list(batches)
        columns = {name: np.concatenate([batch[name] for batch in all_batches]) for name in names}
        return replace(result, _frame=_build_frame(columns, names, variables))
    from structure.io.writer import write_table  # Imports pandas and PyArrow.

    write_table(out, (_build_frame(batch, names, variables) for batch in batches), inputs=model.input_paths)
    return replace(result, out=str(out))


def _parse_interventions(do: AssignmentLike) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the fixed values in `do`, and the bare names, which are randomized."""
    if do is None or isinstance(do, Mapping):
        return parse_assignment(do), ()
    items = split_outside_quotes(do if isinstance(do, str) else ",".join(do), ",")
    interventions = parse_assignment([item for item in items if len(split_outside_quotes(item, "=")) > 1], "do")
    randomized = parse_names(",".join(item for item in items if len(split_outside_quotes(item, "=")) == 1))
    if conflicts := [name for name in randomized if name in interventions]:
        raise InvalidParameterError(
            f"{format_parameter('do')} both fixes {format_list(conflicts)} and randomizes it. Keep one."
        )
    return interventions, randomized


def _parse_scm_value(name: str, state: str) -> float:
    value = parse_finite_number(to_state_label(state))
    if value is None:
        raise InvalidParameterError(f'In a structural model {name} is a number, and cannot be set to "{state}".')
    return value


def _get_sampling_network(model: ModelSource, treatments: Sequence[str]) -> tuple[BayesianNetwork, tuple[str, ...]]:
    """Return the one network that the source determines under interventions on `treatments`, and its assumptions."""
    candidates = model.find_candidate_graphs(treatments)
    if len(candidates.graphs) > 1:
        raise NotIdentifiableError(
            f"The data do not determine the interventional distribution. {candidates.orientation_hint}"
        )
    network = model.network if model.network and model.specified_graph else model.fit_model(candidates.graphs[0])
    if not isinstance(network, BayesianNetwork):
        raise NotIdentifiableError(
            "A table does not determine the CPTs of its hidden causes, so rows cannot be sampled from that graph."
        )
    return network, candidates.notes


def _sample_batch(
    network: BayesianNetwork, size: int, rng: np.random.Generator, fixed_codes: StateSamples, randomized: Sequence[str]
) -> StateSamples:
    random_codes = {name: rng.integers(len(network.variables[name]), size=size) for name in sorted(randomized)}
    samples = sample_forward(network, size, rng, fixed_codes | random_codes, network.variables)
    return {name: np.broadcast_to(codes, size) for name, codes in samples.items()}


def _build_frame(columns: Mapping[str, Any], names: Sequence[str], variables: Mapping[str, Variable]) -> "pd.DataFrame":
    """Return the `columns` in `names` as a DataFrame. Those in `variables` hold state codes, and become categorical."""
    import pandas as pd

    def decode_column(name: str) -> Any:
        if name in variables:
            return pd.Categorical.from_codes(columns[name], variables[name].states, validate=False)
        return columns[name]

    return pd.DataFrame({name: decode_column(name) for name in names}, copy=False)
