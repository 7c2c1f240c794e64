"""A board's result in two sentences: who leads, and what else matters."""

from collections.abc import Mapping, Sequence

from medqa_exp.base.ordering import grouped
from medqa_exp.config.schema import SECOND_MODELS
from medqa_exp.report.findings.comparisons import Contrast
from medqa_exp.report.findings.holding_up import corrections
from medqa_exp.report.findings.standings import Standing
from medqa_exp.report.findings.wording import gap, p_value, together
from medqa_exp.report.study.boards import CONDITION, PICKED_ON_TEST, Board, Row
from medqa_exp.statistics.paired import holm
from medqa_exp.statistics.ranks import ALPHA, Family
from medqa_exp.statistics.scorecards import Scorecard
from medqa_exp.tracking.store import StoredRun
from medqa_exp.tracking.symptoms import ONE_LETTER, UNAUDITED, symptoms

_MOST_CORRECTIONS = 3  # the table of judged runs has them all


def headline(
    board: Board,
    standing: Mapping[str, Standing],
    contrasts: Sequence[Contrast],
    among_models: Family,
    unseen: str = "",
) -> list[str]:
    """`unseen` names what the report's filters left out."""
    if not board.rows:
        return [
            "Only conditions ran, so nothing is ranked or compared. Add a run with condition=none."
        ]
    if not (ranked := board.rivals):
        return ["Only controls ran, so nothing is ranked."]
    if standing:
        lead = _lead(list(standing.values()), ranked, among_models, unseen)
    else:
        lead = _no_contest(ranked)
    if any(warning.code == PICKED_ON_TEST for warning in ranked[0].entry.warnings):
        lead += "; the top score is flattered, as its step was picked on these test questions"
    if any(x.code == UNAUDITED for row in ranked for x in row.entry.warnings):
        lead += "; the judge's readings are unaudited"
    tested = [x for x in contrasts if x.axis != "model" and x.comparisons and not x.control]
    if not any(run.metrics.get("n_judged") for run in board.runs):  # it had nothing to read
        tested = [x for x in tested if x.axis != "judge"]
    reviewed = [x for row in ranked for x in corrections(row.entry, board.name_of(row.entry))]
    lead = ". ".join([lead, *reviewed[:_MOST_CORRECTIONS]])
    effects = "; ".join(_effect(board, some) for some in grouped(tested, lambda x: x.axis))
    return [f"{lead}.", f"{effects[0].upper()}{effects[1:]}."] if effects else [f"{lead}."]


def unseen_rivals(board: Board, filtered_out: Sequence[StoredRun]) -> str:
    """Such as `8 other models`. A lead among models that were chosen after looking is flattered."""
    same = (x.setup for x in filtered_out if x.setup["exam"].fingerprint == board.items_fingerprint)
    runs = [setup for setup in same if not setup.is_control and CONDITION not in setup.components]
    shown = {run.setup["model"].name for run in board.runs}
    if models := len({setup["model"].name for setup in runs} - shown):
        return f"{models} other {'model' if models == 1 else 'models'}"
    return f"{len(runs)} other {'run' if len(runs) == 1 else 'runs'}" if runs else ""


def _lead(
    standings: Sequence[Standing], ranked: Sequence[Row], among_models: Family, unseen: str
) -> str:
    """Under the first standing's protocol, with whatever elsewhere speaks against it."""
    first, best = standings[0], ranked[0].entry
    where, formats = first.protocol, first.formats
    if len(formats) > 1:
        where += f", averaged over the {len(formats)} prompts that they share"
        # The protocol was picked after looking, too.
        family = Family.of_rankings((x.cards.values() for x in standings), among_models.testing)
        cards = first.cards
    else:
        if len({row.entry.prompt for row in ranked if row.method == where}) > 1:
            where += f" with the prompt {formats[0]}"
        family, cards = among_models, {model: rows[0].card for model, rows in first.rows.items()}
    said, top = _contest(first, cards, family, where, unseen), first.cards[first.best[0]].accuracy
    said += _caveat([row for rows in list(first.rows.values())[:2] for row in rows])
    for other in [x for x in standings if set(x.best).isdisjoint(first.best)][:1]:
        said += f"; under {other.protocol}, {together(other.best)} scored highest"
    is_counted = any(ranked[0] in x.rows.get(best.model, ()) for x in standings)
    if best.accuracy > top and best.model not in first.best and not is_counted:
        where = _setup(ranked[0])
        said += f"; outside that comparison, {best.model} scores {best.accuracy:.3f} under {where}"
    return said


