"""Whether one exam merely repeats another's questions, as a shuffled or reworded copy does."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.exams import published
from medqa_exp.data.questions import Question, folded
from medqa_exp.report.study.boards import Board
from medqa_exp.report.study.questions import find_pool


def repeats_among(boards: Sequence[Board], root: Path) -> tuple[dict[Board, Board], list[Board]]:
    """Each board that repeats another, with that other; and the boards that cannot be read.

    The one that stays is a published exam, or else the largest, or else the first that ran.
    """
    repeats, pools = dict[Board, Board](), dict[Board, list[Question]]()
    by_name = {board.dataset: board for board in boards if _is_published(board)}
    for name, board in by_name.items():
        usual = next((x for x in published(name).forms.values() if x in by_name), name)
        if usual != name:
            repeats[board] = by_name[usual]
    boards = [board for board in boards if board not in repeats]
    if len(boards) < 2 or all(map(_is_published, boards)):
        return repeats, []
    for board in boards:
        try:
            pools[board] = find_pool(board, root)
        except MedqaError:
            pools[board] = []
    kept: list[Board] = []
    for board in sorted(
        boards, key=lambda x: (not _is_published(x), -len(pools[x]), x.runs[-1].started_ms)
    ):
        rivals = [] if _is_published(board) else kept
        if original := next((x for x in rivals if _repeats(board, x, pools)), None):
            repeats[board] = original
        else:
            kept.append(board)
    return repeats, [board for board in kept if not pools[board]]


def _is_published(board: Board) -> bool:
    exam = board.runs[0].setup["exam"]
    is_preset = exam.value("dataset.published") or board.dataset in ("medqa", "demo")
    return bool(is_preset) and not exam.value("dataset.test_file")


def _repeats(copy: Board, original: Board, pools: dict[Board, list[Question]]) -> bool:
    """Whether half of the smaller one's questions are in the other."""
    fewer, more = sorted((pools[copy], pools[original]), key=len)
    if not fewer:  # all that is left to go by is which questions are exactly equal
        ours, theirs = (
            set(x.answers[0].item_hashes or ()) if x.answers else set() for x in (copy, original)
        )
        return bool(ours & theirs) and 2 * len(ours & theirs) >= min(len(ours), len(theirs))
    # A file that has another exam's ids names its questions, even in another language.
    ids, named = {one.item.id for one in more}, {one.source_id for one in more}
    is_other_name = copy.dataset != original.dataset
    options = _telling_options(fewer) & _telling_options(more)
    found = {
        place
        for place, one in enumerate(fewer)
        if _options_of(one) in options
        or (is_other_name and (one.item.id in named or one.source_id in ids))
    }
    if 2 * len(found) < len(fewer):
        found |= _copied(fewer, more)
    return 2 * len(found) >= len(fewer)


def _options_of(question: Question) -> frozenset[str]:
    return frozenset(map(folded, question.item.options))


def _telling_options(questions: Sequence[Question]) -> set[frozenset[str]]:
    """The sets of options that one question alone has, unlike yes, no and maybe."""
    return {
        options for options, count in Counter(map(_options_of, questions)).items() if count == 1
    }


def _copied(sought: Sequence[Question], among: Sequence[Question]) -> set[int]:
    """The places of the questions that the leak search finds, word for word or nearly."""
    from medqa_exp.contamination.leaks import MOST_VERSIONS, copies_among

    hits = copies_among([one.item for one in sought], [one.item for one in among])
    counts = Counter(hit.question for hit in hits)
    return {x.question for x in hits if x.leak == "exact" or counts[x.question] <= MOST_VERSIONS}
