import bz2
import csv
import gzip
import json
import random
from pathlib import Path

import planting
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from helpers import DEMO, cli, read, write_jsonl

from medqa_exp.cli.check import main as check
from medqa_exp.cli.leaks import main
from medqa_exp.contamination import corpus
from medqa_exp.contamination.corpus import Piece
from medqa_exp.contamination.leaks import search
from medqa_exp.data.questions import Item, folded, question_key

VIGNETTE = (
    'A 54-year-old café owner says "my chest is tight" after climbing stairs.\nHis temperature is '
    "37.2°C (99°F), and his potassium is 4.1 mEq/L. He walks his dog daily and has never smoked. "
    "An electrocardiogram taken at rest shows nothing unusual. Which test should come next?"
)
FILLER = [f"Note {n} on the weather." for n in range(3)]
TEXTS = [*FILLER[:2], f"Before. {VIGNETTE} After.", FILLER[2]]
RECORDS = [{"id": n, "a": {"b": [{"c": text}]}} for n, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(x) + "\n" for x in RECORDS)


@pytest.fixture
def leaks():
    """The command, on an exam of one question. Its row."""
    write_jsonl("exam.jsonl", [{"question": VIGNETTE, "options": ["x", "y"], "answer": "A"}])

    def row(*words):
        main([*words, "--out", "out.csv", "dataset=files", "dataset.test_file=exam.jsonl"])
        first = table("out.csv")[0]
        assert first.pop("item_hash")
        return first

    return row


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def found(items, records):
    [findings] = search(items, [Piece("", 0, "records", records)], 1)
    return {(hit.question, hit.record): hit.leak for hit in findings.hits}


