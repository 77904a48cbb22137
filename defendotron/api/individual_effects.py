"""`effect` with `each`: the treatment effect on each unit of a table, given that unit's row."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import NotIdentifiableError, check_integer
from causal.scm.individual_effects import DEFAULT_SAMPLES_PER_UNIT, UnitCounterfactuals
from causal.scm.inference import MAX_SAMPLES
from causal.scm.parallel_worlds import build_potential_outcome, parse_numeric_value
from defendotron.analysis.individual_effects import IndividualEffectStream
from defendotron.api.fit_equations import LINEARITY_NOTE, fit_linear_model
from defendotron.models.sources import ModelSource
from defendotron.results.individual_effects import IndividualEffectsResult
from structure.effects.estimand import parse_outcome
from structure.files import FilePath


def compute_individual_effects(
    source: ModelSource,
    units: Any,
    unit_chunks: Iterable[Any],
    *,
    treatment: str,
    outcome: str,
    treated: object = None,
    control: object = None,
    out: FilePath | None = None,
    assume: str | None = None,
    samples: int | None = None,
    seed: int = 0,
) -> IndividualEffectsResult:
    """Return the potential outcomes of each row of `units`, under the posterior of the noise given that row.

    `unit_chunks` are the rows of `units`, from `read_records`.

    >>> import pandas as pd
    >>> from defendotron import effect
    >>> student = pd.DataFrame({"X": [1], "Z": [2], "Y": [-2]})
    >>> effect("afterschool", each=student, treatment="X", treated=3, control=1, outcome="Y").frame
       X  Z  Y  if_treated  if_control  effect  standard_error
    0  1  2 -2        26.0        -2.0    28.0             0.0
    """
    model = fit_linear_model(source, [treatment]) if assume == "linear" and source.dataset else source
    if model.scm is None:
        raise NotIdentifiableError(
            f"An individual effect needs equations, and {model.name} has only probabilities, which at best bound it. "
            f"Pass a .scm model, or a table with {format_parameter('graph')} and {format_parameter('assume', 'linear')}"
            ". For bounds, use ask or attribute."
        )
    samples = DEFAULT_SAMPLES_PER_UNIT if samples is None else samples
    check_integer(samples, "samples", maximum=MAX_SAMPLES // 10)
    target = parse_outcome(outcome)
    model.check_names([treatment, target.name])
    levels = (
        parse_numeric_value(treatment, 1 if treated is None else treated),
        parse_numeric_value(treatment, 0 if control is None else control),
    )
    first, second = (
        replace(target, world=build_potential_outcome(target.name, {treatment: level}).world) for level in levels
    )
    stream = IndividualEffectStream(model.names, source, UnitCounterfactuals(model.scm, first, second, samples, seed))
    chunks, frame = stream.iter_chunks(unit_chunks), None
    if out is None:
        import pandas as pd

        frame = pd.concat(list(chunks))
    else:
        from structure.io.writer import write_table

        first_chunk = next(chunks)  # Reading it sets `input_columns`.
        inputs = [*model.input_paths, units]
        write_table(out, chain([first_chunk], chunks), inputs=inputs, verbatim_columns=stream.input_columns)
    treated_mean, control_mean, mean_effect, standard_error, raised, lowered = stream.compute_means()
    result = IndividualEffectsResult(
        treatment=treatment,
        outcome=target.name if target.state is None else f"P({target})",
        compared=levels,
        people=stream.unit_count,
        value=mean_effect,
        treated=treated_mean,
        control=control_mean,
        smallest=stream.min_effect,
        largest=stream.max_effect,
        raised=raised,
        lowered=lowered,
        standard_error=standard_error or None,
        columns=tuple(stream.output_columns),
        ignored=tuple(name for name in stream.input_columns if name not in stream.variable_columns.values()),
        out=None if out is None else str(out),
        notes=() if model is source else (LINEARITY_NOTE,),
        _frame=frame,
    )
    return source.attach_provenance(result)
