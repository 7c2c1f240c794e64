"""The file that lm-evaluation-harness writes with --log_samples. Its rows have none of our ids."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from medqa_exp.config.variables import texts_in
from medqa_exp.data.questions import LETTERS, Item, folded, question_key
from medqa_exp.data.readers.rows import BadField, FileRows, check_sizes
from medqa_exp.models.capabilities import Reply


@dataclass(frozen=True)
class Logged:
    """One question's row."""

    line: int
    texts: list[str]  # of the document's fields, folded
    context: str
    continuations: list[str]
    log_probs: list[float]
    replies: list[Reply]


class LmEvalLog:
    has_only_ids = False
    if_missing = "They are matched by their text. Run lm-eval on the same pool, without --limit."

    @staticmethod
    def is_one(rows: FileRows) -> bool:
        first = rows.rows[0][1] if rows.rows else None
        return isinstance(first, dict) and {"doc", "arguments", "resps"} <= first.keys()

    def __init__(self, rows: FileRows) -> None:
        self._rows, problems, by_document = rows, [], dict[str, Logged]()
        for number, row in rows.rows:
            try:  # a document has a row for each of the task's filters, all with the same `resps`
                check_sizes(row)
                by_document.setdefault(str(row.get("doc_id", number)), _parsed(number, row))
            except BadField as error:
                problems.append((number, str(error)))
            except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
                problems.append((number, f"not a sample as lm-eval logs it ({error!r})"))
        self._all = list(by_document.values())
        self.has_likelihoods = any(x.log_probs for x in self._all)
        mixed = [x for x in self._all if bool(x.log_probs) != self.has_likelihoods]
        if problems := problems + [(x.line, "has replies among likelihoods") for x in mixed]:
            raise rows.refuse(problems)

    def answers_to(self, test: Sequence[Item], pool_ids: Collection[str]) -> dict[str, Any]:
        """By the document, since a prompt also holds its examples' questions."""
        by_text, found, problems = defaultdict(list), dict[str, Any](), []
        for row in self._all:
            for text in row.texts:
                by_text[text].append(row)
        for item in test:
            lines = _lines(item)  # a passage and its question are fields of their own
            rows = by_text.get(question_key(item)) or [
                row for row in self._all if all(any(x in y for y in row.texts) for x in lines)
            ]
            if fitting := next((row for row in rows if _fits(row, item)), None):
                found[item.id] = fitting if self.has_likelihoods else fitting.replies
            elif rows:
                why = "other options, in another order, or scores other than their marks"
                problems.append((rows[0].line, f"is the question {item.id}, but has {why}"))
        if problems:
            raise self._rows.refuse(problems)
        return found


def _parsed(line: int, row: dict[str, Any]) -> Logged:
    arguments = row["arguments"]
    if isinstance(arguments, dict):  # older versions wrote lists
        arguments = [(x["arg_0"], x["arg_1"]) for x in arguments.values()]
    texts, context = list(map(folded, texts_in(row["doc"]))), str(arguments[0][0])
    if isinstance(arguments[0][1], dict):  # the settings of generate_until
        replies = [Reply(text, finish_reason=None) for text in texts_in(row["resps"])]
        return Logged(line, texts, context, [], [], [replies[0], *replies[1:]])
    scored = [
        (x[1], float(y[0][0]))
        for x, y in zip(arguments, row["resps"], strict=True)
        if x[0] == context
    ]
    return Logged(line, texts, context, [x for x, _ in scored], [x for _, x in scored], [])


def _lines(item: Item) -> list[str]:
    return list(filter(None, map(folded, item.question.splitlines())))


def _fits(row: Logged, item: Item) -> bool:
    """Whether each mark means the option that it means here. MedQA also comes with five."""
    context, key = folded(row.context), question_key(item)
    shown = context.rpartition(key if key in context else _lines(item)[-1])[2]
    scored = [re.sub(r"\W", "", x).casefold() for x in row.continuations]
    for marks in (LETTERS.lower(), [str(n + 1) for n in range(len(LETTERS))]):
        pairs = zip(marks, (folded(x).strip(' "') for x in item.options), strict=False)
        if all(re.search(rf"(?<!\w){mark}\W{{1,6}}{re.escape(x)}", shown) for mark, x in pairs):
            return not scored or scored == list(marks[: len(item.options)])
    return False
