"""Anyone's table of results: finding the question and the reply."""

import json
import random
import shutil
import tarfile
from pathlib import Path

import pytest
from helpers import write_jsonl
from saved_files import (
    ANSWERS,
    CHOSEN,
    IDS,
    KEYS,
    QUESTIONS,
    codes,
    letters,
    prompt_of,
    read_as,
    refused,
    saved,
    write_csv,
    write_json,
)

from medqa_exp.data.readers import rows as limits


def turn(role, content):
    return {"role": role, "content": content}


ROWS = {
    "the question": lambda n, q, x: {"Question": q["question"], "Model Answer": x},
    "beside its key": lambda n, q, x: q | {"pred": x},
    "a prompt": lambda n, q, x: {"prompt": prompt_of(q), "output": f"({x})", "gold": q["answer"]},
    "after examples": lambda n, q, x: {
        "input": prompt_of(QUESTIONS[n - 1]) + prompt_of(q),
        "reply": x,
    },
    "an unknown name": lambda n, q, x: {"Frage": q["question"].upper(), "response": x},
    "cut short": lambda n, q, x: {"question": q["question"][:60] + "...", "prediction": x},
    "escaped": lambda n, q, x: {"prompt": repr(prompt_of(q)), "generated_text": x},
    "a chat": lambda n, q, x: {
        "messages": [turn("user", prompt_of(q))],
        "response": [turn("assistant", x)],
    },
    "from 0": lambda n, q, x: {"idx": n, "response": x},
    "from 1": lambda n, q, x: {"question_id": f"Q{n + 1}", "response": x},
    "our id": lambda n, q, x: {"id": IDS[n], "llm_output": {"answer_choice": x, "why": "So."}},
    "another item_id": lambda n, q, x: {
        "item_id": f"x{n * 7}",
        "question": q["question"],
        "reply": x,
    },
    "an own numbering": lambda n, q, x: {"id": 31 - n, "question": q["question"], "reply": x},
    "a prompt's name": lambda n, q, x: {"item_id": IDS[n], "prompt": "cot", "reply": x},
    "the model's answer": lambda n, q, x: {"qid": n, "answer": x, "gold": KEYS[n], "response": x},
    "a batch": lambda n, q, x: {
        "custom_id": f"request-{n}",
        "response": {"status_code": 200, "body": {"choices": [{"message": turn("assistant", x)}]}},
    },
    "a key in the reply": lambda n, q, x: {
        "id": n,
        "output": {"gold": KEYS[n], "answer": x, "n": 1},
    },
    "a reading inside": lambda n, q, x: {"id": n, "output": {"answer": KEYS[n], "pred": x}},
    "a chat alone": lambda n, q, x: {
        "messages": [turn("user", prompt_of(q)), turn("assistant", x)]
    },
    "a sample's number too": lambda n, q, x: {"id": f"q{n}_run_1", "response": x},
    "a classifier's labels": lambda n, q, x: {"id": n, "pred": f"LABEL_{'ABCD'.index(x)}"},
    "scores beside": lambda n, q, x: {"id": n, "output": [0.1, 0.7, 0.1, 0.1], "pred": x},
    "probabilities": lambda n, q, x: {"id": n, "pred": x} | dict.fromkeys("ABCD", 0.25),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_in_any_order_read_with_no_setting(name):
    rows = [ROWS[name](*answer) for answer in ANSWERS]
    random.Random(0).shuffle(rows)
    result = saved(write_jsonl("a.jsonl", rows))
    assert (letters(result), codes(result)) == (CHOSEN, set())


PAIRS = [{"question": q["question"], "pred": x} for _, q, x in ANSWERS]
DOCUMENTS = {
    "beside numbers": {"accuracy": 0.75, "results": PAIRS},
    "beside a config": {"config": {"prompt": "cot"}, "run": {"n": 32, "rows": PAIRS}},
    "by subject": {"first": PAIRS[:16], "second": PAIRS[16:]},
    "by id": {"n": 32, "results": {str(n): {"response": x} for n, _, x in ANSWERS}},
    "a reply for each id": {f"test_{n}": x for n, _, x in ANSWERS},
    "a list for each field": {"accuracy": 0.75, "predictions": CHOSEN, "labels": KEYS},
    "a summary at the end": [*PAIRS, {"accuracy": 0.75}],
    "a reply for each question": {x["question"]: x["pred"] for x in PAIRS},
    "lists under a header": [["question", "prediction"], *(list(x.values()) for x in PAIRS)],
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_rows_anywhere_in_a_document(name):
    assert letters(saved(write_json(DOCUMENTS[name]))) == CHOSEN


def test_it_says_what_was_taken_for_what():
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 2}, "confidence": 80}
    result = saved(write_json([q | {"pred": x} | usage for _, q, x in ANSWERS]))
    assert result.tags["saved_layout"] == (
        "JSON; question: its text, in question; reply: pred; options: options; confidence: "
        "confidence; prompt_tokens: usage.prompt_tokens; completion_tokens: "
        "usage.completion_tokens; key, checked: answer_idx, answer"
    )
    assert (result.metrics["tokens_prompt"], result.metrics["tokens_generated"]) == (288, 64)
    assert {line["confidence"] for line in result.predictions} == {0.8}


