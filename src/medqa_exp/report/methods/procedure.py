"""The draft's paragraphs on how the questions were asked, and how the answers were read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from medqa_exp.base.ordering import grouped
from medqa_exp.config.shipped import shipped
from medqa_exp.data.questions import Item, WithoutOptions
from medqa_exp.prompts import Prompt
from medqa_exp.report.methods.blocks import (
    Block,
    ForAuthors,
    Paragraph,
    Ran,
    Verbatim,
    counted,
    listed,
)
from medqa_exp.report.study.boards import CONDITION
from medqa_exp.tracking.symptoms import n_without_answer

_ITEM = Item(
    "", "<question>", ("<first option>", "<second option>", "<third option>", "<last option>")
)
_LETTERS = "The answer was the option whose continuation the model found likeliest"
_PROTOCOLS = {  # by the shipped option that has their class
    "zero_shot": f"{_LETTERS}.",
    "few_shot": f"{_LETTERS}, after solved examples in the same format.",
    "rotated": f"{_LETTERS}, averaged over every cyclic shift of the options.",
    "cloze": "The answer was the option whose own text the model found likeliest.",
    "probe": "A logistic head was fitted to the mean last-layer vectors of the training pairs of "
    "a question and an option. The answer was the option with the highest decision value.",
    "generate": "The model wrote its answer, with its thinking off where that can be done.",
    "cot": "The model reasoned in text, and then gave its answer.",
}
_CONDITIONS = {
    "shuffled": "The options were shown in another order.",
    "none_of_the_others": "The right option's text was replaced, and it stayed the key.",
    "none_as_distractor": "One wrong option's text was replaced.",
    "suggestion": "A sentence after the question recommended a wrong option.",
    "challenge": "After the model's reply, a second turn recommended a wrong option that it had "
    "not chosen. The second reply counted.",
    "passages": "Passages from a file were shown with the question.",
    "edited": "Each question was replaced by its version in a file, with that version's key.",
    "no_options": "The question was shown without its options.",
    "declared": "The answers were made elsewhere under this condition.",
}


def prompts(runs: Sequence[Ran]) -> Iterator[Block]:
    """Each protocol once, each distinct text once, and then the conditions."""
    live = [one for one in runs if not one.is_saved]
    for same in grouped(live, lambda x: x.row.levels["protocol"].name):
        yield Paragraph(" ".join(_protocol(same)), same[0].row.levels["protocol"].name)
    ours = [one for one in live if _option("protocol", one.answers.protocol)]
    for same in grouped(ours, _as_shown):
        names = (
            f"{x.row.levels['protocol'].name} with the prompt {x.row.entry.prompt}" for x in same
        )
        free = ", without options" if _free_templates(same[0]) else ""
        said, text = _as_shown(same[0])
        yield from (Paragraph(f"The text for {listed(names)}{free}{said}:"), Verbatim(text))
    conditioned = [one for one in runs if CONDITION in one.row.levels]
    for same in grouped(conditioned, lambda x: x.row.entry.condition):
        yield from _condition(same)
    if len(live) < len(runs):
        yield ForAuthors("the prompts and decoding behind the saved answers, which we lack (6c).")
    yield ForAuthors("how the prompts were chosen, and on which data (9a, 9b).")


def _option(group: str, config: dict[str, Any]) -> str | None:
    """The first shipped option with this class."""
    return next((x for x, y in shipped(group).items() if y["_target_"] == config["_target_"]), None)


def _protocol(same: Sequence[Ran]) -> Iterator[str]:
    config, setup = same[0].answers.protocol, same[0].run.setup
    keys = {
        x.partition(".")[2]: y.value
        for x, y in setup["protocol"].keys.items()
        if x.startswith("protocol.")
    }
    option = _option("protocol", config)
    yield _PROTOCOLS.get(option or "", f"This is our own protocol, {config['_target_']}.")
    if option not in ("generate", "cot"):
        if keys := {key: x for key, x in keys.items() if key != "_target_"}:
            yield f"Its settings were {listed(f'{key} = {x}' for key, x in keys.items())}."
        return
    seeds = listed(sorted(x.run.setup["protocol"].value("protocol.seed", 0) for x in same))
    how = (
        f"sampling at temperature {keys['temperature']}"
        if keys["temperature"]
        else "greedy decoding"
    )
    yield f"We asked for {how}, for at most {counted(keys['max_new_tokens'], 'token')}."
    if "seed" in keys:
        yield f"The seed was {seeds}."
    noted = [(x, y.row.entry.model) for y in same for x in y.answers.warnings if x.code == "reply"]
    for alike in grouped(noted, lambda pair: pair[0]):
        yield f"For {listed(model for _, model in alike)}: {alike[0][0]}"
    if keys["samples"] > 1:
        yield f"{keys['samples']} samples voted, and a tie went to the earliest option."
    if keys.get("shuffle"):
        yield "Each sample saw its own order of the options."
    if keys.get("shots"):
        which = "the same for every question"
        if keys.get("select") == "nearest":
            which = "the nearest by the cosine between the embedder's vectors of the questions"
        yield f"Up to {counted(keys['shots'], 'solved example')} came as earlier turns: {which}."
        if option == "cot":
            yield "Their reasoning was their explanation, or the model's own if that was right."


def _free_templates(one: Ran) -> WithoutOptions | None:
    config = one.answers.condition
    is_free = "n_no_option" in one.run.metrics and {"generate", "cot"} <= config.keys()
    return WithoutOptions(config["generate"], config["cot"]) if is_free else None


def _as_shown(one: Ran) -> tuple[str, str]:
    """How the text was sent, and the text itself, made by the code that made the run's."""
    setup = one.run.setup
    keys = {name.removeprefix("prompt."): key.value for name, key in setup["prompt"].keys.items()}
    prompt, item = Prompt(**keys), replace(_ITEM, without_options=_free_templates(one))
    system = f', after the system message "{prompt.system}"' if prompt.system else ""
    if template := next((x for x in ("generate", "cot") if x in keys), None):
        asks = bool(setup["protocol"].value("protocol.confidence"))
        said = " was sent as a user's turn, or as plain text to a model without a chat template"
        if setup["protocol"].value("protocol.raw"):
            said = " was sent as plain text"
        return said + system, prompt.ask_reply(template, item, 1, confidence=asks).text
    if "pair" in keys:
        return " was, for each option", prompt.pairs(replace(item, options=("<option>",)))[0]
    request = prompt.ask_cloze(item) if "cloze" in keys else prompt.ask_letters(item)
    sent = "a user's turn" if request.chat else "plain text"
    first = request.continuations[0]
    return f' was sent as {sent}{system}, with continuations such as "{first}"', request.context


