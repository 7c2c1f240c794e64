"""Files that must stop the run, and files that only look as if they should."""

import datetime
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from helpers import read, write_jsonl

from medqa_exp import MedqaError
from medqa_exp.data.readers import rows as limits

WORDS, DIGITS = ["one", "two", "three", "four"], ["4", "3", "2", "1"]


def exam(*rows):
    return write_jsonl("exam.jsonl", [{"question": "Which?", "options": WORDS} | x for x in rows])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"cop": 1}, {"cop": 3}], "from 0 or from 1.*dataset.answer_base"),
        ([{"cop": 0}, {"cop": 0}, {"cop": 4}], "line 3: field 'cop' holds '4'.*counted from 0"),
        ([{"cop": -1}, {"cop": -1}], "line 1: field 'cop'.*hidden test split"),
        ([{"answer": "A"}, {"answer": None}], "line 2: field 'answer' has no answer"),
        ([{"answer": "A"}, {"answer": "E"}], "line 2.*none of the 4 options"),
        ([{"answer": "five"}], "none of the options"),
        *(
            ([{"answer": "A"}, {"answer": several}], "line 2.*several right answers")
            for several in ("A, C", "AC", "a c", "A and B", "['a', 'c']", "[0, 2]", "one; two")
        ),
        ([{"label": ["A", "B"]}], "several right answers"),
        ([{"options": "A. x B. y D. z", "answer": "A"}], "mark D. out of sequence"),
        ([{"options": "A. Hepatitis B. B. Mumps C. Flu", "answer": "A"}], "B. out of sequence"),
        ([{"options": "x; y; z", "answer": "A"}], "dataset.option_separator"),
        ([{"options": "x | y\nz", "answer": "A"}], "dataset.option_separator"),
        ([{"options": "['x',\n'y'", "answer": "A"}], "printed list or mapping"),
        ([{"options": None, "question": "Q (A) x (B) y Answer: B", "label": "B"}], "goes on after"),
        ([{"options": None, "question": "Q\nA. x\nB. y\nWhy?", "label": "B"}], "goes on after"),
        ([{"options": None, "question": "Q 1. x 2. y", "label": "B"}], "dataset.columns.options"),
        ([{"context": {"a": "two words"}, "answer": "A"}], r"dataset.columns.context=\[]"),
        ([{"label": "A", "correct": 1}, {"label": "B", "correct": 0}], "dataset.columns.answer"),
        ([{"answer_idx": "A", "answer": "two"}], "'answer_idx' disagrees with 'answer'.*A and B"),
        ([{"options": DIGITS, "answer": "2"}, {"answer": "one"}], "position or an option's text"),
        ([{"options": DIGITS, "answer": 1}], "position or an option's text"),
        ([{"options": list("BCDE"), "answer": "B"}], "position or an option's text"),
        ([{"options": ["x", "x", "y"], "answer": "x"}], "text of options A/B"),
        ([{"options": ["x"], "answer": "A"}], "2 to 26"),
        ([{"options": {"A": "x", "C": "y"}, "answer": "A"}], "no option B"),
        ([{"question": " ", "answer": "A"}], "'question' is empty"),
        ([{"question": "\ud83d", "answer": "A"}], "half of a character"),
        ([{"solution": "A"}], "dataset.columns.answer"),
        ([{"answer": "Z"}] * 20, r"line 8.*\n  and 12 more"),
        ([{"answer": "A", "note": "x" * 1_000_001}], "'note' is longer than the limit"),
        ([{"options": "[open('ran', 'w'), 'x']", "answer": "A"}], "printed list or mapping"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(MedqaError, match=rf"(?s)exam\.jsonl.*{message}"):
        read(exam(*rows))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("rows", "settings", "answers"),
    [
        ([{"options": list("BCDE"), "answer": "B", "answer_idx": "A"}], {}, [0]),
        ([{"options": ["x", "x"], "answer": "x", "answer_idx": "B"}], {}, [1]),
        ([{"options": ["O", "A", "B"], "answer": "B"}, {"answer": "C"}], {}, [1, 2]),
        ([{"options": DIGITS, "answer": 1}, {"answer": 0}], {}, [1, 0]),
        ([{"answer": "\uff08\uff22\uff09"}], {}, [1]),
        ([{"options": [{"key": x, "value": x * 2, "n": 0} for x in "AB"], "answer": "B"}], {}, [1]),
        ([{"answer_idx": 2, "answer": "two"}], {}, [1]),
        ([{"options": {"1": "x", "2": "y", "3": "z"}, "answer": 2}], {}, [1]),
        ([{"answer": "B. two"}, {"answer": " FOUR"}], {}, [1, 3]),
        ([{"options": DIGITS, "answer": "1"}], {"answer_base": 1}, [0]),
        ([{"options": DIGITS, "answer": "1"}], {"columns": {"answer_text": "answer"}}, [3]),
    ],
)
def test_what_the_file_or_a_setting_settles(rows, settings, answers):
    assert [one.answer for one in read(exam(*rows), **settings).questions] == answers


