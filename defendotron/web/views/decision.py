"""The Decide view: expected utilities and VPI, as the evidence, utilities and CPT entries are edited."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import numpy as np
from werkzeug.datastructures import MultiDict

import defendotron
from causal.exceptions import DefendotronError
from causal.factors.variable import decode_states, parse_finite_number
from causal.formatting import format_assignment
from causal.syntax.identifiers import parse_assignment, parse_names, to_state_label
from defendotron.decisions.utility import parse_amount, parse_utility
from defendotron.models.sources import ModelSource
from defendotron.web.command_line import format_command_line
from defendotron.web.report import draw_decision_graph
from defendotron.web.views.state import ExplorerModel, get_url_assignment

_MAX_SLIDERS = 10


def build_decision_context(explorer_model: ExplorerModel, parameters: MultiDict[str, str]) -> dict[str, Any]:
    parameters = parameters if "edited" in parameters else _build_initial_parameters(explorer_model)
    decisions, outcomes = parameters.getlist("decision"), parameters.getlist("outcome")
    explorer_model.model.check_names([*decisions, *outcomes])
    utility = {name: _get_utility_fields(explorer_model, name, parameters) for name in outcomes}
    observables = {
        name: states for name, states in explorer_model.states.items() if name not in (*decisions, *outcomes)
    }
    given = {name: state for name, state in get_url_assignment(parameters, "see").items() if name in observables}
    model = apply_sliders(explorer_model, parameters)
    sliders = {
        key: model.network.cpts[name].values[row][1]
        for key, name, row in _iter_slider_rows(model, decisions)
        if model.network
    }
    context = {
        "decisions": decisions,
        "utility": utility,
        "observables": observables,
        "given": given,
        "sliders": sliders,
    }
    if not decisions or not (utility or model.utilities):
        return context | {"result": None, "error_message": ""}
    order = (
        explorer_model.initial_state.decide.get("order")
        if set(decisions) == set(_build_initial_parameters(explorer_model).getlist("decision"))
        else None
    )
    try:
        terms = {name: utilities.get("", utilities) for name, utilities in utility.items()}
        result = defendotron.decide(model, decision=decisions, utility=terms or None, given=given, order=order)
    except DefendotronError as error:
        return context | {"result": None, "error_message": str(error)}
    keywords = {"decision": decisions, "utility": result.utility, "given": given, "order": order}
    is_edited = model is not explorer_model.model
    return context | {
        "result": result,
        "error_message": "",
        "graph": draw_decision_graph(model, result, order),
        "command": format_command_line("decide", "edited.json", **keywords)
        if is_edited
        else explorer_model.format_command("decide", **keywords),
        "download": f"/edited.json?{urlencode(list(parameters.items(multi=True)))}" if is_edited else "",
    }


def apply_sliders(explorer_model: ExplorerModel, parameters: MultiDict[str, str]) -> ModelSource:
    """Return the model with the CPT entries that the sliders specify."""
    model = explorer_model.model
    for key, name, row in _iter_slider_rows(explorer_model.model, parameters.getlist("decision")):
        if key in parameters and model.network:
            values, probability = model.network.cpts[name].values.copy(), parse_amount(parameters[key], key)
            if abs(probability - values[row][1]) > 1e-9:
                values[row] = 1 - probability, probability
                model = model.with_cpt(name, values)
    return model


def _iter_slider_rows(model: ModelSource, decisions: Collection[str]) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yield the label, variable and CPT row of each slider. A small network has one per row of a binary CPT."""
    network = model.network
    if network is None or model.specified_graph is None or network.counts:
        return
    cpts = {name: cpt for name, cpt in network.cpts.items() if name not in decisions}
    if sum(cpt.values.size for cpt in cpts.values()) > 2 * _MAX_SLIDERS:
        return
    for name, (axes, values) in cpts.items():
        if values.shape[-1] == 2 and np.allclose(values, values.round(2), rtol=0, atol=1e-9):
            for row in np.ndindex(values.shape[:-1]):
                parent_states = format_assignment(decode_states(network.variables, dict(zip(axes, row, strict=False))))
                yield (
                    f"P({name}={network.variables[name].states[1]}{' | ' * bool(parent_states)}{parent_states})",
                    name,
                    row,
                )


def _get_utility_fields(explorer_model: ExplorerModel, name: str, parameters: Mapping[str, str]) -> dict[str, str]:
    """Return the text of each state's utility field. A continuous variable has one field, its weight, under ""."""
    if not explorer_model.is_discrete or explorer_model.model.variables[name].cuts is not None:
        return {"": parameters.get(f"u:{name}=", "1")}
    return {
        state: parameters.get(f"u:{name}={state}", "0" if parse_finite_number(state) is None else state)
        for state in explorer_model.states[name]
    }


def _build_initial_parameters(explorer_model: ExplorerModel) -> MultiDict[str, str]:
    """Return the URL parameters that correspond to the keywords of `explore`."""
    keywords = explorer_model.initial_state.decide
    pairs = [("decision", name) for name in parse_names(keywords.get("decision")) or explorer_model.model.decisions]
    pairs += [(f"see:{name}", state) for name, state in parse_assignment(keywords.get("given")).items()]
    utilities: dict[str, float] = {}
    for term in parse_utility(keywords.get("utility")):
        explorer_model.model.check_names([term.name])
        pairs.append(("outcome", term.name))
        if "" in _get_utility_fields(explorer_model, term.name, {}) and term.values is None:
            term_utilities = {"": term.weight}
        else:
            variable = explorer_model.model.variables[term.name]
            values = (
                term.to_factor(variable).values
                if term.values
                else np.multiply(variable.get_numeric_states(), term.weight)
            )
            term_utilities = dict(zip(variable.states, values.tolist(), strict=True))
        for state, value in term_utilities.items():
            utilities[f"u:{term.name}={state}"] = utilities.get(f"u:{term.name}={state}", 0.0) + value
    return MultiDict([*dict.fromkeys(pairs), *((key, to_state_label(value)) for key, value in utilities.items())])
