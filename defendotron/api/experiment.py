"""`experiment`: a comparison of structure-learning methods, against a known model or by cross-validation."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from itertools import product
from math import inf, isclose, isfinite
from numbers import Real
from typing import Any, Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer, check_known
from causal.factors.variable import parse_finite_number
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from defendotron import __version__
from defendotron.api.simulate import simulate
from defendotron.api.sources import open_source
from defendotron.models.options import Source
from defendotron.models.sources import ModelSource
from defendotron.results.experiment import ExperimentResult
from structure.experiments.checkpoint import PLOT_FILE, get_library_versions, open_checkpoint
from structure.experiments.datasets import MAX_FRAME_CELLS, KFoldSampler, ModelSampler
from structure.experiments.grid import RunSummary, run_grid, summarize_runs
from structure.experiments.methods import parse_methods
from structure.experiments.plot import plot_runs
from structure.experiments.runner import Sampler, Trial, run_trial
from structure.files import FilePath, check_output_path
from structure.options import DEFAULT_SEED, ReadKeywords

MAX_RUNS = 100_000
MAX_TIMEOUT = 10**6


def experiment(
    source: Source,
    *,
    methods: Any = "auto,hc,pc",
    rows: int | str | Iterable[int] | None = None,
    repeats: int | None = None,
    folds: int | None = None,
    timeout: float = 600,
    out: FilePath | None = None,
    graph: str | Graph | None = None,
    seed: int = DEFAULT_SEED,
    workers: int | None = None,
    **options: Unpack[ReadKeywords],
) -> ExperimentResult:
    """Compare structure-learning methods over a grid of sample sizes and seeds.

    Args:
        source: A model, from which the training and test rows are sampled, or a table, which is cross-validated.
        methods: A comma-separated text, a list, or a dict from labels to methods. A method is a name with optional
            settings, as in "pc:alpha=0.01", or a function from a DataFrame to (cause, effect) pairs or a graph.
        rows: The sample sizes. The default is 1,000 and 10,000 for a model, and all rows for a table.
        repeats: The number of seeds, counted up from `seed`. The default is 5 for a model and 1 for a table.
        folds: The number of cross-validation folds of a table. The default is 5.
        timeout: The time limit of one run, in seconds.
        out: A directory in which to record finished runs and the plot. Repeating the call resumes from it.
        graph: The true DAG of a table, against which the structural Hamming distance (SHD) is computed.
        seed: The first seed.
        workers: The number of processes. By default a long experiment uses every core.
        **options: The keywords of `load` that control how a table is read, and `scheduler` for a Dask cluster.

    Returns:
        The metrics of every run, their means, and the best methods. A run that fails or times out is recorded with
        its error, and raises nothing.

    Raises:
        InvalidParameterError: A method, a setting or the design is invalid, the true graph has a hidden common cause,
            or `out` holds another experiment.
        InvalidDataError: The source is malformed, or its counts are not integers.
        ResourceLimitError: A sample size or the number of runs exceeds its limit.

    >>> [run.shd for run in experiment("sevh", methods=["auto", lambda frame: []], rows=50_000, repeats=1).runs]
    [0, 4]
    """
    check_known(options, ReadKeywords.__annotations__, "option")
    method_specs, scheduler = parse_methods(methods), options.pop("scheduler", None)
    model = open_source(source, {**options, "graph": graph})
    true_pdag = _get_true_pdag(model)
    repeats = (1 if model.dataset else 5) if repeats is None else repeats
    check_integer(repeats, "repeats", maximum=MAX_RUNS)
    check_integer(seed, "seed", minimum=0)
    if not (isinstance(timeout, Real) and 0 < timeout <= MAX_TIMEOUT):
        raise InvalidParameterError(
            f"{format_parameter('timeout')} must be a number of seconds above 0 and at most {MAX_TIMEOUT:,}, and "
            f"is {timeout}."
        )
    sampler, sizes, fold_numbers = _design_samples(model, rows, folds)
    check_integer(len(method_specs) * len(sizes) * repeats * len(fold_numbers), "The number of runs", maximum=MAX_RUNS)
    trials = [
        Trial(*combination) for combination in product(method_specs, sizes, range(seed, seed + repeats), fold_numbers)
    ]

    if out is not None:
        check_output_path(out, model.input_paths)
        settings = {
            "source": model.name,
            "fingerprint": _compute_fingerprint(model, true_pdag),
            "reading": {
                name: value if isinstance(value, str | int | list) else repr(value) for name, value in options.items()
            },
            "truth": model.specified_graph and str(model.specified_graph),
            "methods": [method.label for method in method_specs],
            "rows": sizes,
            "seed": int(seed),
            "repeats": int(repeats),
            "folds": fold_numbers[-1],
            "timeout": float(timeout),
            "versions": {"defendotron": __version__} | get_library_versions(),
        }
    run_one = partial(run_trial, sampler, true_pdag, timeout)
    method_versions = {method.label: method.version for method in method_specs}
    with nullcontext() if out is None else open_checkpoint(out, settings, method_versions) as checkpoint:
        runs, resumed = run_grid(run_one, trials, checkpoint, timeout, scheduler=scheduler, workers=workers)
        if checkpoint:
            plot_runs(runs, model.name, checkpoint.output_directory / PLOT_FILE)
    summary = summarize_runs(runs)
    best = _find_best_methods(summary, "shd", -1) if true_pdag else _find_best_methods(summary, "log_likelihood", 1)
    return model.attach_provenance(
        ExperimentResult(runs=runs, summary=summary, best=best, resumed=resumed, out=out and str(out))
    )


def _get_true_pdag(model: ModelSource) -> PDAG | None:
    if model.specified_graph is None:
        return None if model.dataset else PDAG.from_dag(model.find_candidate_graphs().graphs[0])
    graph = model.specified_graph.project_latents()
    if graph.bidirected_edges:
        raise InvalidParameterError(
            f"The true graph has a hidden common cause, {' <-> '.join(graph.bidirected_edges[0])}, so no CPDAG "
            "can equal it. Sample a table with simulate, and compare the methods on it by cross-validation."
        )
    return PDAG.from_dag(graph)


def _design_samples(model: ModelSource, rows: Any, folds: int | None) -> tuple[Sampler, list[int], list[int | None]]:
    """Return the sampler, the sample sizes and the fold numbers."""
    if model.dataset is None:
        if folds is not None:
            raise InvalidParameterError(
                f"{format_parameter('folds')} splits a table, and {model.name} is a model, from which test rows are "
                "sampled."
            )
        sizes = _parse_sample_sizes((1000, 10_000) if rows is None else rows, 2, MAX_FRAME_CELLS // len(model.names))
        return ModelSampler(partial(_simulate_frame, model)), sizes, [None]
    folds, row_count = 5 if folds is None else folds, int(model.dataset.row_count)
    check_integer(folds, "folds", minimum=2, maximum=min(row_count, MAX_RUNS))
    return (
        KFoldSampler(model.dataset, folds),
        _parse_sample_sizes(row_count if rows is None else rows, folds, row_count),
        [*range(1, folds + 1)],
    )


def _parse_sample_sizes(rows: Any, minimum: int, maximum: int) -> list[int]:
    """Return the sorted sample sizes in a text such as "1000,1e4", a list, or one number."""
    entries = rows.split(",") if isinstance(rows, str) else list(rows) if isinstance(rows, Iterable) else [rows]
    sizes = set()
    for entry in entries or ["empty"]:
        number = parse_finite_number(str(entry).replace("_", ""))
        size = int(number) if number is not None and number.is_integer() else entry
        check_integer(size, f"Each size in {format_parameter('rows')}", minimum, maximum)
        sizes.add(int(size))
    return sorted(sizes)


def _simulate_frame(model: ModelSource, row_count: int, seed: int) -> Any:
    return simulate(model, rows=row_count, seed=seed).frame


def _compute_fingerprint(model: ModelSource, true_pdag: PDAG | None) -> str:
    """Return a hash of the source's content, independent of its file name."""
    import joblib

    dataset, network = model.dataset, model.network
    arrays = [*dataset.codes.values(), *dataset.continuous_columns.values(), dataset.weights] if dataset else []
    arrays += [factor.values for factor in network.cpts.values()] if network else []
    return str(joblib.hash([str(true_pdag), str(model.scm), str(model.names), [array.tobytes() for array in arrays]]))


def _find_best_methods(summary: tuple[RunSummary, ...], metric: str, sign: int) -> tuple[str, ...]:
    """Return the methods with the best mean over all sample sizes, among those that finished every run."""
    totals = dict.fromkeys((row.method for row in summary), 0.0)
    for row in summary:
        value = getattr(row, metric)
        totals[row.method] += sign * value if value is not None and row.finished == row.runs else -inf
    best_total = max(totals.values())
    return tuple(
        method for method, total in totals.items() if isfinite(total) and isclose(total, best_total, abs_tol=1e-9)
    )
