"""How a question file is understood. Loads no model."""

import argparse
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.cli.terminal import command, say
from medqa_exp.config.compose import compose
from medqa_exp.data.pools import OpenedPool, open_pool
from medqa_exp.data.questions import LETTERS, TEST, Question, question_key
from medqa_exp.prompts import Prompt

_GROUPS_SHOWN = 5


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp check", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "settings", nargs="*", help="as for dataset=files: dataset.answer_base=1 ..."
    )
    parser.add_argument("--json", action="store_true", help="print the questions, one a line")
    parser.add_argument("--config-dir", help="a folder of your own YAML files")
    arguments = parser.parse_intermixed_args(words)
    with command():
        logging.basicConfig(format="Warning: %(message)s")
        values = {"dataset.test_file": arguments.file}
        settings = compose(["dataset=files", *arguments.settings], arguments.config_dir, values)
        pool = open_pool(settings.dataset, TEST, Path.cwd())
        if arguments.json:
            for question in pool.questions:
                print(_as_json(question))
        else:
            _describe(pool, Prompt.of(settings.prompt))


def _as_json(question: Question) -> str:
    item = question.item
    fields = {"item_id": item.id, "question": item.question, "options": item.options}
    return json.dumps(fields | {"answer": LETTERS[question.answer]})


def _describe(pool: OpenedPool, prompt: Prompt) -> None:
    questions = pool.questions
    widths = Counter(len(question.item.options) for question in questions)
    answers = Counter(question.answer for question in questions)
    by_key = defaultdict(list)
    for question in questions:
        by_key[question_key(question.item)].append(question.item.id)
    repeated = [" = ".join(ids[:_GROUPS_SHOWN]) for ids in by_key.values() if len(ids) > 1]
    examples = f" (such as {'; '.join(repeated[:_GROUPS_SHOWN])})" if repeated else ""
    say(f"File        {pool.origin.source}")
    say(f"Layout      {pool.origin.layout}")
    say(f"Questions   {len(questions)}")
    say("Options     " + ", ".join(f"{k} in {n} questions" for k, n in sorted(widths.items())))
    say("Answers     " + ", ".join(f"{LETTERS[i]} {answers[i]}" for i in range(max(widths))))
    say(f"Duplicates  {len(questions) - len(by_key)}{examples}")
    request = prompt.ask_letters(questions[0].item)
    say(f"\nThe first question, {questions[0].item.id}, as a model reads it:\n", "bold")
    say(request.context)
    say(f"\nThe right continuation: {json.dumps(request.continuations[questions[0].answer])}")
