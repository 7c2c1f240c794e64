"""`passages` and `edited`: their files as users save them, and passages that do not fit."""

import csv
import json
import re
from pathlib import Path

import openpyxl
import pytest
from helpers import DEMO, briefly, read_jsonl, run, scores, write_jsonl
from scripted_server import chat, error, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.conditions.applying import shown_under
from medqa_exp.config.compose import compose
from medqa_exp.data.subset import load_exam
from medqa_exp.prompts import Prompt

IDS = [f"demo-test-{n:04}" for n in range(32)]
FOUND = [("Renal", 'It says "no", {twice};\nand é.'), ("", "None"), ("Third", "007")]
SHOWN = ('Renal\nIt says "no", {twice};\nand é.', "None")
ROWS = read_jsonl(DEMO / "test.jsonl")


def shown(condition, file, **keys):
    keys = {f"condition.{key}": value for key, value in {"file": file, **keys}.items()}
    settings = compose(["dataset=demo", "subset=full", f"condition={condition}"], values=keys)
    questions = load_exam(settings.dataset, settings.subset, Path.cwd(), 0)
    found = shown_under(settings.condition, questions, Path.cwd()).questions
    return sorted(found, key=lambda question: question.item.id)


def table(path, rows, encoding="utf-8", **dialect):
    if path.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with Path(path).open("w", newline="", encoding=encoding) as file:
            csv.writer(file, **dialect).writerows(rows)
    return path


def test_every_form_of_a_passages_file_reads_alike():
    objects = [{"title": title, "text": text, "score": 0.5} for title, text in FOUND]
    texts = [f"{title}\n{text}".strip() for title, text in FOUND]
    long = [["Item ID", "Title", "Passage"], *([x, *one] for one in FOUND for x in IDS[1:3])]
    Path("a.json").write_text(json.dumps([{"item_id": x, "passages": objects} for x in IDS[1:3]]))
    files = [
        "a.json",
        write_jsonl("a.jsonl", [{"item_id": x, "passages": texts} for x in IDS[1:3]]),
    ]
    files += [table("a.csv", long, "utf-8-sig", delimiter=";"), table("a.xlsx", [["Top"], *long])]
    for name, printed in {"b.csv": json.dumps(objects), "c.csv": repr(texts)}.items():
        files.append(table(name, [["item_id", "passages"], *([x, printed] for x in IDS[1:3])]))
    for file in files:
        found = {one.item.id: one.item.passages for one in shown("passages", file, top_k=2)}
        assert found == dict.fromkeys(IDS[1:3], SHOWN), file


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"item_id": "7", "passages": ["a"]}], "ids such as '7'.*demo-test-0000 to"),
        ([{"item_id": x, "passage": "a"} for x in (IDS[1], "demo-test-0032")], "line 2.*not among"),
        ([{"item_id": IDS[1], "passages": ["a"]}] * 2, "line 2.*above too"),
        ([{"item_id": IDS[1], "snippet": "a"}], "'passage' is missing"),
        ([{"item_id": IDS[1], "passages": [{"body": "a"}]}], "object with no text"),
        ([{"item_id": IDS[1], "passages": "['a', 'b"}], "cannot be read as a printed list"),
        ([{"item_id": IDS[1], "passage": "a", "item_hash": "q0"}], "item_hash is not that of"),
    ],
)
def test_a_passages_file_that_is_refused(rows, message):
    with pytest.raises(MedqaError, match=f"(?s){message}"):
        shown("passages", write_jsonl("a.jsonl", rows))


def test_where_the_passages_stand():
    [one] = shown(
        "passages", write_jsonl("a.jsonl", [{"item_id": IDS[0], "passages": ["a", "{b}"]}])
    )
    block, plain = "[1] a\n\n[2] {b}\n\n", Prompt().ask_letters(one.item.plain).context
    assert Prompt().ask_letters(one.item).context == block + plain
    assert Prompt().ask_reply("generate", one.item, 1).text.endswith(f"D.\n\n{block}{plain}")
    assert Prompt().ask_cloze(one.item, prior=True).context == "Answer:"
    inner, outer = (
        Prompt(letters="{question} {context}{options}"),
        Prompt(cot="{context}! {letters}"),
    )
    assert f"? {block}A. " in inner.ask_reply("cot", one.item, 1).text
    assert outer.ask_reply("cot", one.item, 1).text == f"{block}! {plain}"


