"""The estimand of an effect: two treatment levels, an outcome and a target population."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Factor
from causal.factors.ordinal_variable import OrdinalVariable
from causal.factors.variable import Variable, encode_states, parse_finite_number
from causal.formatting import format_list
from causal.networks.protocol import CausalModel
from causal.syntax.identifiers import QUOTED_PATTERN, parse_assignment, to_state_label, unquote_name
from causal.syntax.query_parser import Event

# The query grammar reserves brackets, commas and comparison signs. An outcome may contain them unquoted, as in
# `Weight (kg)` and `Income=<=50K`, so it has a pattern of its own.
_OUTCOME_PATTERN = re.compile(rf"\s*({QUOTED_PATTERN}|(?:(?!!=)[^=<>])+?)\s*(?:([<>!=]=|[=<>])(.+))?", re.DOTALL)
_TREATED_LABELS = ("yes", "y", "true", "t", "on", "treated", "treatment", "exposed", "present")
_CONTROL_LABEL = re.compile(
    r"(?:placebo|control|ctrl|sham|hold ?out|no|non|not|without)(?: .*)?"
    r"|none|nothing|false|off|absent|untreated|unexposed|baseline|reference|(?:usual|standard|standard of) care"
)


@dataclass(frozen=True)
class Contrast:
    """E[outcome | do(treatment=treated), subgroup] - E[outcome | do(treatment=control), subgroup].

    That is the ATE, or the CATE if there is a `subgroup`. With `on_treated` it is the ATT. With `per_unit`, the user
    named no levels, and `treated` and `control` represent any two values that differ by 1.
    """

    treatment: str
    treated: str
    control: str
    outcome: Event
    subgroup: Mapping[str, str] = field(default_factory=dict)
    on_treated: bool = False
    per_unit: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.treatment, self.outcome.name, *self.subgroup

    @property
    def levels(self) -> tuple[str, str]:
        return self.treated, self.control

    def get_level_indices(self, variables: Mapping[str, Variable]) -> tuple[int, int]:
        """Return the state indices of the treated level and the control level."""
        variable = variables[self.treatment]
        return variable.index(self.treated), variable.index(self.control)

    def encode_subgroup(self, variables: Mapping[str, Variable]) -> dict[str, int]:
        """Return the state index of each variable of the subgroup."""
        return encode_states(variables, self.subgroup)


def parse_outcome(outcome: str | Mapping[str, object]) -> Event:
    """Return an event such as `Y=1` or `Y>=3`, or a bare variable, which denotes its mean.

    >>> print(parse_outcome("Income=>50K"), parse_outcome("Rooms >= 3"), parse_outcome({"H": 1}))
    Income=">50K" Rooms>=3 H=1
    """
    if isinstance(outcome, Mapping) and len(outcome) == 1:
        return Event(*parse_assignment(outcome).popitem())
    match = _OUTCOME_PATTERN.fullmatch(outcome.strip()) if isinstance(outcome, str) else None
    if match is None:
        raise InvalidParameterError(
            f'{format_parameter("outcome")} takes one event, as in Y=1, or one numeric variable, and is "{outcome}".'
        )
    name, relation, state = match.groups()
    return Event(
        unquote_name(name), state and unquote_name(state), relation="=" if relation in (None, "==") else relation
    )


def resolve_outcome(outcome: Event, variable: Variable) -> Event:
    """Return `outcome`, with an inequality that is the label of a state of `variable` replaced by that state.

    >>> print(resolve_outcome(parse_outcome("Income>50K"), Variable("Income", ("<=50K", ">50K"))))
    Income=">50K"
    """
    label = f"{outcome.relation}{outcome.state}"
    return Event(outcome.name, label) if outcome.relation != "=" and label in variable.states else outcome


def build_outcome_factor(model: CausalModel, outcome: Event) -> Factor:
    """Return the value of `outcome` in each state: the variable's numeric value, or the event's indicator."""
    if outcome.state is None:
        return model.get_numeric_values(outcome.name)
    indicator = model.variables[outcome.name].match_states(outcome.relation, outcome.state)
    return Factor((outcome.name,), np.array(indicator, dtype=float))


def choose_treatment_levels(
    variable: Variable, treated: object = None, control: object = None, *, on_treated: bool = False
) -> tuple[str, str]:
    """Return the labels in `variable` of the states `treated` and `control`, with a default for one that is None.

    The default control is the first level of a declared order, else 0 beside 1, else a label such as placebo, else
    the first state. With `on_treated`, the treated state selects the population, so an arbitrary default is an error.

    >>> choose_treatment_levels(Variable("Arm", ("drug", "placebo")))
    ('drug', 'placebo')
    >>> choose_treatment_levels(Variable("Ad", ("A", "B", "C")), treated="A")
    ('A', 'B')
    """
    name, states = variable.name, variable.states
    if len(variable) < 2:
        raise InvalidDataError(f"{name} is always {format_list(states)}, so there is nothing to compare.")
    ranked, is_recognized = _rank_states(variable)
    if on_treated and treated is None and not is_recognized and (control is None or len(variable) > 2):
        raise InvalidParameterError(
            f"{format_parameter('on', 'treated')} requires the treated state of {name}, and none of its states is "
            f"recognizable as the control. Pass {format_parameter('treated')} with {format_list(states, 'or')}."
        )
    treated_state, control_state = (
        None if level is None else states[variable.index(level)] for level in (treated, control)
    )
    if treated_state is None:
        treated_state = next(state for state in reversed(ranked) if state != control_state)
    if control_state is None:
        control_state = next(state for state in ranked if state != treated_state)
    if treated_state == control_state:
        raise InvalidParameterError(
            f"{format_level_parameters()} are both {name}={treated_state}. Name two different states."
        )
    return treated_state, control_state


def _rank_states(variable: Variable) -> tuple[list[str], bool]:
    """Return the states from default control to default treated, and whether that order is more than arbitrary."""
    if isinstance(variable, OrdinalVariable):
        return list(variable.states), True
    labels = {state: re.sub(r"[\s_-]+", " ", state.casefold()).strip() for state in variable.states}
    scores = {
        state: (label in _TREATED_LABELS) - bool(_CONTROL_LABEL.fullmatch(label)) for state, label in labels.items()
    }
    if {"0", "1"} <= scores.keys():
        scores |= {"0": -2, "1": 2}
    ranked = sorted(variable.states, key=scores.__getitem__)
    has_control = scores[ranked[0]] < min(scores[ranked[1]], 0)
    has_treated = scores[ranked[-1]] > max(scores[ranked[-2]], 0)
    return ranked, has_control or has_treated


def choose_treatment_values(name: str, treated: object = None, control: object = None) -> tuple[str, str]:
    """Return the treated and control values of the continuous treatment `name`, as text. The defaults are 1 and 0.

    >>> choose_treatment_values("Dose"), choose_treatment_values("Dose", treated=2.5)
    (('1', '0'), ('2.5', '0'))
    """
    levels = to_state_label(1 if treated is None else treated), to_state_label(0 if control is None else control)
    for level in levels:
        if parse_finite_number(level) is None:
            raise InvalidParameterError(f'{name} is continuous, and "{level}" is not a number. Compare two numbers.')
    if parse_finite_number(levels[0]) == parse_finite_number(levels[1]):
        raise InvalidParameterError(
            f"{format_level_parameters()} are both {name}={levels[0]}. Name two different values."
        )
    return levels


def format_level_parameters() -> str:
    """Return the parameters `treated` and `control`, spelled for a message."""
    return f"{format_parameter('treated')} and {format_parameter('control')}"