GOOD = b'{"question": "q", "options": ["x", "y"], "answer": "A"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.jsonl", GOOD + b'{"question": \n' + GOOD, "line 2: not valid JSON"),
        ("x.jsonl", GOOD + b"7\n", "line 2: not a JSON object"),
        ("x.jsonl", GOOD.replace(b"}", b', "answer": "B"}'), "'answer' is given twice"),
        ("x.jsonl", b"\n", "no questions"),
        ("x.json", b"[" * 100_000, "nesting"),
        ("x.json", GOOD.replace(b'"q"', b"[" * 40 + b"]" * 40), "nested deeper"),
        ("x.csv", b'question,A,B,answer\n"open,x,y,A\nq,x,y,A\n', "row 2: a quoted cell"),
        ("x.csv", b"question,A,B,answer\nq, with a comma,x,y,A\n", "row 2: has 5 cells"),
        ("x.csv", b"question,A,B,answer,answer\nq,x,y,A,B\n", "Columns 4, 5 are all named"),
        ("x.csv", b"question,op,op,answer\nq,x,y,A\n", r"options=\[2,3]"),
        ("x.csv", b"question,A,B,D,answer\nq,x,y,z,A\n", "gap"),
        ("x.csv", b"Frage,eins,zwei,Antwort\nq,x,y,A\n", "dataset.columns"),
        ("x.csv", b"question,A,B\nq\0,x,y\n", "no field was recognised as the answer"),
        ("x.xlsx", b"PK\x03\x04 cut short", "not a whole xlsx"),
        ("x.parquet", b"PAR1 cut short", "not a whole Parquet"),
    ],
)
def test_bad_files(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(MedqaError, match=message):
        read(name)


def test_a_missing_file():
    with pytest.raises(MedqaError, match=r"gone\.csv cannot be read.*dataset\.test_file"):
        read("gone.csv")


def test_an_option_that_a_spreadsheet_made_a_date():
    book = openpyxl.Workbook()
    book.active.append(["question", "A", "B", "answer"])
    book.active.append(["q", "x", datetime.date(2020, 1, 2), "A"])
    book.save("x.xlsx")
    with pytest.raises(MedqaError, match="row 2: field 'B' was turned into a date"):
        read("x.xlsx")


def test_size_limits(monkeypatch):
    with Path("big.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(MedqaError, match="file's size is over the limit"):
        read("big.csv")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile("x.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2 * 10**6)
    pyarrow.parquet.write_table(pyarrow.table({"question": ["x" * 10**4] * 1000}), "x.parquet")
    for name in ("x.xlsx", "x.parquet"):
        with pytest.raises(MedqaError, match="unpacked size is over the limit"):
            read(name)