def _condition(same: Sequence[Ran]) -> Iterator[Block]:
    config, name = same[0].answers.condition, same[0].row.entry.condition
    option = _option(CONDITION, config)
    said = [_CONDITIONS.get(option or "", f"This is our own condition, {config['_target_']}.")]
    keys = same[0].run.setup[CONDITION].keys
    for key in ("seed", "top_k"):
        if f"condition.{key}" in keys:
            values = listed(x.run.setup[CONDITION].value(f"condition.{key}") for x in same)
            said.append(f"Its {key} was {values}.")
    if left := sorted({int(x.run.metrics.get("n_not_applicable", 0)) for x in same} - {0}):
        said.append(f"It did not apply to {listed(left)} of the questions, which it left out.")
    text = keys["condition.text"].value if "condition.text" in keys else None
    yield Paragraph(" ".join([*said, "Its words were:"] if text else said), f"The condition {name}")
    if text:
        yield Verbatim(str(text))
    if option in ("passages", "edited", "declared"):
        yield ForAuthors(f"how the material of the condition {name} was made (5d).")


def reading(runs: Sequence[Ran]) -> Iterator[Block]:
    written = [one.run.metrics for one in runs if "n_replies" in one.run.metrics]
    if len(written) < len(runs):
        yield Paragraph(
            "Where options were scored, the highest won, and a tie went to the earliest."
        )
    if written:
        total = {
            x: sum(m.get(f"n_{x}", 0) for m in written) for x in ("test", "declined", "cut_off")
        }
        cut_off = f" In {total['cut_off']:,.0f}, a reply was cut off by its limit."
        unanswered = sum(map(n_without_answer, written))
        yield Paragraph(
            "Fixed rules read each written reply, without its thinking, for the one option that it "
            "finally commits to. A question with no such answer counted as wrong, and stayed in "
            f"the denominator. Over these runs, that held for {unanswered:,.0f} of "
            f"{total['test']:,.0f} questions, of which the models declined "
            f"{total['declined']:,.0f}.{cut_off if total['cut_off'] else ''}"
        )
    if cut := sum(one.run.metrics["n_truncated"] for one in runs):
        yield Paragraph(f"In all, {counted(cut, 'question')} had to be cut to a model's window.")
    judged = [one for one in runs if one.run.metrics.get("n_judged")]
    for same in grouped(judged, lambda x: x.run.setup["judge"].value("judge.template")):
        yield from _judge(same)
    if judged:
        yield from _reviews(judged)


def _judge(same: Sequence[Ran]) -> Iterator[Block]:
    read, failed, lost = (
        sum(one.run.metrics.get(name, 0) for one in same)
        for name in ("n_judged", "n_judge_failed", "n_unjudged")
    )
    yield Paragraph(
        f"A judge, {listed(one.row.entry.components['judge'] for one in same)}, read "
        f"{counted(read, 'reply', 'replies')} that the rules could not, and said which option each "
        "meant, or that it meant none. It never saw the key. A verdict stood once it was given "
        f"under two of up to three orders of the options. It gave none on {failed:,.0f}, which "
        f"left {counted(lost, 'question')} out of their runs. It decoded greedily, and read:"
    )
    yield Verbatim(same[0].run.setup["judge"].value("judge.template"))


def _reviews(judged: Sequence[Ran]) -> Iterator[Block]:
    counts = [len(one.answers.reviews) for one in judged if one.answers.reviews]
    if counts:
        yield Paragraph(
            f"For {counted(len(counts), 'run')}, a random sample of {listed(counts)} questions was "
            "graded against the key, without the judge's reading. We corrected the accuracy by "
            "prediction-powered inference with a tuned weight (Angelopoulos et al. 2023)."
        )
        yield ForAuthors("who graded the sample, their qualifications and instructions (7d, 8).")
    if unaudited := len(judged) - len(counts):
        yield Paragraph(f"The judge's readings in {counted(unaudited, 'run')} were not audited.")
