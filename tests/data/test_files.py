"""Random exams, written in each layout and format, must read back the same."""

import json
import random
import re
from pathlib import Path
from string import ascii_uppercase as LETTERS

import openpyxl
import pandas
import pytest
from exam_files import as_grid, contents, delimited, write, write_xlsx
from helpers import REPO, cli, read, read_jsonl, write_jsonl

from medqa_exp.data.questions import fingerprint

AWKWARD = ["None", "NA", "007", "1.50", "null", "a, b; c", 'say "ah"', "it's", "two\nlines", "café"]
AWKWARD += ["{x}", "${y}", "5 µg", " spaced ", "TRUE", "nan", "x\ty", "back\\slash"]


def random_exam(seed, words=AWKWARD):
    rng, exam = random.Random(seed), []
    for n in range(12):
        pool = [*words, *(f"drug {i}" for i in range(26))]
        options = rng.sample(pool, rng.choice([2, 3, 4, 4, 5, 10, 26]))
        answer = [0, len(options) - 1][n] if n < 2 else rng.randrange(len(options))
        exam.append((f"Case {n}: {rng.choice(words)}, which one?", tuple(options), answer))
    return exam


def lettered(options):
    return dict(zip(LETTERS, options, strict=False))


def columns(pattern, marks):
    return lambda options: {pattern.format(m): x for m, x in zip(marks, options, strict=False)}


FLAT_OPTIONS = {
    "A": columns("{}", LETTERS),
    "opa": columns("op{}", LETTERS.lower()),
    "option_a": columns("Option {}", LETTERS),
    "ending0": columns("ending{}", range(26)),
    "printed by Python": lambda options: {"options": str(lettered(options))},
    "printed as JSON": lambda options: {"choices": json.dumps(options)},
}
NESTED_OPTIONS = {
    "mapping": lambda options: {"options": dict(reversed(lettered(options).items()))},
    "list": lambda options: {"choices": list(options)},
    "objects": lambda x: {"options": [{"key": k, "value": v} for k, v in lettered(x).items()]},
    "parallel": lambda x: {"choices": {"label": list(LETTERS[: len(x)]), "text": list(x)}},
}
ANSWERS = {
    "letter": lambda options, i: {"answer": LETTERS[i]},
    "lower case": lambda options, i: {"Correct Answer": LETTERS[i].lower()},
    "(B)": lambda options, i: {"answer": f"({LETTERS[i]})"},
    "B.": lambda options, i: {"answer_idx": f"{LETTERS[i]}."},
    "text": lambda options, i: {"answer": options[i]},
    "both": lambda options, i: {"answer": options[i], "answer_idx": LETTERS[i]},
    "from 0": lambda options, i: {"label": i},
    "from 1": lambda options, i: {"cop": i + 1},
    "letter and number": lambda options, i: {"answer": LETTERS[i], "answer_index": i},
}


@pytest.mark.parametrize("kind", ["jsonl", "json", "json-columns", "parquet", "csv", "tsv", "xlsx"])
def test_every_layout_reads_back(kind):
    layouts = FLAT_OPTIONS | ({} if kind in ("csv", "tsv", "xlsx") else NESTED_OPTIONS)
    for options_name, options in layouts.items():
        for answer_name, answer in ANSWERS.items():
            exam = random_exam(seed := f"{kind}, {options_name}, {answer_name}")
            records = [{"question": q, **options(o), **answer(o, i)} for q, o, i in exam]
            assert contents(write(kind, records)) == exam, seed


@pytest.mark.parametrize("seed", range(5))
def test_nested_fields_no_header_and_repeated_options(seed):
    exam = random_exam(seed)
    nested = [
        {"id": "x", "data": {"Question": q, "Options": lettered(o), "Correct Option": LETTERS[i]}}
        for q, o, i in exam
    ]
    assert contents(write("parquet", nested)) == exam
    Path("mmlu.csv").write_text(delimited([q, *o, LETTERS[i]] for q, o, i in exam))
    assert contents("mmlu.csv") == exam
    for heading, form in (("\nAnswer Choices:", " ({}) {}"), ("", "\n{}. {}")):
        listed = [
            heading + "".join(form.format(*x) for x in lettered(o).items()) for _, o, _ in exam
        ]
        records = [
            {"question": q + tail, "options": o, "label": [LETTERS[i]]}
            for (q, o, i), tail in zip(exam, listed, strict=True)
        ]
        assert contents(write("jsonl", records)) == exam


EXAM = random_exam(0)
RECORDS = [{"question": q, **lettered(o), "answer": LETTERS[i]} for q, o, i in EXAM]
GRID = as_grid(RECORDS)
TEXTS = {
    "exam.csv": delimited(GRID),
    "exam.tsv": delimited(GRID, delimiter="\t"),
    "exam.json": json.dumps(RECORDS, ensure_ascii=False, indent=1),
    "exam.jsonl": "\n\n".join(json.dumps(x, ensure_ascii=False) for x in RECORDS),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "utf-16-be", "cp1252"])
def test_encodings_and_crlf(name, encoding):
    Path(name).write_bytes(TEXTS[name].replace("\n", "\r\n").encode(encoding))
    pool = read(name)
    assert fingerprint(pool.questions) == fingerprint(read(write("jsonl", RECORDS)).questions)
    assert ("dataset.encoding" in "".join(pool.warnings)) == (encoding in ("utf-16-be", "cp1252"))


