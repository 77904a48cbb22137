"""Option types, and the options that several commands share.

No option has a default here. An omitted option is not passed on, so each default is defined once, in the API function.
"""

import math
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

from defendotron.cli.help import Option

Decorator = Callable[[Any], Any]
_GROUPED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def parse_integer(text: str) -> int:
    """Parse an integer that may have thousands separators or an exponent.

    >>> [parse_integer(text) for text in ("1000000", "1,000,000", "1e6")]
    [1000000, 1000000, 1000000]
    """
    number = parse_float(text.replace(",", "") if _GROUPED_THOUSANDS.fullmatch(text) else text, "a whole number")
    if not number.is_integer():
        raise ValueError(f'"{text}" is not a whole number.')
    return int(text if text.isdecimal() else number)


def parse_float(text: str, description: str = "a number") -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f'"{text}" is not {description}.')
    return number


def _get_single_value(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Reject conflicting repeats. Without `multiple=True`, click would keep the last value and drop the others."""
    first, *others = dict.fromkeys(values or [None])
    if others:
        raise click.UsageError(f"{option.opts[0]} is given twice, as {first} and as {others[0]}. Give it once.")
    return first


flag_option = partial(click.option, cls=Option, is_flag=True)
text_option = partial(click.option, cls=Option, multiple=True, callback=_get_single_value)
integer_option = partial(text_option, type=parse_integer, metavar="N")
float_option = partial(text_option, type=parse_float)
list_option = partial(text_option, callback=lambda context, option, values: list(values) or None)
names_option = partial(
    text_option, metavar="A,B", callback=lambda context, option, values: ",".join(values) if values else None
)


def combine_options(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda result, decorator: decorator(result), reversed(decorators), function)


def build_options(*decorators: Decorator) -> list[click.Parameter]:
    """Return the options as objects, which many commands can share. Constructing them for each slows the start."""
    return click.command()(combine_options(*decorators)(lambda: None)).params


json_option = flag_option("--json", help="Print the result as one JSON object.")
seed_option = integer_option("--seed", help="The random seed. The default is 0.")
samples_option = integer_option("--samples", help="The Monte Carlo sample size, for an SCM with no exact solution.")
workers_option = integer_option("--workers", help="The number of processes. By default, a long job uses every core.")
resamples_option = integer_option("--resamples", help="The number of bootstrap resamples. 0 skips the intervals.")
backend_option = text_option(
    "--backend", metavar="NAME", help="native (the default), or pgmpy for pgmpy's variable elimination."
)
decision_options = combine_options(
    names_option("--decision", help="The decision variables."),
    list_option(
        "--utility",
        metavar="VALUES",
        help='The utility of each outcome, as in "S: 0=0, 1=1776, 2=500", or a numeric column. Repeats are summed.',
    ),
    text_option(
        "--order", metavar="ORDER", help='Sequential decisions and observations, as in "Test < Result < Drill".'
    ),
)
problem_options = combine_options(
    decision_options,
    list_option("--given", metavar="EVIDENCE", help='Evidence, as in "T=0, G=0".'),
)
contrast_options = combine_options(
    text_option("--treated", metavar="STATE", help="The treated level. The default is 1, yes, or the last state."),
    text_option("--control", metavar="STATE", help="The control level. The default is 0, or the first state."),
    list_option("--given", metavar="EVIDENCE", help='A pre-treatment subgroup, as in "Sex=female" (the CATE).'),
    text_option("--on", metavar="treated", help="Estimate the average effect on the treated (the ATT)."),
    text_option(
        "--assume", metavar="NAME", help="linear, for a constant slope, or monotone, for an instrument's LATE."
    ),
)

_READING = "Reading a table"
read_options = combine_options(
    text_option("--count", metavar="COLUMN", section=_READING, help="The column of frequency weights."),
    names_option("--columns", section=_READING, help="Use only these columns."),
    names_option("--drop", section=_READING, help="Leave out these columns."),
    names_option("--numeric", section=_READING, help="Treat these columns as continuous."),
    names_option("--states", section=_READING, help="Treat these columns as categorical."),
    list_option(
        "--bins",
        metavar="BINS",
        section=_READING,
        help='A number of bins, as in 4 or "Age=4", or cut points, as in "Age: 18, 65".',
    ),
    list_option(
        "--blank",
        metavar="A=VALUE",
        section=_READING,
        help='What an empty cell means, as in "revenue=0" or "revenue=unknown".',
    ),
    flag_option("--keep-spellings", section=_READING, help="Keep states apart that differ only in case or spaces."),
    text_option("--separator", metavar="TEXT", section=_READING, help="The field delimiter."),
    text_option("--encoding", metavar="NAME", section=_READING, help="The text encoding."),
    text_option("--decimal", metavar="SIGN", section=_READING, help="The decimal separator: a point or a comma."),
    integer_option("--header", metavar="LINE", section=_READING, help="The line number of the header."),
    text_option("--sheet", metavar="NAME", section=_READING, help="The sheet of a workbook."),
    text_option("--scheduler", metavar="ADDRESS", section=_READING, help="The address of a Dask scheduler."),
)

_KNOWLEDGE = "Background knowledge"
knowledge_options = combine_options(
    text_option(
        "--tiers",
        metavar="ORDER",
        section=_KNOWLEDGE,
        help='Temporal tiers, as in "A, B < C < D": no variable causes one in an earlier tier.',
    ),
    list_option("--forbid", metavar="EDGES", section=_KNOWLEDGE, help='Forbidden edges, as in "A -> B".'),
    list_option("--require", metavar="EDGES", section=_KNOWLEDGE, help='Required edges, as in "A -> B".'),
)

_LEARNING = "Structure and parameter learning"
learning_options = combine_options(
    text_option("--score", metavar="NAME", section=_LEARNING, help="bic (the default), aic or bdeu."),
    integer_option("--max-parents", section=_LEARNING, help="The maximum in-degree, for score-based methods."),
    float_option(
        "--alpha", metavar="LEVEL", section=_LEARNING, help="The significance level of pc and fci. The default is 0.05."
    ),
    text_option(
        "--test",
        metavar="NAME",
        section=_LEARNING,
        help="chi2 (the default) or g2, for pc and fci on categorical data.",
    ),
    float_option("--prior", metavar="COUNT", section=_LEARNING, help="The Dirichlet pseudo-count of each CPT entry."),
)

SOURCE_OPTIONS = build_options(
    text_option(
        "--graph",
        metavar="GRAPH",
        section=_KNOWLEDGE,
        help='The causal graph, as in "S -> V -> H; S -> E", or a file. Without it, the graph is learned.',
    ),
    names_option("--hidden", metavar="U,V", section=_KNOWLEDGE, help="The latent variables of the graph."),
    names_option(
        "--covariates",
        section=_KNOWLEDGE,
        help="The complete adjustment set. No graph is learned, and no other column is read.",
    ),
    names_option("--before", section=_KNOWLEDGE, help="Pre-treatment variables. They are always adjusted for."),
    names_option("--after", section=_KNOWLEDGE, help="Post-treatment variables. They are never adjusted for."),
    flag_option("--randomized", section=_KNOWLEDGE, help="The action was assigned at random."),
    text_option(
        "--propensity", metavar="COLUMN", section=_KNOWLEDGE, help="The logged probability of the action taken."
    ),
    knowledge_options,
    text_option(
        "--learn",
        metavar="METHOD",
        section=_LEARNING,
        help="auto (the default), hc, exact, pc, ges, lingam, pgmpy-hc, pgmpy-pc, causal-learn-pc or causal-learn-ges.",
    ),
    learning_options,
    text_option(
        "--estimator",
        metavar="NAME",
        section=_LEARNING,
        help="auto (the default), aipw or network, for a causal query on a table.",
    ),
    read_options,
)
