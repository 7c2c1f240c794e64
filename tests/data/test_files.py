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

from medqa_exp import MedqaError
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


KINDS = ["jsonl", "json", "json-columns", "parquet", "csv", "tsv"]


@pytest.mark.parametrize("kind", [*KINDS, pytest.param("xlsx", marks=pytest.mark.slow)])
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


HEADER = "question,A,B,answer\n"


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(
            (x, "utf-8")
            for x in ("pCO₂ ↓↓", "±2°", "5 µg", "+AGE- ~{<:Ky~}", "a\x0cb" + " and so on" * 30)
        ),
        *((x, "cp1252") for x in ("±2°", "Sjögren\u2019s")),
        ("Is the most appropriate dose for this patient 5 µg", "cp1252"),
        ("医院感染", "gb18030"),
    ],
)
def test_symbols_are_read_as_written_and_a_guess_is_reported(text, encoding, rows):
    Path("x.csv").write_text(HEADER + f"{text}?,{text},x,A\n" * rows, encoding)
    assert set(contents("x.csv")) == {(f"{text}?", (text, "x"), 0)}
    named = [f"read as {encoding}" in x and "dataset.encoding" in x for x in read("x.csv").warnings]
    assert named == ([] if encoding == "utf-8" else [True])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_last_character_of_a_long_file_decides(encoding):
    text = "question,answer,A,B\n" + f"{'Which one? ' * 1000},A,x,y\n" * 30 + "Unit?,A,m,µ"
    Path("x.csv").write_text(text, encoding)
    assert contents("x.csv")[-1] == ("Unit?", ("m", "µ"), 0)


def test_text_that_starts_like_a_binary_file():
    Path("x.csv").write_text("MZ twins at 37 °C?,x,y,B\n", "utf-8")
    assert contents("x.csv") == [("MZ twins at 37 °C?", ("x", "y"), 1)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("急性心筋梗塞で最も早期に上昇するのはどれか。", "cp932"),
        ("급성 심근경색에서 가장 먼저 상승하는 것은?", "cp949"),
        ("下列何者為急性心肌梗塞最早上升的指標", "big5"),
        ("Какой маркер повышается первым?", "cp1251"),
    ],
)
def test_other_encodings_have_to_be_named(text, encoding):
    Path("x.csv").write_text(f"{HEADER}{text},x,y,A\n", encoding)
    with pytest.raises(MedqaError, match=r"line 2: this is not utf-8.*dataset\.encoding"):
        read("x.csv")
    assert contents("x.csv", encoding=encoding) == [(text, ("x", "y"), 0)]


def test_damaged_utf8_is_never_read_in_silence():
    Path("x.csv").write_bytes(f"{HEADER}Is pCO₂ low?,x,y,A\nq,x,y,↓".encode()[:-1])
    with pytest.raises(MedqaError, match="line 3: this is not utf-8"):
        read("x.csv")
    # With a row from Excel pasted in, it is valid Windows-1252 throughout.
    rows = f"{HEADER}Is a temperature of 37 °C normal?,x,y,A\n", "Is it café au lait?,x,y,A\n"
    Path("x.csv").write_bytes(rows[0].encode() + rows[1].encode("cp1252"))
    assert "read as cp1252, with characters such as 'Â°'" in read("x.csv").warnings[0]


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
    page = (REPO / "docs/how-to/own-questions.md").read_text()
    answers = []
    for kind, text in re.findall(r"```(jsonl|csv)\n(.*?)```", page, re.DOTALL):
        Path(f"example.{kind}").write_text(text)
        answers += [options[answer] for _, options, answer in contents(f"example.{kind}")]
    assert " ".join(answers) == (
        "Pancreas Liver Kidney Femur Vitamin C Potassium Phrenic Plasma cell Adrenal Occipital "
        "Stapes Mitral"
    )