@pytest.mark.parametrize(("text", "encoding"), [("pCO₂ ↓↓", "utf-8"), ("±2°", "cp1252")])
def test_symbols_do_not_mislead_the_reader(text, encoding):
    Path("x.csv").write_text("question,A,B,answer\n" + f"{text}?,{text},x,A\n" * 30, encoding)
    assert set(contents("x.csv")) == {(f"{text}?", (text, "x"), 0)}


@pytest.mark.parametrize(
    "grid",
    [
        [[f" {name.upper()} " for name in GRID[0]], *GRID[1:]],
        [["Cardiology, spring term"], [], *GRID],
        [GRID[0], [], *GRID[1:5], [""] * 5, *GRID[5:], []],
        [["", *row, ""] for row in GRID],
    ],
    ids=["header case", "title", "empty rows", "empty columns"],
)
def test_spreadsheets_as_people_keep_them(grid):
    Path("exam.csv").write_text(delimited(grid, delimiter=";"))
    write_xlsx("exam.xlsx", grid)
    assert contents("exam.csv") == contents("exam.xlsx") == EXAM


def test_a_line_separator_and_numbers_stay_as_written():
    Path("x.jsonl").write_text(
        '{"question": "a\u2028b", "options": [1.50, 2], "answer": "A"}\n' * 2
    )
    assert contents("x.jsonl") == [("a\u2028b", ("1.50", "2"), 0)] * 2
    book = openpyxl.Workbook()
    for row in (["question", "A", "B", "C", "answer"], ["q", 1.5, 7, 0.25, "A"]):
        book.active.append(row)
    for cell, shown in {"B2": "0.00", "C2": "000", "D2": "0%"}.items():
        book.active[cell].number_format = shown
    book.save("x.xlsx")
    assert contents("x.xlsx") == [("q", ("1.50", "007", "25%"), 0)]


def test_columns_and_encoding_can_be_named():
    Path("x.csv").write_bytes("Frage,eins,zwei,Lösung\n何?,甲,乙,B\n".encode("gb18030"))
    names = {"question": "Frage", "options": ["eins", "zwei"], "answer": "Lösung"}
    assert contents("x.csv", columns=names, encoding="gb18030") == [("何?", ("甲", "乙"), 1)]
    Path("x.csv").write_text("B,17,Which?,one,two\n")
    assert contents("x.csv", columns={"question": "3", "options": [4, 5], "answer": "1"}) == [
        ("Which?", ("one", "two"), 1)
    ]


def test_the_shared_layouts(shared):
    folder = shared / "data/layouts"
    exams = {path.name: contents(path) for path in folder.iterdir()}
    assert exams["medmcqa_dev.json"] == exams["medmcqa_validation.parquet"]
    expected = {
        "medmcqa_dev.json": [
            LETTERS[x["cop"] - 1] for x in read_jsonl(folder / "medmcqa_dev.json")
        ],
        "medxpertqa_text.jsonl": [
            x["label"][0] for x in read_jsonl(folder / "medxpertqa_text.jsonl")
        ],
        "medqa_nested.parquet": [
            x["Correct Option"]
            for x in pandas.read_parquet(folder / "medqa_nested.parquet")["data"]
        ],
    }
    for name in ("medqa_us_5_options.jsonl", "medqa_mainland_4_options.jsonl"):
        expected[name] = [x["answer_idx"] for x in read_jsonl(folder / name)]
    mmlu, bullets = "mmlu_clinical_knowledge_test.csv", "medbullets_4_options.csv"
    expected[mmlu] = list(pandas.read_csv(folder / mmlu, header=None)[5])
    expected[bullets] = list(pandas.read_csv(folder / bullets)["answer_idx"])
    assert {name: [LETTERS[i] for *_, i in exams[name]] for name in expected} == expected
    assert not any("Answer Choices" in question for question, *_ in exams["medxpertqa_text.jsonl"])


@pytest.mark.slow
def test_the_check_command():
    rows = [{"question": "Same?", "options": ["x", "y", "z"], "cop": cop} for cop in (1, 2)]
    write_jsonl("exam (1).json", rows)
    assert "dataset.answer_base" in cli("check", "exam (1).json", status=1)
    output = cli("check", "exam (1).json", "dataset.answer_base=1")
    for text in ("cop (number from 1)", "A 1, B 1, C 0", "Duplicates  1", "Same?\nA. x\nB. y"):
        assert text in output
    lines = cli("check", "exam (1).json", "--json", "dataset.answer_base=0").splitlines()
    assert json.loads(lines[1]) == {
        "item_id": "files-test-0001",
        "question": "Same?",
        "options": ["x", "y", "z"],
        "answer": "C",
    }


def test_the_examples_in_the_docs():
    page = (REPO / "docs/own-questions.md").read_text()
    answers = []
    for kind, text in re.findall(r"```(jsonl|csv)\n(.*?)```", page, re.DOTALL):
        Path(f"example.{kind}").write_text(text)
        answers += [options[answer] for _, options, answer in contents(f"example.{kind}")]
    assert " ".join(answers) == (
        "Pancreas Liver Kidney Femur Vitamin C Potassium Phrenic Plasma cell Adrenal Occipital "
        "Stapes Mitral"
    )
