"""The explanation of a query on an SCM: abduction, action and prediction, with the equations before and after."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from causal.formatting import format_assignment, format_list, format_number
from causal.scm.expressions import Expression, format_expression, format_symbol_name
from causal.scm.inference import NoiseMoments, SCMEstimate, SCMInference
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import Intervention, parse_numeric_value
from causal.scm.simplification import EquationRewrite, iter_rewrites
from defendotron.rendering.blocks import Block, PreformattedBlock, TableBlock

_MAX_ROWS = 30
_MAX_EXPRESSION_WIDTH = 90

_TargetsByWorld = Mapping[Intervention, Sequence[str]]


def explain_scm_query(inference: SCMInference, moments: NoiseMoments, estimate: SCMEstimate) -> Iterator[Block]:
    """Yield the blocks that describe the three steps by which `inference` arrived at `estimate`."""
    targets: dict[Intervention, list[str]] = {}
    for target in map(inference.apply_interventions, inference.query.targets):
        targets.setdefault(target.world, []).append(target.name)
    yield from _explain_abduction(inference, moments)
    yield from _explain_action(inference.model, targets)
    yield from _explain_prediction(inference, targets, {name: mean for name, (mean, sd) in moments.items() if not sd})
    if not all(node in inference.worlds.constants for node in inference.targets):
        method = "exactly" if estimate.standard_error is None else "by sampling"
        yield f"The result is the expectation over the posterior of the remaining noise, computed {method}."


def _explain_abduction(inference: SCMInference, moments: NoiseMoments) -> Iterator[Block]:
    if not inference.query.evidence:
        yield "1. Abduction. There is no evidence, so the noise keeps its prior distribution."
        return
    yield f"1. Abduction. The noise, before and after conditioning on {format_list(inference.query.evidence)}:"
    constrained = [inference.worlds.nodes[node].label for group in inference.abduction.groups for node in group.noise]
    posteriors = dict.fromkeys(constrained, "constrained by the evidence")
    for name, (mean, sd) in moments.items():
        posteriors[name] = f"mean {format_number(mean)}, sd {format_number(sd)}" if sd else format_number(mean)
    priors = inference.model.noise
    rows = [(name, _truncate_text(str(priors[name])), posteriors[name]) for name in priors if name in posteriors]
    yield TableBlock(("noise", "prior", "posterior"), _elide_rows(rows), "lll") if rows else "It is unchanged."


def _explain_action(model: StructuralModel, targets: _TargetsByWorld) -> Iterator[Block]:
    if not any(targets):
        yield "2. Action. There is no intervention, so the equations are unchanged."
    for index, world in enumerate(filter(None, targets)):
        heading = "In another world, with the same noise," if index else "2. Action."
        yield f"{heading} do({format_assignment(dict(world))}) replaces each intervened equation with a constant:"
        rows = [
            (_format_equation(rewrite.name, rewrite.original), _format_equation(rewrite.name, rewrite.simplified))
            for rewrite in _rewrite_ancestors(model, world, targets[world], {})
            if rewrite.substituted != rewrite.original
        ]
        yield TableBlock(("before", "after"), _elide_rows(rows), "ll") if rows else "No relevant equation changes."


def _explain_prediction(
    inference: SCMInference, targets: _TargetsByWorld, recovered_noise: Mapping[str, float]
) -> Iterator[Block]:
    graph = inference.model.graph
    events = [constraint.event for constraint in inference.worlds.constraints]
    observed = {event.name: event for event in events if event.relation == "="}
    for index, (world, names) in enumerate(targets.items()):
        condition = f" under do({format_assignment(dict(world))})" if len(targets) > 1 and world else ""
        if index:
            yield f"And{condition or ' in the factual world'}:"
        else:
            yield f"3. Prediction. The known values are substituted{condition}:"
        affected = graph.descendants([name for name, _ in world if name in graph]).union(dict(world))
        known_values = [
            (name, str(event.state))
            for name, event in observed.items()
            if event.world == world or not (event.world or name in affected)
        ]
        rewrites = _rewrite_ancestors(inference.model, (*known_values, *world), names, recovered_noise)
        rows = [(_format_equation(rewrite.name, rewrite.substituted, rewrite.simplified),) for rewrite in rewrites]
        yield PreformattedBlock([line for (line,) in _elide_rows(rows)])


def _rewrite_ancestors(
    model: StructuralModel, world: Intervention, names: Iterable[str], noise: Mapping[str, float]
) -> Iterator[EquationRewrite]:
    """Rewrite the equations of `names` and of their ancestors in the graph that `world` mutilates."""
    interventions = {name: parse_numeric_value(name, value) for name, value in world}
    variables = [name for name in names if name in model.equations]
    ancestral_set = model.graph.without_arrows_into(interventions.keys()).ancestors(variables).union(variables)
    intervened_noise = {name: value for name, value in interventions.items() if name in model.noise}
    return iter_rewrites(model, ancestral_set, interventions, {**noise, **intervened_noise})


def _format_equation(name: str, *expressions: Expression) -> str:
    sides = dict.fromkeys(_truncate_text(format_expression(expression, digits=6)) for expression in expressions)
    return " = ".join([format_symbol_name(name), *sides])


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_EXPRESSION_WIDTH else text[: _MAX_EXPRESSION_WIDTH - 4] + " ..."


def _elide_rows(rows: Sequence[tuple[str, ...]]) -> Sequence[tuple[str, ...]]:
    """Return `rows`, with a count in place of the middle ones if there are more than `_MAX_ROWS`."""
    if len(rows) <= _MAX_ROWS:
        return rows
    placeholder = (f"({len(rows) - _MAX_ROWS:,} more)", *[""] * (len(rows[0]) - 1))
    return [*rows[: _MAX_ROWS // 2], placeholder, *rows[-_MAX_ROWS // 2 :]]
