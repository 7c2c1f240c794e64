"""One question in the terminal, with what each stored run made of it."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.cli.terminal import say, show_table
from medqa_exp.data.questions import LETTERS
from medqa_exp.report.render.tables import board_title
from medqa_exp.report.study.answers import NEW_OPTION, NO_ANSWER, read_answers
from medqa_exp.report.study.boards import Board, boards
from medqa_exp.report.study.questions import find_questions
from medqa_exp.report.study.selection import select
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.store import Store


def boards_with(item_id: str, dataset: str) -> list[Board]:
    """Those of every subset that holds the question."""
    store = Store(tracking_uri(Path.cwd()), Path.cwd())
    try:
        runs = [run for run in select(store, {}).runs if run.setup.dataset == dataset]
        found = boards(runs, read_answers(store, runs, replies=True))
        return [board for board in found if board.rows and item_id in board.item_ids]
    except MedqaError as error:  # a prompt can be shown without them
        say(f"Warning: the runs' answers are not shown. {error}", "yellow", stderr=True)
        return []


def show_answers(found: Sequence[Board], item_id: str) -> None:
    """Boards from different files can use one id for different questions."""
    shown = None
    for board in found:
        place = board.item_ids.index(item_id)
        say(f"--- {item_id} in {board_title(board)}", "bold")
        if (text := _question(board, place)) != shown:
            say(f"{text}\n")
        shown = text
        _show_runs(board, place)


def _question(board: Board, place: int) -> str:
    key = board.answers[0].key[place]
    try:
        item = find_questions(board, Path.cwd())[place].item
    except MedqaError as error:
        return f"The key is {key}. {error}"
    options = [f"{x}. {y}" for x, y in zip(LETTERS, item.options, strict=False)]
    options[LETTERS.index(key)] += " (the key)"
    return "\n".join([item.question, *options])


def _show_runs(board: Board, place: int) -> None:
    item_id, rows = board.item_ids[place], []
    every = board.named_runs(board.all_rows)
    answers = [(name, one.on({item_id})) for name, _, one in every if item_id in one.item_ids]
    for name, one in answers:
        choice, sure = "no answer", ""
        if one.choices != NO_ANSWER:
            choice = "no option" if one.choices == NEW_OPTION else one.choices
            sure = "" if math.isnan(value := one.confidences[0]) else f"{one.scale} {value:.2f}"
        if one.exam_choices != one.choices:
            is_new = one.exam_choices == NEW_OPTION
            choice += " (a new option)" if is_new else f" (the exam's {one.exam_choices})"
        rows.append([name, f"{choice}, {'right' if one.choices == one.key else 'wrong'}", sure])
    show_table(["run", "choice", "confidence"], rows)
    for name, one in answers:
        samples = one.replies.get(item_id, [])
        for number, sample in enumerate(samples, 1):
            text = "\n\n".join(filter(None, [sample["reasoning"], sample["reply"]]))
            if text.strip() != sample["prediction"]:  # a bare letter adds nothing
                which = f", sample {number}" if len(samples) > 1 else ""
                say(f"\n{name}{which}, read as {sample['prediction'] or 'no answer'}:", "bold")
                say(textwrap.indent(text, "    "))
        if one.lost_replies:
            say(f"\nThe replies of {name} are no longer in its run's folder.", "dim")
    say()
