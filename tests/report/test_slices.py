import json
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from helpers import DEMO, read_jsonl, write_jsonl
from scipy import stats
from studies import board_of, cell, report_of

from medqa_exp import MedqaError

IDS = [f"demo-test-{n:04}" for n in range(32)]
KINDS = [(item_id, "007" if n < 6 else "NA") for n, item_id in enumerate(IDS[:30])]


@pytest.fixture
def sliced(tiny):
    result = cell(tiny(), range(4, 20))

    def call(*files):
        found = board_of(result, slices=list(map(Path, files)))["slices"]
        return [
            (x["field"], x["value"], x["n"], round(x["runs"][0]["accuracy"] * x["n"]))
            for x in found
        ]

    return call


def write(name, text):
    Path(name).write_text(text)
    return name


def test_every_format_reads_alike(sliced):
    records = [{"item_id": item_id, "Kind": kind} for item_id, kind in KINDS]
    book = openpyxl.Workbook()
    for row in [("My review",), ("item_id", "Kind"), *KINDS, (IDS[30],)]:
        book.active.append(row)
    book.save("a.xlsx")
    files = [
        write("a.csv", "item_id,Kind\n" + "".join(f"{a},{b}\n" for a, b in KINDS * 2)),
        write(
            "b.csv", "\ufeffKind;Item ID;\r\n\r\n" + "".join(f" {b} ; {a};\r\n" for a, b in KINDS)
        ),
        write("a.json", json.dumps([*records, {"item_id": "other-test-0001", "Kind": "x"}])),
        write_jsonl("a.jsonl", records),
        "a.xlsx",
    ]
    expected = [("Kind", "007", 6, 2), ("Kind", "NA", 24, 14), ("Kind", "(none)", 2, 0)]
    assert [sliced(file) for file in files] == [expected] * 5
    assert {x[0] for x in sliced("a.csv", "b.csv")} == {"Kind", "Kind (b.csv)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,kind\ndemo-test-0001,a\n", "one column item_id"),
        ("item_id\ndemo-test-0001\n", "no grouping"),
        ("item_id,kind\n1,a\n", "none of the report's questions.*'1'.*demo-test-0000"),
        (
            "item_id,kind\ndemo-test-0001,a\ndemo-test-0001,b\n",
            "row 3: demo-test-0001 has kind 'b'",
        ),
        ("item_id,kind\ndemo-test-0001,a,b\ndemo-test-0002,a\n", "row 2: has 3 cells"),
        ("item_id,kind\n,a\n", "'item_id' is missing"),
    ],
)
def test_files_that_are_refused(sliced, text, message):
    with pytest.raises(MedqaError, match=message):
        sliced(write("bad.csv", text))


def test_look_alikes_are_one_slice_and_an_unknown_encoding_names_a_fix_that_exists(sliced):
    text = f"item_id,kind\n{IDS[4]},a b\n{IDS[5]},a\xa0 b\n"
    assert sliced(write("a.csv", text))[0] == ("kind", "a b", 2, 2)
    Path("b.csv").write_bytes(f"item_id,kind\n{IDS[0]},Кардиология\n".encode("cp1251"))
    with pytest.raises(MedqaError, match=r"Save the file as UTF-8\.$"):
        sliced("b.csv")


def test_a_column_of_notes_is_passed_over_aloud(tiny, monkeypatch):
    monkeypatch.setattr("medqa_exp.report.build.MOST_VALUES", 10)
    write("a.csv", "item_id,note,half\n" + "".join(f"{x},{n},{n % 2}\n" for n, x in enumerate(IDS)))
    board = board_of(cell(tiny(), range(4)), slices=[Path("a.csv")])
    assert [x["field"] for x in board["slices"]] == ["half"] * 2
    assert "No slices by note" in board["notes"][-1]


@pytest.fixture
def with_subjects(tiny):
    records = read_jsonl(DEMO / "test.jsonl")
    write_jsonl("own.jsonl", [x | {"subject": "ab"[n >= 10]} for n, x in enumerate(records)])
    return cell(tiny(), range(7), dataset__test_file="own.jsonl")


def test_subjects_need_no_file_but_for_older_runs(with_subjects):
    older = replace(with_subjects, subjects=None)
    slices = board_of(with_subjects)["slices"]
    assert board_of(older)["slices"] == slices
    first = slices[0]["runs"][0]
    assert [(x["field"], x["value"], x["n"]) for x in slices] == [
        ("subject", "a", 10),
        ("subject", "b", 22),
    ]
    expected = stats.binomtest(7, 10).proportion_ci(method="wilson")
    assert (first["accuracy"], first["ci_low"], first["ci_high"]) == pytest.approx((0.7, *expected))
    Path("own.jsonl").unlink()
    assert board_of(with_subjects)["slices"] == slices
    assert "No slices by subject" in board_of(older)["notes"][-1]


def test_the_text_of_other_questions_is_never_shown(with_subjects):
    records = read_jsonl("own.jsonl")
    [board] = report_of(with_subjects, with_questions=True).boards
    assert [x.item.question for x in board.questions] == [x["question"] for x in records]
    write_jsonl("own.jsonl", records[::-1])
    with pytest.raises(MedqaError, match=r"own\.jsonl has changed since the runs"):
        report_of(with_subjects, with_questions=True)


def test_of_a_table_of_leaks_only_the_kind_is_a_grouping(sliced):
    lines = [
        f"{x},exact,a.txt,{n},1.00,1" if n < 6 else f"{x},none,,,,0" for n, x in enumerate(IDS)
    ]
    Path("leaks.csv").write_text("\n".join(["item_id,leak,file,record,share,copies", *lines]))
    assert sorted(sliced("leaks.csv")) == [("leak", "exact", 6, 2), ("leak", "none", 26, 14)]
