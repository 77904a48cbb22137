"""`bandit`: the regret of three agents in a multi-armed bandit with unobserved confounders."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError, check_integer
from causal.factors.factor import Array
from causal.formatting import format_count
from causal.interval import Interval, aggregate_over_graphs
from causal.syntax.query_parser import Event
from defendotron.api.sources import open_source
from defendotron.bandits.environment import POPULATION_SIZE, BanditEnvironment, build_environment
from defendotron.bandits.logged_environment import build_logged_environment
from defendotron.bandits.simulation import AGENTS, BanditSimulation, simulate_agents
from defendotron.bandits.thompson_sampling import MAX_ARMS
from defendotron.models.estimand_notes import describe_estimand
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.options import Source, SourceOptions
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ModelSource
from defendotron.results.bandit import AGENT_TITLES, BanditResult
from structure.effects.estimand import parse_outcome
from structure.effects.outcomes import Outcome
from structure.files import FilePath, check_output_path
from structure.options import DEFAULT_SEED
from structure.stats.confidence_intervals import Z_95

MAX_ROUNDS = 1_000_000
MAX_POSTERIORS = 20_000_000
"""The maximum product of the numbers of repeats, intents and arms."""
MAX_DRAWS = 2_000_000_000
"""The maximum product of the numbers of rounds, repeats and arms."""

_MAX_PLOTTED_ROUNDS = 2000


def bandit(
    source: Source,
    *,
    action: str,
    reward: str | Mapping[str, object],
    rounds: int = 1000,
    repeats: int = 200,
    observations: int = 1000,
    out: FilePath | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> BanditResult:
    """Simulate three agents: one that follows its intent, Thompson sampling, and causal Thompson sampling.

    The intent is the value that `action` would take without intervention.

    Args:
        source: A table or a model.
        action: The variable whose states are the arms.
        reward: A numeric variable, or an event such as `"Win=yes"` whose indicator is the reward.
        rounds: The number of rounds in each repeat.
        repeats: The number of independent simulations.
        observations: The number of observational rounds, in which the action is the intent, that the causal agent
            sees first.
        out: A directory for `regret.csv` and `regret.png`.
        seed: The seed of the simulation.
        **options: The keywords of `load`.

    Returns:
        Each agent's final reward and cumulative regret, and the optimal arm for each intent.

    Raises:
        InvalidParameterError: A parameter is invalid, or `action` and `reward` are the same variable.
        NotIdentifiableError: The source does not identify the reward of each arm given each intent.
        ResourceLimitError: The number of arms, rounds or posterior draws exceeds its limit.

    >>> {agent: round(mean, 2) for agent, mean in bandit("casino", action="Machine", reward="Win").reward.items()}
    {'intent': 0.15, 'thompson': 0.3, 'causal_thompson': 0.45}
    """
    check_integer(rounds, "rounds", maximum=MAX_ROUNDS)
    check_integer(repeats, "repeats")
    check_integer(observations, "observations", minimum=0, maximum=MAX_ROUNDS)
    check_integer(seed, "seed", minimum=0)
    reward_event = parse_outcome(reward)
    if reward_event.name == action:
        raise InvalidParameterError(
            f"{format_parameter('action')} and {format_parameter('reward')} both name {action}. "
            "Name two different variables."
        )
    model, rng = open_source(source, options, [action, reward_event.name]), np.random.default_rng(seed)
    if out is not None:
        check_output_path(out, model.input_paths)
    if model.dataset is not None:
        model.dataset.check_treatments([action])
    outcome = Outcome((reward_event,))
    estimation = select_estimator(model, [action], [outcome], (), seed)
    if estimand := estimation.estimand if estimation.estimator == "aipw" else None:
        environment = build_logged_environment(estimand, outcome)
        notes = describe_estimand(estimand, outcome, range(len(environment.arms)))
    else:
        environment, notes = _build_model_environment(model, action, reward_event, rng)
    arms, means, intents = environment.arms, environment.means, np.flatnonzero(environment.intent_probabilities)
    _check_simulation_size(len(arms), rounds + observations, repeats)
    simulation = simulate_agents(environment, rounds, repeats, observations, rng)
    title = f"Choosing {action} for {reward_event}"
    result = BanditResult(
        action=action,
        rounds=rounds,
        repeats=repeats,
        reward=_key_by_agent(simulation.reward),
        reward_error=_key_by_agent(simulation.reward_error),
        regret=_key_by_agent(simulation.regret[-1]),
        regret_error=_key_by_agent(simulation.regret_error[-1]),
        best=float(environment.intent_probabilities[intents] @ means[intents].max(axis=1)),
        policy={arms[intent]: arms[means[intent].argmax()] for intent in intents},
        payouts={arms[intent]: dict(zip(arms, means[intent].tolist(), strict=True)) for intent in intents},
        files=() if out is None else _write_regret_curves(Path(out), simulation, title, model),
        estimator=None if model.scm else estimation.estimator,
        adjusted_for=estimation.estimand.adjustment_set if estimation.estimand else None,
        notes=notes,
    )
    return attach_estimand_provenance(result, estimand, [action]) if estimand else model.attach_provenance(result)


def _build_model_environment(
    source: ModelSource, action: str, reward: Event, rng: np.random.Generator
) -> tuple[BanditEnvironment, tuple[str, ...]]:
    """Return the environment on which all candidate graphs agree, and its notes."""
    candidates = source.find_candidate_graphs([action], [reward.name])
    environments = [build_environment(source, graph, action, reward, rng) for graph in candidates.graphs]
    means = [environment.means for environment in environments]
    scale = float(np.nanmax(means[0]) - np.nanmin(means[0]))
    _, graphs_disagree = aggregate_over_graphs([Interval.from_point(values) for values in means], scale=scale)
    if graphs_disagree:
        raise NotIdentifiableError(
            f"The data do not identify the reward of each {action}. {candidates.orientation_hint}"
        )
    notes = list(candidates.notes)
    if source.dataset and reward.state is None and reward.name in source.dataset.continuous_columns:
        notes.append(f"Each value of {reward} is replaced by the mean of its bin.")
    if source.scm and not source.scm.is_discrete:
        notes.append(f"The rounds are drawn from {POPULATION_SIZE:,} samples of the structural model.")
    return environments[0], tuple(notes)


def _check_simulation_size(arm_count: int, round_count: int, repeat_count: int) -> None:
    check_integer(arm_count, f"The number of values of {format_parameter('action')}", minimum=2, maximum=MAX_ARMS)
    if repeat_count * arm_count**2 > MAX_POSTERIORS or round_count * repeat_count * arm_count > MAX_DRAWS:
        raise ResourceLimitError(
            f"{format_count(repeat_count, 'repeat')} with {arm_count} arms exceed the limit of {MAX_DRAWS:,} draws or "
            f"of {MAX_POSTERIORS:,} posteriors. Reduce {format_parameter('repeats')} or {format_parameter('rounds')}."
        )


def _key_by_agent(values: Array) -> dict[str, float]:
    return dict(zip(AGENTS, values.tolist(), strict=True))


def _write_regret_curves(
    output_directory: Path, simulation: BanditSimulation, title: str, source: ModelSource
) -> tuple[str, ...]:
    """Write the mean cumulative regret with its 95% confidence band as a table and a plot, and return their paths."""
    import pandas as pd

    from structure.experiments.line_charts import Curve, Panel, draw_panels
    from structure.io.writer import write_table

    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidParameterError(f"The directory {output_directory} cannot be created: {error.strerror}.") from None
    table_path, plot_path = output_directory / "regret.csv", output_directory / "regret.png"
    rounds, margins = np.arange(1, len(simulation.regret) + 1), Z_95 * simulation.regret_error
    columns = {"regret": simulation.regret, "low": simulation.regret - margins, "high": simulation.regret + margins}
    frames = (
        pd.DataFrame({"agent": agent, "round": rounds} | {name: values[:, index] for name, values in columns.items()})
        for index, agent in enumerate(AGENTS)
    )
    write_table(table_path, frames, inputs=source.input_paths)
    rows = np.unique(np.linspace(0, len(rounds) - 1, _MAX_PLOTTED_ROUNDS).astype(int))
    curves = [
        Curve(AGENT_TITLES[agent], rounds[rows], mean, (lower, upper))
        for agent, mean, lower, upper in zip(AGENTS, *(values[rows].T for values in columns.values()), strict=True)
    ]
    draw_panels(plot_path, title, [Panel("Cumulative regret, with a 95% confidence band", "round", curves)])
    return str(table_path), str(plot_path)
