"""The Twin worlds view: the factual and the counterfactual world, which share their exogenous noise."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from werkzeug.datastructures import MultiDict

from causal.exceptions import DefendotronError
from causal.formatting import format_number
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.api.ask import ask
from defendotron.models.sources import ModelSource
from defendotron.results.scm_queries import SCMQueryResult
from defendotron.web.views.state import ExplorerModel, get_url_assignment

_MAX_DRAWN_NODES = 40
_MAX_NODES_FOR_FULL_GRAPH = 6


class Scenario(NamedTuple):
    """The factual evidence and the counterfactual intervention."""

    model: ModelSource
    evidence: tuple[Event, ...]
    treatment: str
    treatment_value: str
    target: str

    def build_query(self, name: str, counterfactual: bool) -> ParsedQuery:
        term = Event(name, world=((self.treatment, self.treatment_value),) if counterfactual else ())
        return ParsedQuery((term,), self.evidence, is_expectation=self.model.scm is not None)


class TwinDiagram(NamedTuple):
    """The parents and the label of each node. Without labels, no diagram is drawn."""

    parents: Mapping[str, Collection[str]]
    noise: Mapping[str, str]
    factual: Mapping[str, str]
    counterfactual: Mapping[str, str]
    is_certain: bool = False
    caption: str = ""


def build_counterfactual_context(explorer_model: ExplorerModel, parameters: MultiDict[str, str]) -> dict[str, Any]:
    model, states = explorer_model.model, explorer_model.states
    values: Mapping[str, str] = parameters if "edited" in parameters else explorer_model.initial_state.twin
    treatment, target = values.get("had", next(iter(states))), values.get("ask", [*states][-1])
    model.check_names([treatment, target])
    treatment_value = values.get("been", "0")
    treatment_value = (
        treatment_value if treatment_value in states[treatment] or not states[treatment] else states[treatment][0]
    )
    given = get_url_assignment(values, "see")
    context = {
        "states": states,
        "given": given,
        "treatment": treatment,
        "treatment_value": treatment_value,
        "target": target,
    }
    scenario = Scenario(
        model, tuple(Event(name, state) for name, state in given.items()), treatment, treatment_value, target
    )
    try:
        result = ask(model, scenario.build_query(target, counterfactual=True), explain=model.scm is not None)
        diagram = (
            _build_scm_diagram(scenario, [*states], result)
            if isinstance(result, SCMQueryResult)
            else _build_network_diagram(scenario)
        )
    except DefendotronError as error:
        return context | {"error_message": str(error)}
    command = explorer_model.format_command("ask", result.question, explain=model.scm is not None)
    return context | {"result": result, "diagram": diagram, "command": command, "error_message": ""}


def _build_scm_diagram(scenario: Scenario, names: Sequence[str], result: SCMQueryResult) -> TwinDiagram:
    parents = scenario.model.scm.inputs if scenario.model.scm else {}
    noise = dict.fromkeys(source for name in names for source in parents[name] if source not in names)
    means, standard_deviations = result.noise or {}, result.noise_sd or {}
    is_certain = all(standard_deviations.get(name) == 0 for name in noise)
    if len(names) > _MAX_DRAWN_NODES:
        return TwinDiagram({}, {}, {}, {}, is_certain)

    def label_world(counterfactual: bool, known: Collection[str]) -> dict[str, str]:
        values = {name: ask(scenario.model, scenario.build_query(name, counterfactual)).value for name in names}
        return {name: _format_label(name, value, is_certain or name in known) for name, value in values.items()}

    return TwinDiagram(
        parents,
        {name: _format_label(name, means.get(name), not standard_deviations.get(name)) for name in noise},
        label_world(False, [event.name for event in scenario.evidence]),
        label_world(True, [scenario.treatment]),
        is_certain,
        "" if is_certain else "≈ marks an average: the evidence does not determine all of the exogenous noise.",
    )


def _build_network_diagram(scenario: Scenario) -> TwinDiagram:
    """CPTs do not determine the noise, so only the values that the intervention cannot change carry over."""
    first, *others = scenario.model.find_candidate_graphs(
        [scenario.treatment], [scenario.target] * (scenario.target != scenario.treatment)
    ).graphs
    graph = first.project_latents()
    descendants = graph.descendants(scenario.treatment)
    path_nodes = {scenario.treatment, scenario.target} | (descendants & graph.ancestors(scenario.target))
    names = [
        name for name in graph.topological_order if len(graph.nodes) <= _MAX_NODES_FOR_FULL_GRAPH or name in path_nodes
    ]
    if others or len(names) > _MAX_DRAWN_NODES:
        return TwinDiagram({}, {}, {}, {})
    bidirected_edges = [pair for pair in graph.bidirected_edges if set(pair) <= set(names)]
    exogenous = {
        name: [f"U({name})", *(f"U({a}, {b})" for a, b in bidirected_edges if name in (a, b))] for name in names
    }
    factual = dict.fromkeys(names, "?") | {event.name: event.state for event in scenario.evidence}
    counterfactual = factual | dict.fromkeys(descendants, "?") | {scenario.treatment: scenario.treatment_value}
    return TwinDiagram(
        {name: [*(parent for parent in graph.parents(name) if parent in names), *exogenous[name]] for name in names},
        {term: term for name in names for term in exogenous[name]},
        {name: f"{name} = {factual[name]}" for name in names},
        {name: f"{name} = {counterfactual[name]}" for name in names},
        caption=""
        if len(names) == len(graph.nodes)
        else f"Only the directed paths from {scenario.treatment} to {scenario.target} are drawn.",
    )


def _format_label(name: str, value: float | None, is_exact: bool) -> str:
    return name if value is None else f"{name} {'=' if is_exact else '≈'} {format_number(value)}"