@pytest.mark.parametrize(
    ("cells", "confidences", "tokens"),
    [
        (["0,5", "0.25", "n/a", "7"], [0.5, 0.25, None, None], None),
        (["50 %", "25", "1", "100"], [0.5, 0.25, 0.01, 1], 176),
        (["1", "2", "5", "4.0"], [None] * 4, 12),
        (["1,200", "1.200", "1\u202f200", "1200"], [None] * 4, 4800),
    ],
)
def test_numbers_as_spreadsheets_write_them(cells, confidences, tokens):
    rows = [[x, "A", y, y] for x, y in zip(IDS, cells, strict=False)]
    header = ["item_id", "reply", "confidence", "prompt_tokens"]
    result = read_as(write_csv("a.csv", [header, *rows], delimiter=";"), "saved")
    lines = sorted(result.predictions, key=lambda line: line["item_id"])
    assert [line.get("confidence") for line in lines] == confidences
    assert result.metrics.get("tokens_prompt") == tokens
    assert any("are no confidence" in x for x in result.warnings) == (None in confidences)


def test_confidences_on_two_scales_are_refused():
    rows = [[x, "A", y] for x, y in zip(IDS, [0.54, 90, 80, 70], strict=False)]
    with refused("mixes confidences up to 1 with others up to 100"):
        read_as(write_csv("a.csv", [["item_id", "reply", "confidence"], *rows]), "saved")


@pytest.mark.parametrize("write", [write_json, lambda rows: write_csv("a.csv", rows)])
def test_bare_lists_need_the_replys_number(write):
    path = write([[q["question"], q["answer_idx"], x] for _, q, x in ANSWERS])
    with refused(r"2 \(such as 'C'\), 3 \(such as 'D'\).*model.columns.reply"):
        saved(path)
    assert letters(read_as(path, columns_reply=3)) == CHOSEN


def test_the_key_is_the_reply_only_if_it_is_named():
    with refused(r"answer_idx \(such as 'C'\).*model.columns.reply"):
        saved(write_json(QUESTIONS))
    assert read_as("a.json", columns_reply="answer_idx").accuracy == 1
    training = [{"input": prompt_of(q), "output": f"It is {q['answer_idx']}."} for q in QUESTIONS]
    with refused("'output' is right in 32 of 32 rows, so it may be the key"):
        saved(write_json(training))
    assert read_as("a.json", columns_reply="output").accuracy == 1


def test_of_several_replies_one_is_named_and_takes_no_others_verdict():
    rows = [
        {"id": n, "a_response": x, "b_response": KEYS[n], "b_pred": KEYS[n], "correct": True}
        for n, _, x in ANSWERS
    ]
    with refused("several fields could be the reply: a_response.*b_response"):
        saved(write_json(rows))
    one, other = (read_as("a.json", columns_reply=f"{x}_response") for x in "ab")
    assert (letters(one), letters(other)) == (CHOSEN, KEYS)
    assert "n_saved_verdicts" not in one.metrics
    assert one.tags["identity"] != other.tags["identity"]


@pytest.mark.parametrize(
    ("rows", "setting"),
    [
        (CHOSEN, {"index_base": 0}),
        ([{"id": n, "reply": x} for n, _, x in ANSWERS[:20]], {"index_base": 0}),
        ([{"id": n + 1, "reply": x} for n, _, x in ANSWERS[:20]], {"index_base": 1}),
    ],
)
def test_numbers_that_nothing_bears_out_need_a_setting(rows, setting):
    with refused(f"no question and no key.*model.index_base={setting['index_base']}"):
        read_as(write_json(rows), "saved")
    assert letters(read_as("a.json", "saved", **setting)) == CHOSEN[: len(rows)]


