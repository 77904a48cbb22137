"""The commands. Each returns the result of the API function of the same name, and `main` prints it."""

from typing import Any

import click

import defendotron
from defendotron.cli.help import Group
from defendotron.cli.options import (
    SOURCE_OPTIONS,
    backend_option,
    contrast_options,
    decision_options,
    flag_option,
    float_option,
    integer_option,
    json_option,
    knowledge_options,
    learning_options,
    list_option,
    names_option,
    problem_options,
    read_options,
    resamples_option,
    samples_option,
    seed_option,
    text_option,
    workers_option,
)

_DECISIONS = "Decision analysis"
_INFERENCE = "Probabilistic inference"
_EFFECTS = "Treatment effects and identification"
_COUNTERFACTUALS = "Counterfactuals"
_DISCOVERY = "Causal discovery"
_PAGES = "Reports"


@click.group(
    "defendotron",
    cls=Group,
    options_metavar="",
    subcommand_metavar="COMMAND SOURCE [OPTIONS]",
    context_settings={"help_option_names": ["--help", "-h"], "terminal_width": 100},
)
@click.version_option(defendotron.__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """SOURCE is a table, a model file or a bundled example. Add --help to a command for its options, and --json for a
    result that a script can read."""


@cli.command(
    params=[*SOURCE_OPTIONS], section=_DECISIONS, example='adbot --decision Ad1,Ad2 --utility "S: 0=0, 1=1776, 2=500"'
)
@click.argument("source")
@problem_options
@resamples_option
@backend_option
@seed_option
@json_option
def decide(**options: Any) -> Any:
    """The best action, its expected utility, and the value of perfect information (VPI) of each variable.

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.decide(**options)


@cli.command(
    params=[*SOURCE_OPTIONS],
    section=_DECISIONS,
    example='log.csv people.csv --decision Ad --utility "Click: no=0, yes=10" --out assigned.csv',
)
@click.argument("source")
@click.argument("people")
@problem_options
@text_option("--out", metavar="FILE", help="The output table: PEOPLE, with each best action and its expected utility.")
@integer_option("--folds", help="The number of folds for policy evaluation. The default is 5, and 0 skips it.")
@seed_option
@json_option
def assign(**options: Any) -> Any:
    """The best action for each row of a table, and the gain over the best uniform policy.

    SOURCE is a log or a model. PEOPLE is a table with one row for each unit and whichever covariates are known.
    """
    return defendotron.assign(**options)


@cli.command(
    params=[*SOURCE_OPTIONS],
    section=_DECISIONS,
    example='audience --decision Ad --utility "Click: no=0, yes=10" --cost "Age=1"',
)
@click.argument("source")
@problem_options
@list_option("--cost", metavar="PRICES", help='The observable variables and their costs, as in "P=5, T=1".')
@flag_option("--myopic", help="Observe a variable only if its own VPI exceeds its cost.")
@integer_option("--depth", help="The lookahead depth. The default is unlimited, or 2 for more than 10 variables.")
@flag_option("--interactive", help="Prompt for each observation in turn, and end with the action.")
@json_option
def gather(interactive: bool = False, **options: Any) -> Any:
    """Which variable to observe next, or whether to act now, given the cost of each observation.

    SOURCE is a table, a model file or a bundled example.
    """
    from defendotron.cli.prompts import prompt_for_state  # Imports NumPy.

    return defendotron.gather(**options, interactive=prompt_for_state if interactive else None)


@cli.command(params=[*SOURCE_OPTIONS], section=_DECISIONS, example="adbot-data.csv")
@click.argument("source", required=False)
@text_option("--backend", metavar="NAME", help="both (the default), pgmpy, or native, which is the fastest.")
@json_option
def adbot(**options: Any) -> Any:
    """The published ad analysis, run again.

    SOURCE is your copy of the ad log. Without it, the bundled stand-in is used.
    """
    return defendotron.adbot(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_DECISIONS, example="casino --action Machine --reward Win")
@click.argument("source")
@text_option("--action", metavar="X", required=True, help="The variable that the agents set.")
@text_option("--reward", metavar="Y", required=True, help="The reward variable, or an event, as in Win=yes.")
@integer_option("--rounds", help="The number of rounds in a run. The default is 1,000.")
@integer_option("--repeats", help="The number of runs. The default is 200.")
@integer_option("--observations", help="The observational sample size of the causal agent. The default is 1,000.")
@text_option("--out", metavar="DIR", help="The output directory for the regret curves.")
@seed_option
@json_option
def bandit(**options: Any) -> Any:
    """The regret of three agents in a confounded bandit: by intent, Thompson sampling, and causal Thompson sampling.

    SOURCE is a model file, a bundled example, or a table to fit.
    """
    return defendotron.bandit(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_INFERENCE, example='sevh "P(H=1 | do(V=1))"')
@click.argument("source")
@click.argument("question")
@text_option(
    "--method", metavar="NAME", help="exact, enumerate, rejection, weighting or gibbs. The default is exact if it fits."
)
@integer_option("--samples", help="The Monte Carlo sample size. The default is 100,000.")
@flag_option("--explain", help="Show the steps of the computation.")
@text_option(
    "--assume",
    metavar="NAME",
    help="monotone or decreasing: the cause never lowers, or never raises, the outcome. "
    "linear: a numeric table has linear structural equations.",
)
@backend_option
@seed_option
@json_option
def ask(**options: Any) -> Any:
    """An observational, interventional or counterfactual probability or expectation.

    SOURCE is a table, a model file or a bundled example. QUESTION is a query, as in "P(H | V=1)",
    "E[H | do(V=1), S=1]" or "P(H[V=0]=0 | V=1, H=1)".
    """
    return defendotron.ask(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_INFERENCE, example="sevh --save sevh.svg")
@click.argument("source")
@text_option(
    "--save", metavar="FILE", help="A model (.json, .bif, .xmlbif, .net, .xdsl, .scm) or an image (.svg, .png, .dot)."
)
@text_option("--twin", metavar="X=0", help="Show the twin network for this intervention.")
@json_option
def show(**options: Any) -> Any:
    """The graph, its factorization and its parameter count. It also converts and draws models.

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.show(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_INFERENCE, example='sevh --rows 1000 --do "V=1" --out trial.csv')
@click.argument("source")
@integer_option("--rows", help="The sample size. The default is 10,000.")
@list_option("--do", metavar="SETTINGS", help='Interventions, as in "V=1". A bare name, as in "V", is randomized.')
@text_option("--out", metavar="FILE", help="The output table: .csv, .tsv, .parquet or .xlsx.")
@seed_option
@json_option
def simulate(**options: Any) -> Any:
    """Observational or experimental samples from a model.

    SOURCE is a model file, a bundled example, or a table to fit.
    """
    return defendotron.simulate(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_EFFECTS, example="sevh --treatment V --outcome H=1")
@click.argument("source")
@text_option("--treatment", metavar="X", required=True, help="The treatment variable.")
@text_option(
    "--outcome", metavar="Y=STATE", required=True, help='An event, as in Y=1 or "Y>=3", or a numeric variable.'
)
@contrast_options
@flag_option("--refute", help="Run DoWhy's refuters, and test the conditional independences of the graph.")
@text_option("--each", metavar="TABLE", help="A table of units, for their individual effects in an SCM.")
@text_option("--out", metavar="FILE", help="The output table for those units and their effects.")
@samples_option
@seed_option
@json_option
def effect(**options: Any) -> Any:
    """The average treatment effect (ATE), beside the unadjusted difference.

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.effect(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_EFFECTS, example="sevh --treatment V --outcome H=1")
@click.argument("source", required=False)
@text_option("--check", metavar="NAME", help="effect (the default), inference, decision, structure or all.")
@text_option("--treatment", metavar="X", help="The treatment variable.")
@text_option("--outcome", metavar="Y=STATE", help='An event, as in Y=1 or "Y>=3", or a numeric variable.')
@contrast_options
@decision_options
@integer_option("--rows", help="The rows to simulate from a model: 100,000 for effect, and 5,000 for structure.")
@seed_option
@json_option
def crosscheck(**options: Any) -> Any:
    """Compare our results with those of pgmpy, causal-learn, DoWhy and pyAgrum.

    SOURCE is a table, a model file or a bundled example. The default is sevh. With a model, --graph is the graph that
    an effect's estimators assume, and --hidden withholds variables from them. --given is also a decision's evidence.
    """
    return defendotron.crosscheck(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_EFFECTS, example="sevh V E --given S,H")
@click.argument("source")
@click.argument("x")
@click.argument("y")
@names_option("--given", help="The conditioning set.")
@json_option
def separate(**options: Any) -> Any:
    """Whether two sets of variables are d-separated, and if not, the active paths.

    SOURCE is a graph such as "X -> Y; X <-> Y", a table, a model file or a bundled example. X and Y are each a
    variable, or several with commas.
    """
    return defendotron.separate(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_EFFECTS, example="sevh V H")
@click.argument("source")
@click.argument("x")
@click.argument("y")
@names_option("--check", help='Test whether this adjustment set is valid. "" is the empty set.')
@json_option
def adjust(**options: Any) -> Any:
    """Minimal and optimal adjustment sets, instruments and front-door sets.

    SOURCE is a graph such as "X -> Y; X <-> Y", a table, a model file or a bundled example. X is the treatment, or
    several separated by commas, and Y is the outcome.
    """
    return defendotron.adjust(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_EFFECTS, example='"X -> M -> Y; X <-> Y" "P(Y | do(X))"')
@click.argument("source")
@click.argument("question")
@json_option
def identify(**options: Any) -> Any:
    """The identifying formula of an effect and its derivation, or the proof that there is none.

    SOURCE is a graph such as "X -> Y; X <-> Y", a table, a model file or a bundled example. QUESTION is a query, as in
    "P(Y | do(X))" or "P(Y | do(A, B), W)".
    """
    return defendotron.identify(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_COUNTERFACTUALS, example="sevh --cause V=1 --outcome H=1")
@click.argument("source")
@text_option("--cause", metavar="X=STATE", required=True, help="The exposure that occurred, as in Drug=1.")
@text_option("--outcome", metavar="Y=STATE", required=True, help='The event, as in Death=1 or "Pressure>=140".')
@text_option("--control", metavar="STATE", help="The counterfactual exposure. The default is any other state.")
@list_option("--given", metavar="EVIDENCE", help='Further evidence about the case, as in "Smoker=1".')
@text_option("--experiment", metavar="TABLE", help="A randomized trial of the cause in the same population.")
@text_option("--assume", metavar="monotone", help="Assume that the cause never prevents the outcome.")
@samples_option
@seed_option
@json_option
def attribute(**options: Any) -> Any:
    """The probabilities of necessity and sufficiency (PN, PS and PNS).

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.attribute(**options)


@cli.command(
    params=[*SOURCE_OPTIONS], section=_COUNTERFACTUALS, example="afterschool --treatment X --mediator Z --outcome Y"
)
@click.argument("source")
@text_option("--treatment", metavar="X", required=True, help="The treatment variable.")
@text_option("--mediator", metavar="M", required=True, help="The mediator, or several, as in A,B.")
@text_option("--outcome", metavar="Y=STATE", required=True, help="An event, as in Y=1, or a numeric variable.")
@text_option("--treated", metavar="STATE", help="The treated level. The default is 1.")
@text_option("--control", metavar="STATE", help="The control level. The default is 0.")
@text_option("--hold", metavar="VALUES", help="Values of a continuous mediator for controlled effects, as in 0,5.")
@text_option("--assume", metavar="linear", help="On continuous data, fit linear models with no interaction.")
@samples_option
@seed_option
@json_option
def mediate(**options: Any) -> Any:
    """The natural direct and indirect effects, and the controlled direct effects.

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.mediate(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_COUNTERFACTUALS, example="sevh --protected S --decision H")
@click.argument("source")
@text_option("--protected", metavar="A", required=True, help="The protected attribute.")
@text_option("--decision", metavar="Y", required=True, help="The decision to examine.")
@samples_option
@seed_option
@json_option
def fairness(**options: Any) -> Any:
    """Counterfactual fairness: how often a decision would change with a protected attribute, and along which paths.

    SOURCE is a model file, a bundled example, or a table to fit.
    """
    return defendotron.fairness(**options)


@cli.command(section=_DISCOVERY, example="adbot --method pc --bootstrap 100 --save ads.svg")
@click.argument("source")
@text_option(
    "--method",
    metavar="NAME",
    help="auto (the default), hc, exact, pc, fci, ges, lingam, or a library's own search: pgmpy-hc, pgmpy-pc, "
    "causal-learn-pc, causal-learn-fci or causal-learn-ges.",
)
@integer_option("--bootstrap", help="The number of bootstrap resamples for the edge frequencies.")
@text_option(
    "--save", metavar="FILE", help="A model (.json, .bif, .xmlbif, .net, .xdsl) or an image (.svg, .png, .dot)."
)
@seed_option
@workers_option
@json_option
@knowledge_options
@learning_options
@read_options
def learn(**options: Any) -> Any:
    """The Markov equivalence class of a table's graph, with bootstrap edge frequencies.

    SOURCE is a table, or the bundled example adbot.
    """
    return defendotron.learn(**options)


@cli.command(section=_DISCOVERY, example="sevh --methods auto,pc:alpha=0.01 --rows 100,10000 --out results")
@click.argument("source")
@names_option(
    "--methods",
    help="The methods of learn, or pgmpy-hc, pgmpy-pc, causal-learn-pc, causal-learn-fci or causal-learn-ges. "
    "Settings follow colons, as in pc:alpha=0.01:test=g2. The default is auto,hc,pc.",
)
@names_option(
    "--rows", metavar="N,M", help="The sample sizes. The default is 1000,10000 for a model, and all of a table."
)
@integer_option("--repeats", help="The number of seeds. The default is 5 for a model, and 1 for a table.")
@integer_option("--folds", help="The number of cross-validation folds of a table. The default is 5.")
@float_option("--timeout", metavar="SECONDS", help="The time limit of one run. The default is 600.")
@text_option("--out", metavar="DIR", help="The output directory for the runs, plot and settings. Repeat to resume.")
@text_option("--graph", metavar="GRAPH", help="The true graph of a table, if it is known.")
@seed_option
@workers_option
@json_option
@read_options
def experiment(**options: Any) -> Any:
    """Compare structure-learning methods: against a known model, or on a table by cross-validation.

    SOURCE is a model to sample from, or a table to cross-validate on.
    """
    return defendotron.experiment(**options)


@cli.command(
    params=[*SOURCE_OPTIONS],
    section=_PAGES,
    example='audience --decision Ad --utility "Click: no=0, yes=10" --out report.html',
)
@click.argument("source")
@problem_options
@text_option("--out", metavar="FILE", help="The output page. The default is report.html.")
@resamples_option
@seed_option
@json_option
def report(**options: Any) -> Any:
    """The result of decide, as one self-contained HTML page.

    SOURCE is a table, a model file or a bundled example.
    """
    return defendotron.report(**options)


@cli.command(params=[*SOURCE_OPTIONS], section=_PAGES, example="sevh")
@click.argument("source", required=False)
@integer_option("--port", help="The loopback port. The default is any free one.")
@problem_options
@json_option
def explore(**options: Any) -> Any:
    """A local page for queries, interventions, decisions and counterfactuals. Ctrl-C stops it.

    SOURCE is a table, a model file or a bundled example. Without it, all examples are offered.
    """
    return defendotron.explore(**options)