@pytest.mark.parametrize("protocol", ["zero_shot", "few_shot", "cloze", "generate"])
def test_passages_go_whole_and_the_last_first(tiny, protocol):
    passages = [f"Passage {n}. " + "word " * 20 for n in range(40)]
    rows = [{"item_id": item_id, "passages": passages} for item_id in IDS]
    keys = {"condition.file": write_jsonl("a.jsonl", rows), "subset.n_test": 2} | briefly(protocol)
    keys |= {"protocol.shots": 1} if protocol == "few_shot" else {}
    found = run(tiny(), protocol, keys | {"condition.top_k": None}, condition="passages")
    assert (found.metrics["n_passages_dropped"], found.metrics["n_truncated"]) == (2, 0)
    assert "passages_dropped" in [warning.code for warning in found.warnings]
    count = found.predictions[0]["passages"]
    assert 0 < count < 40
    for top_k in (count, count + 1):  # as many as fit, and no more
        fewer = run(tiny(), protocol, keys | {"condition.top_k": top_k}, condition="passages")
        assert fewer.predictions[0]["passages"] == count
        assert scores(fewer)[0] == pytest.approx(scores(found)[0], abs=1e-4)
        assert [x["reply"] for x in fewer.replies[:1]] == [x["reply"] for x in found.replies[:1]]
    assert found.metrics.get("n_shots_dropped", 0) == 0


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_server_gets_fewer_passages_until_they_fit(is_silent):
    def answer(body):
        words = len(body["messages"][0]["content"].split())
        if words > 1024 and not is_silent:
            return error(400, "This model's maximum context length is 1024 tokens.")
        return chat("B") | {"usage": {"prompt_tokens": min(words, 1024), "completion_tokens": 1}}

    rows = [{"item_id": x, "passages": [f"P{n} " + "w " * 400 for n in range(5)]} for x in IDS]
    keys = {"model.id": "m", "model.revision": "1", "condition.file": write_jsonl("a.jsonl", rows)}
    groups = {"dataset": "demo", "subset": "smoke", "condition": "passages", "track": False}
    with scripted(answer) as server:
        keys["model.base_url"] = server.url
        first = evaluate("openai", "generate", overrides=keys, **groups)
        last, count = server.bodies[-1]["messages"][0]["content"], len(server.bodies)
        again = evaluate("openai", "generate", overrides=keys, **groups)
    assert (re.findall(r"P\d", last), last.endswith("\nAnswer:")) == (["P0", "P1"], True)
    assert first.metrics["passages_mean"] == again.metrics["passages_mean"] == 2
    assert len(server.bodies) == count


def test_an_edited_file_has_its_own_key_and_any_layout():
    first, second, third = ([*row["options"].values()] for row in ROWS[:3])
    rows = [
        ["stem", "opa", "opb", "opc", "opd", "correct", "Item ID"],
        ["Reworded?", *third[:3], "Another word", "D", IDS[2]],
        ["Reversed?", *first[::-1], "B", IDS[0]],
        ["Fewer?", second[2], "New", "", "", "A", IDS[1]],
    ]
    for file in (table("a.csv", rows, "utf-16", delimiter="\t"), table("a.xlsx", rows)):
        assert [(x.item.id, x.item.question, x.answer, x.order) for x in shown("edited", file)] == [
            (IDS[0], "Reversed?", 1, (3, 2, 1, 0)),
            (IDS[1], "Fewer?", 0, (2, 1)),
            (IDS[2], "Reworded?", 3, None),
        ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROWS[0]], "no field 'item_id'"),
        ([ROWS[0] | {"item_id": IDS[0]}] * 2, "line 2: demo-test-0000 is above too"),
        ([ROWS[0] | {"item_id": IDS[0]}, ROWS[1]], "line 2: has no item_id"),
        ([ROWS[0] | {"item_id": "medqa-test-0000"}], "the exam's ids are demo-test-0000"),
        (
            [{"item_id": IDS[0], "text": "?", "options": ["x", "y"]}],
            r"condition\.columns\.question",
        ),
    ],
)
def test_an_edited_file_that_is_refused(rows, message):
    with pytest.raises(MedqaError, match=f"(?s){message}"):
        shown("edited", write_jsonl("a.jsonl", rows))


def test_replies_made_elsewhere_are_scored_by_the_edited_key():
    rows = [
        row | {"item_id": x, "answer_idx": "A", "answer": row["options"]["A"]}
        for x, row in zip(IDS, ROWS[:5], strict=False)
    ]
    replies = write_jsonl("r.jsonl", [{"item_id": x, "reply": "A"} for x in IDS[:5]])
    keys = {"model.id": replies, "condition.file": write_jsonl("a.jsonl", rows)}
    found = evaluate(
        "saved", "cot", dataset="demo", condition="edited", overrides=keys, track=False
    )
    assert (found.accuracy, found.metrics["n_test"], found.metrics["n_not_applicable"]) == (
        1,
        5,
        27,
    )