def test_the_keys_show_where_numbers_count_from():
    rows = [{"id": n + 1, "label": KEYS[n], "reply": x} for n, _, x in ANSWERS[5:20]]
    assert letters(read_as(write_json(rows), "saved")) == CHOSEN[5:20]
    with refused("placed by id, a place from 0. They may be other questions"):
        read_as("a.json", "saved", index_base=0)


def test_the_exams_own_ids_and_when_they_could_be_places():
    exam = [q | {"id": 31 - n} for n, q in enumerate(QUESTIONS)]
    keys = {"dataset.test_file": write_jsonl("exam.jsonl", exam)}
    rows = [{"id": 31 - n, "reply": x} for n, _, x in ANSWERS]
    with refused("model.columns.id=id.*model.columns.index=id"):
        saved(write_json(rows), overrides=keys)
    assert letters(saved("a.json", overrides=keys | {"model.columns.id": "id"})) == CHOSEN
    with_keys = [row | {"gold": key} for row, key in zip(rows, KEYS, strict=True)]
    assert letters(saved(write_json(with_keys), overrides=keys)) == CHOSEN


def test_another_pools_numbers_are_no_places():
    with refused("'train_0000' is no place among"):
        saved(write_json([{"id": f"train_{n:04}", "reply": x} for n, _, x in ANSWERS]))


def test_questions_that_repeat_go_by_their_options_their_numbers_or_their_turn():
    first, other = QUESTIONS[0], QUESTIONS[1] | {"question": QUESTIONS[0]["question"]}
    exam = [first, other, first, QUESTIONS[2]]
    keys = {"dataset.test_file": write_jsonl("exam.jsonl", exam)}
    by_options = [q | {"pred": x} for q, x in zip(exam, "ABCD", strict=True)]
    assert letters(saved(write_json(by_options), overrides=keys)) == list("ABCD")
    bare = [{"question": q["question"], "pred": x} for q, x in zip(exam, "ABCD", strict=True)]
    numbered = [row | {"n": n, "index": n} for n, row in enumerate(bare)][::-1]
    assert letters(saved(write_json(numbered), overrides=keys)) == list("ABCD")
    with refused("record 2: could be demo-test-0000 or demo-test-0001"):
        saved(write_json(bare[::-1]), overrides=keys)


def test_a_short_question_inside_a_strangers_row():
    short = {"question": "Which is true?", "options": ["It is so", "It is not"], "answer_idx": "A"}
    keys = {"dataset.test_file": write_jsonl("exam.jsonl", [short, QUESTIONS[0]])}
    rows = [{"question": "Of the moon: which is true?", "pred": "B"}, short | {"pred": "A"}]
    rows += [short | {"options": ["Up", "Down"], "pred": "B"}, QUESTIONS[0] | {"pred": "C"}]
    result = saved(write_json(rows), overrides=keys)
    assert (letters(result), result.metrics["n_replies"]) == (["A", "C"], 2)
    assert "2 of its 4 rows hold none of this exam's questions" in result.warnings[0]


def test_garbled_characters_other_scripts_and_passages():
    def exam_and_rows(questions, as_saved):
        exam = [q | {"options": ["yes", "no"], "answer": "A"} for q in questions]
        rows = [{"question": as_saved(q), "pred": x} for q, x in zip(questions, "AB", strict=True)]
        keys = {"dataset.test_file": write_jsonl("exam.jsonl", exam)}
        return letters(saved(write_json(rows[::-1]), overrides=keys))

    fevers = [
        {"question": f"Is a temperature of {x}°C a fever in a child’s ear?"} for x in (37, 39)
    ]
    garbled = exam_and_rows(fevers, lambda q: q["question"].encode().decode("cp1252"))
    chinese = [{"question": "肝脏分泌胆汁吗"}, {"question": "脾脏分泌胆汁吗"}]
    abstracts = [{"context": "We saw it in 80 adults.", "question": f"Is {x} so?"} for x in "XY"]
    found = [exam_and_rows(x, lambda q: q["question"]) for x in (chinese, abstracts)]
    assert [garbled, *found] == [["A", "B"]] * 3