def _contest(
    standing: Standing, cards: Mapping[str, Scorecard], family: Family, where: str, unseen: str
) -> str:
    leader, *others = standing.rows
    top, second = cards[leader].accuracy, cards[others[0]].accuracy
    left_out = f"; the filter left out {unseen} on these questions" if unseen else ""
    tests = {model: family.test(cards[leader], cards[model]) for model in others}
    rival = next((model for model in others if tests[model][1] > ALPHA), None)
    more = _equivalence(leader, rival or others[0], cards, family)
    if rival and (beaten := [model for model in others if tests[model][1] <= ALPHA]):
        more += f"; {leader} does beat {together(beaten)}"
    if top == second:
        return f"Under {where}, {together(standing.best)} tie at {top:.3f}{more}{left_out}"
    if rival is not None:
        lead = "the lead" if rival == others[0] else f"its lead over {rival}"
        verdict = f"but {lead} could be chance"
    elif unseen:
        verdict = f"and the lead is real among {together([leader, *others])} alone"
    else:
        verdict = "and the lead is real"
    return (
        f"{leader} leads {others[0]} by {gap(top - second)} ({top:.3f} to {second:.3f} "
        f"under {where}), {verdict} ({p_value(*tests[rival or others[0]])}){more}{left_out}"
    )


def _equivalence(leader: str, other: str, cards: Mapping[str, Scorecard], family: Family) -> str:
    if not (test := family.equivalence(cards[other], cards[leader])):
        return ""
    verb = "is" if test[1] <= ALPHA else "is not shown to be"
    margin = family.testing.margin
    return f"; {other} {verb} equivalent to {leader} within {margin:g} ({p_value(*test)})"


def _no_contest(ranked: Sequence[Row]) -> str:
    best = ranked[0].entry
    tied = [row for row in ranked if row.entry.accuracy == best.accuracy]
    where = _setup(tied[0]) if len(tied) == 1 else f"{len(tied)} set-ups, which tie"
    if len({row.entry.model for row in ranked}) == 1:
        at_best = " at best" if len(ranked) > 1 else ""
        return f"{best.model} scores {best.accuracy:.3f}{at_best}, under {where}{_caveat(tied)}"
    why = "No two models ran one protocol and prompt" if ranked[0].answers else "Nothing was tested"
    return (
        f"{why}, so none is said to lead; the highest accuracy is {best.accuracy:.3f}, by "
        f"{together([row.entry.model for row in tied])} under {where}{_caveat(tied)}"
    )


def _effect(board: Board, contrasts: list[Contrast]) -> str:
    """Whether an axis matters anywhere, so Holm's correction runs over the set-ups held."""
    raw = [contrast.omnibus_p_corrected or 0.0 for contrast in contrasts]
    adjusted, place = holm(raw), raw.index(min(raw))
    clearest, p = contrasts[place], p_value(raw[place], adjusted[place])
    axis = clearest.axis
    what = f"the {axis}" if axis in board.factors else f"the setting {axis}"
    if axis == "judge":  # free answers, where it counts most, are not ranked
        what = f"with the options shown, {what}"
    if not (count := sum(x <= ALPHA for x in adjusted)):
        if not (widest := max(x[-1][0] - x[0][0] for x in map(_scores, contrasts))):
            return f"{what} does not move the accuracy"
        return f"{what} is not shown to matter: a gap of up to {gap(widest)} could be chance ({p})"
    (low, worst, _), *_, (high, best, run_id) = _scores(clearest)
    key = "" if axis in board.factors else f"{axis.rpartition('.')[2]}="
    where = f" in {count} of {len(contrasts)} set-ups" if len(contrasts) > 1 else ""
    held = [
        f"the {factor} {x}" if factor in SECOND_MODELS else x
        for factor, x in clearest.held.items()
        if factor in board.varying
    ]
    whose = f"for {', '.join(held)}, " if held else ""
    winner = [row for row in board.rows if row.entry.run_id == run_id]
    return (
        f"{what} matters{where}: {whose}{key}{best} scores {high:.3f} and {key}{worst} {low:.3f} "
        f"({p}){_caveat(winner)}"
    )


def _scores(contrast: Contrast) -> list[tuple[float, str, str]]:
    """Each value's accuracy, name and run, the lowest first."""
    baseline = contrast.baseline_accuracy, contrast.baseline, contrast.baseline_run_id
    return sorted([baseline, *((x.accuracy, x.value, x.run_id) for x in contrast.comparisons)])


def _setup(row: Row) -> str:
    prompt = row.levels["prompt"]
    is_plain = prompt.component.name == "reference" and not prompt.details
    return row.method if is_plain else f"{row.method} with the prompt {prompt.label}"


def _caveat(rows: Sequence[Row]) -> str:
    """A model that always gives one letter can win by the luck of the key."""
    runs = [(row.entry.model, run) for row in rows for run in row.runs]
    models = [m for m, x in runs if any(y.code == ONE_LETTER for y in symptoms(x.metrics, x.setup))]
    if not models:
        return ""
    who = (
        together(models)
        if len(runs) == len(dict(runs))
        else f"{len(models)} of the {len(runs)} runs"
    )
    return f"; beware that {who} nearly always gave one letter"