def as_csv(path, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(enumerate(TEXTS))


def packed(path, codec):
    with pyarrow.output_stream(path, codec) as file:
        file.write(LINES.encode())


def as_arrow(path):
    whole = pyarrow.Table.from_pylist(RECORDS)
    with pyarrow.ipc.new_stream(str(path), whole.schema) as file:
        file.write_table(whole, max_chunksize=2)


WRITERS = {
    "a.jsonl": lambda x: x.write_text(LINES),
    "lines.json": lambda x: x.write_text(LINES.replace("\n", "\r\n"), "utf-8-sig"),
    "no_suffix": lambda x: x.write_text(LINES, "utf-16"),
    "list.json": lambda x: x.write_text(json.dumps(RECORDS)),
    "list.jsonl": lambda x: x.write_text(json.dumps(RECORDS, indent=1), "utf-8-sig"),
    "wrapped.json": lambda x: x.write_text(json.dumps({"v": 1, "data": RECORDS}, indent=1)),
    "keys.json": lambda x: x.write_text(json.dumps(dict.fromkeys(TEXTS, "A"), indent=1)),
    "twice.jsonl": lambda x: write_jsonl(x, [{"chat": json.dumps([one])} for one in RECORDS]),
    "a.txt": lambda x: x.write_text("\n".join(TEXTS)),
    "a.csv": as_csv,
    "excel.csv": lambda x: as_csv(x, ";", "utf-8-sig"),
    "a.tsv": lambda x: as_csv(x, "\t", "utf-16"),
    "a.parquet": lambda x: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), x, 2),
    "a.feather": lambda x: pyarrow.feather.write_feather(pyarrow.Table.from_pylist(RECORDS), x),
    "a.arrow": as_arrow,
    "members.gz": lambda x: x.write_bytes(
        b"".join(gzip.compress(line.encode()) for line in LINES.splitlines(True))
    ),
    "a.jsonl.zst": lambda x: packed(x, "zstd"),
    "a.jsonl.bz2": lambda x: x.write_bytes(bz2.compress(LINES.encode(), 1)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_names_its_file_and_record(leaks, name, capsys):
    Path("data/lang=en").mkdir(parents=True)
    WRITERS[name](path := Path("data/lang=en", name))
    for other in ("empty.jsonl", "picture.png", ".DS_Store"):
        Path("data", other).write_bytes(b"" if "empty" in other else b"\0\1")
    Path("data/loop").symlink_to(".")
    assert list(leaks("data").values()) == ["files-test-0000", "exact", str(path), "3", "1.00", "1"]
    output = capsys.readouterr()
    assert output.err == ""
    assert "hidden files or media: data/.DS_Store, data/picture.png." in output.out


def test_every_copy_is_found_once_wherever_a_piece_ends(leaks, monkeypatch):
    monkeypatch.setattr(corpus, "PIECE_CHARS", 1500)
    monkeypatch.setattr(corpus, "MARGIN_CHARS", 700)
    rng, question = random.Random(0), " ".join(VIGNETTE.split())
    kinds = [x for _ in range(150) for x in (rng.choice(["exact", "near"]), "none")]
    texts = {"exact": question, "near": question.replace("walks", "feeds")}
    lines = [texts.get(kind, "é." * rng.randrange(250, 400)) for kind in kinds]
    wanted = [(str(n), kind) for n, kind in enumerate(kinds, 1) if kind != "none"]
    Path("a.txt").write_text("\n".join(lines))
    Path("line.txt").write_text(" ".join(lines))
    Path("a.json").write_text(json.dumps(lines))
    write_jsonl("a.jsonl", [{"text": line} for line in lines])
    for name in ("a.txt", "line.txt", "a.json", "a.jsonl"):
        assert leaks(name, "--hits", "hits.csv", "--workers", "1")["copies"] == str(len(wanted))
        hits = [(x["record"], x["leak"]) for x in table("hits.csv")]
        assert sorted(hits) == sorted(("1" if "line" in name else n, x) for n, x in wanted)


@pytest.mark.slow
def test_workers_find_what_one_process_does():
    questions = [x.item.question for x in read(DEMO / "test.jsonl").questions]
    Path("=data").mkdir()
    for n, question in enumerate(questions[:20]):
        Path(f"=data/{n}.txt").write_text(f"\n{question}\n{questions[0]}")
    for workers in (1, 2):
        cli("leaks", "=data", "dataset=demo", "--out", f"{workers}.csv", "--workers", workers)
    assert table("1.csv") == (rows := table("2.csv"))
    assert [x["leak"] for x in rows] == ["exact"] * 20 + ["none"] * 12
    assert (rows[0]["copies"], rows[1]["file"]) == ("21", "'=data/1.txt")


def test_exact_is_containment_after_the_normalisation_of_the_key():
    rng = random.Random(0)
    stems = [x.item.question for x in read(DEMO / "test.jsonl").questions[:8]]
    stems += ["2 + 2 = ?", "Straße ﬁbrosis?", "Is it 5?", "男，35岁，腹痛三天，应首选哪项检查？"]  # noqa: RUF001
    items = [Item(str(n), x, ("a", "b")) for n, x in enumerate(stems)]
    changes = [planting.exact, planting.near, lambda x, _: x[:-1], lambda x, _: x.replace("5", "6")]
    records = [f"Q: {rng.choice(changes)(rng.choice(stems), rng)} A:" for _ in range(400)]
    pairs = [(n, m) for n in range(len(items)) for m in range(len(records))]
    plain = {(n, m) for n, m in pairs if question_key(items[n]) in folded(records[m])}
    assert {pair for pair, leak in found(items, records).items() if leak == "exact"} == plain
    assert {n for n, _ in plain} == set(range(len(items)))


def test_a_short_question_is_near_only_beside_its_options():
    item = Item(
        "", "Which drug is an antidote to heparin in adults?", ("Protamine", "Iron", "Zinc")
    )
    changed = "Which drug is an antidote to heparin in people"
    assert found([item], ["Which drug is an antidote to heparin for a dog?"]) == {}
    assert found([item], [[changed, "Zinc", "Protamine", "Iron"]]) == {(0, 0): "near"}


def test_a_near_copy_without_spaces_between_words():
    text = "患者男性五十六岁因反复上腹部疼痛三年加重伴黑便两天入院查体面色苍白最可能的诊断是什么"
    assert found([Item("", text, ("甲", "乙"))], [text.replace("三年", "四年")]) == {(0, 0): "near"}


def test_sentences_strewn_over_a_long_document_are_no_copy():
    strewn = ("Other words. " * 100).join(VIGNETTE.split(". "))
    assert found([Item("", VIGNETTE, ("x", "y"))], [strewn]) == {}


def test_calibration_on_the_real_questions(shared):
    names = ("phrases_no_exclude_test", "phrases_no_exclude_dev", "train_sample")
    test, *others = (
        [x.item for x in read(shared / f"data/medqa/{n}.jsonl").questions] for n in names
    )
    rng, count = random.Random(1), len(test)
    changes = (planting.exact, planting.near)
    records = [planting.as_chat(f(x.question, rng), x.options, rng) for f in changes for x in test]
    hits = found(test, records + [[x.question, *x.options] for pool in others for x in pool])
    assert all(hits[n, n] == "exact" for n in range(count))
    assert sum(hits.get((n, count + n)) == "near" for n in range(count)) > 0.98 * count
    # Each of these has a twin there: the same vignette, reworded.
    assert {n for n, record in hits if record >= 2 * count} == {221, 704, 767, 861}


def test_copies_that_follow_each_other_count_singly(leaks):
    Path("a.txt").write_text(VIGNETTE.replace("walks", "feeds") * 2 + "\0" + VIGNETTE * 2)
    assert leaks("a.txt")["copies"] == "4"


def test_damaged_lines_are_searched_with_their_escapes(leaks, capsys):
    Path("cut.jsonl").write_text(LINES[: LINES.index("After.")])
    Path("broken.jsonl").write_text(LINES.replace("\\n", "\n"))
    for name, count in {"cut.jsonl": 1, "broken.jsonl": 2}.items():
        assert list(leaks(name).values())[1:] == ["exact", name, "3", "1.00", "1"]
        assert f"{name}: {count} lines are not JSON" in capsys.readouterr().err


def test_text_in_another_encoding_is_searched_only_under_its_name(leaks):
    as_csv(Path("western.csv"), encoding="cp1252")
    as_csv(Path("wide.csv"), encoding="utf-16-le")
    Path("late.txt").write_bytes(("Filler.\n" * 10_000 + VIGNETTE).encode("cp1252"))
    Path("a.json").write_bytes(json.dumps(TEXTS, ensure_ascii=False).encode("cp1252"))
    as_csv(Path("utf8.csv"))
    as_csv(Path("marked.csv"), encoding="utf-16")
    Path("ascii.jsonl").write_text(LINES)
    for name in ("western.csv", "late.txt", "a.json", "wide.csv"):
        with pytest.raises(SystemExit, match=f"{name}.*--encoding"):
            leaks(name)
        encoding = "utf-16-le" if name == "wide.csv" else "cp1252"
        others = ["utf8.csv", "marked.csv", "ascii.jsonl"]
        leaks(name, *others, "--encoding", encoding, "--hits", "hits.csv")
        assert [x["leak"] for x in table("hits.csv")] == ["exact"] * 4


def test_damaged_bytes_are_passed_over_only_on_request(leaks, capsys):
    Path("a.txt").write_bytes(b"cut \xe2\x80\n" + VIGNETTE.encode())
    with pytest.raises(SystemExit, match="--encoding utf-8"):
        leaks("a.txt")
    assert leaks("a.txt", "--encoding", "utf-8")["leak"] == "exact"
    assert "a.txt: bytes that are not UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "words", "message"),
    [
        ("a.zip", b"PK\x03\x04", [], "data/a.zip: not text"),
        ("a.bin", b"abc\0\0\0\0def", [], "could hide a question"),
        ("a.gz", gzip.compress(LINES.encode() * 999)[:-99], [], "cannot be read to its end"),
        ("a.json", json.dumps(RECORDS).encode()[:-9], [], "cannot be read to its end"),
        ("a.parquet", b"PAR1 and no more", [], "cannot be read to its end"),
        ("a.txt", b"", [], "holds no text"),
        ("a.txt", b"x", ["gone"], "gone is no file or folder"),
        ("a.txt", b"x", ["subset.n_test=5"], "would have no effect"),
        ("a.txt", b"x", ["--hits", "data/a.txt"], "no part of the corpus"),
        ("a.txt", b"x", ["--hits", "data/a.txt/x"], "Cannot write"),
    ],
    ids=lambda x: "" if isinstance(x, bytes) else None,
)
def test_a_search_that_fails_leaves_the_earlier_table(leaks, name, content, words, message):
    Path("data").mkdir()
    Path("data", name).write_bytes(content)
    Path("out.csv").write_text("earlier")
    with pytest.raises(SystemExit, match=message):
        leaks("data", *words)
    assert (Path("out.csv").read_text(), Path("data", name).read_bytes()) == ("earlier", content)
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    "words",
    [
        ["train.jsonl"],
        ["train.jsonl", "dataset=demo"],
        ["train.jsonl", f"dataset.test_file={DEMO}/test.jsonl"],
        [f"{DEMO}/test.jsonl", "dataset.train_file=train.jsonl"],
    ],
)
def test_check_says_when_a_train_file_holds_test_questions(words, capsys):
    train, test = ((DEMO / f"{x}.jsonl").read_text().splitlines() for x in ("train", "test"))
    planted = [test[3].replace(" woman ", " WOMAN "), test[0].replace("crushing", "severe")]
    Path("train.jsonl").write_text("\n".join(train + planted))
    check(words)
    output = capsys.readouterr().out
    assert "holds 2 of the 32 questions" in output
    assert "1 exact, 1 near" in output
    assert "test-0003 as its question 33" in output