def test_a_list_of_replies_is_samples():
    result = saved(write_json([{"id": n, "responses": [x, KEYS[n], x]} for n, _, x in ANSWERS]))
    assert (letters(result), result.metrics["n_replies"]) == (CHOSEN, 96)


@pytest.mark.parametrize(
    "content",
    [
        lambda x: ("json", json.dumps([x])),
        lambda x: ("txt", f"Well, then.\nAnswer: {x}"),
        lambda x: ("json", json.dumps({"response": x, "hits": [{"a": 1, "b": 2, "c": 3}]})),
    ],
)
def test_a_folder_with_a_file_a_question_and_its_archives(content):
    (folder := Path("gpt-3.5-turbo")).mkdir()
    for n, _, x in ANSWERS:
        suffix, text = content(x)
        (folder / f"q{n + 1}.{suffix}").write_text(text)
    (folder / ".DS_Store").write_bytes(b"\0\1")
    write_json({"accuracy": 0.75}, folder / "summary.json")
    archives = [shutil.make_archive(str(folder), x, ".", folder) for x in ("zip", "xztar")]
    found = [saved(path) for path in (folder, *archives)]
    assert [(letters(x), x.model) for x in found] == [(CHOSEN, "gpt-3.5-turbo")] * 3
    assert len({x.tags["identity"] for x in found}) == 1
    assert "passed over summary.json" in found[0].warnings[0]


def test_folders_that_cannot_be_read(monkeypatch):
    Path("empty").mkdir()
    with refused("holds no file of results"):
        saved("empty")
    for model in "ab":
        for n, _, x in ANSWERS:
            write_json([x], f"both/{model}/{n}.json")
    with refused("several runs, by its record_group: a, b.*model.where={record_group:a}"):
        saved("both")
    assert letters(read_as("both", where={"record_group": "b"})) == CHOSEN
    with tarfile.open("both.tgz", "w:gz") as archive:
        archive.add("both")
    Path("cut.tgz").write_bytes(Path("both.tgz").read_bytes()[:-300])
    with refused("is not a whole archive"):
        saved("cut.tgz")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    for path in ("both", "both.tgz"):
        with refused("the unpacked size is over the limit"):
            saved(path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"index_base": 1}, "model.index_base would have no effect"),
        ({"answer_base": 0}, "model.answer_base would have no effect"),
        ({"columns_reply": "nothing"}, "no field 'nothing', which model.columns.reply names"),
        ({"columns_reply": []}, "model.columns.reply=.. is not valid"),
        (
            {"columns_confidence": "question"},
            "'question', which model.columns.confidence names, holds no",
        ),
        ({"where": {"pred": "Z"}}, "No row of .* matches model.where. There, pred is D, B"),
        ({"where": "cot"}, "must be a mapping such as"),
    ],
)
def test_a_setting_takes_effect_or_is_refused(keys, message):
    with refused(message):
        read_as(write_json(PAIRS), **keys)


def test_an_own_numbering_with_a_gap_and_a_number_that_all_rows_share():
    with refused("no question and no key"):
        read_as(write_json([{"id": n, "pred": "A"} for n in range(20) if n != 7]), "saved")
    with refused("'0' is no place among"):
        read_as(write_json([{"sample_id": 0, "pred": x} for x in CHOSEN[:20]]), "saved")


def test_what_pandas_writes_with_its_index():
    rows = [[n, x, KEYS[n]] for n, _, x in ANSWERS][::-1]
    assert letters(saved(write_csv("a.csv", [["", "pred", "gold"], *rows]))) == CHOSEN
    alone = write_csv("b.csv", [["prediction"], *([x] for x in CHOSEN)])
    assert letters(read_as(alone, index_base=0)) == CHOSEN


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"gpt-4": "A", "gpt-3.5": "B"}, "one of response.gpt-4, response.gpt-3.5"),
        ([0, 1, 0, 0], "no field is named like a reply"),
        ("The answer is 3.", "names no option in 32 of 32 rows. Numbers may need prompt=numbers"),
    ],
)
def test_a_field_that_only_looks_like_a_reply(reply, message):
    with refused(message):
        saved(write_json([{"id": n, "response": reply} for n in range(32)]))


def test_a_shard_with_another_name_is_no_stray():
    for n, name in enumerate(["part0", "part1", "part2", "part3", "retry"]):
        write_json(PAIRS[n::5], f"shards/{name}.json")
    assert letters(saved("shards")) == CHOSEN
