"""The leak search calls nothing clean that it has not read, however a corpus holds its text."""

import base64
import csv
import gzip
import html
import io
import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

from medqa_exp.base.errors import MedqaError
from medqa_exp.contamination import corpus, json_records
from medqa_exp.contamination.files import open_corpus
from medqa_exp.contamination.leaks import search
from medqa_exp.data.questions import Item

PARTS = [
    "A 54-year-old sailor comes to the café's clinic with bleeding gums for three weeks.",
    "He has eaten only tinned biscuits, <5 mg of fruit & dried beef for >10 months.",
    "Examination at 37.2°C shows corkscrew hairs and bruises over both of his shins.",
    "Platelet count and clotting times are all within the usual reference range.",
    "Which step of collagen synthesis is most likely impaired in this man?",
]
QUESTION = " ".join(PARTS)
REPLY = "Thank you. Several conditions could explain that, so please tell me more. " * 6
RNG = random.Random(0)
ROWS = [RNG.choices(range(50_257), k=120) for _ in range(12)]
IDS = [x for row in ROWS for x in row]


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write(name, content):
    """Text and bytes as they are, and records in the format that the name says."""
    path = Path("data", name)
    path.parent.mkdir(exist_ok=True, parents=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, str):
        path.write_text(content, "utf-8")
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".arrow":
        pyarrow.feather.write_feather(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".jsonl":
        write(name, "".join(json.dumps(x) + "\n" for x in content))
    else:
        write(name, as_csv(content) if path.suffix == ".csv" else json.dumps(content, indent=1))


def copies(question=QUESTION, encoding=None):
    files = open_corpus([Path("data")], encoding).files
    pieces = (piece for file in files for piece in corpus.pieces(file))
    findings = search([Item("", question, ("x", "y"))], pieces, 1)
    return [(hit.leak, hit.record) for found in findings for hit in found.hits]


def refused(name, content, message):
    write("README.md", "# Our data\nIt has many examples.")
    write(name, content)
    with pytest.raises(MedqaError, match=f"{name}.*{message}"):
        copies()


LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 1234\n"
DVC = "outs:\n- md5: 22a1a2931c8370d3aeedd7183606fd7f\n  size: 1234\n  path: a.txt\n"
POINTERS = {
    "a.parquet": (LFS, "git lfs pull"),
    "a.jsonl.gz": (LFS.replace("\n", "\r\n"), "git lfs pull"),
    "unlocked.jsonl": ("/annex/objects/SHA256E-s1234--abab.jsonl\n", "git annex get"),
    "link.csv": ("../.git/annex/objects/Xk/9f/MD5E-s1--ab.csv/MD5E-s1--ab.csv", "git annex get"),
    "a.txt.dvc": (DVC, "dvc pull"),
    "gone.parquet": ("Entry not found", "failed download"),
    "login.jsonl": ("<!DOCTYPE html>\n<p>Please sign in.</p>", "failed download"),
}


@pytest.mark.parametrize("name", POINTERS)
def test_data_that_was_not_fetched_is_refused(name):
    refused(name, *POINTERS[name])


def test_a_broken_link_is_refused():
    write("a.txt", QUESTION)
    Path("data/b.jsonl").symlink_to("../.git/annex/objects/b")
    with pytest.raises(MedqaError, match=r"b\.jsonl: a broken link"):
        copies()


@pytest.mark.parametrize("vocabulary", [65, 256, 32_000, 50_257, 65_536, 151_643])
def test_packed_token_ids_are_refused(vocabulary):
    types = ["<u4", ">u4", "<i8"] if vocabulary > 2**16 else ["<u2", ">u2", "<u4"]
    for first in (32, min(0xFEFF, vocabulary - 1)):  # one looks like UTF-16, and one like its mark
        for dtype in types:
            ids = np.array([first, *(x * 7919 % vocabulary for x in IDS)], dtype)
            np.save(npy := io.BytesIO(), ids)
            for content in (ids.tobytes(), gzip.compress(ids.tobytes()), npy.getvalue()):
                refused("a.bin", content, "token ids")
                with pytest.raises(MedqaError, match="token ids"):
                    copies(encoding="latin-1")


TOKENS = {
    "named": lambda ids: {"input_ids": ids, "attention_mask": [1] * len(ids)},
    "unnamed": lambda ids: {"source": "a medical textbook", "x": ids},
    "short": lambda ids: {"input_ids": ids[:3]},
    "licensed": lambda ids: {"licence": REPLY, "length": len(ids), "input_ids": ids},
    "string": lambda ids: {"text": " ".join(map(str, ids))},
    "numpy": lambda ids: {"tokens": repr(np.array(ids, "int32"))},
    "floats": lambda ids: {"tokens": list(map(float, ids))},
    "wide": lambda ids: {f"t{n}": x for n, x in enumerate(ids)},
    "embedding": lambda ids: {"embedding": [x / 50_257 for x in ids]},
}


@pytest.mark.parametrize("kind", TOKENS)
def test_records_of_token_ids_are_refused(kind):
    records = [{"id": f"ex-{n}", **TOKENS[kind](ids)} for n, ids in enumerate(ROWS)]
    for name in ("a.jsonl", "a.json", "a.parquet", "a.arrow", "a.csv"):
        refused(name, records, "token ids")
        Path("data", name).unlink()


PACKED = [np.array(ids, "u2").tobytes() for ids in ROWS]
OTHER_TOKENS = {
    "rows.txt": "\n".join(" ".join(map(str, ids)) for ids in ROWS),
    "column.txt": "\n".join(map(str, ROWS[0])),
    "savetxt.txt": "# ids of the train split\n" + "\n".join(f"{x:.18e}" for x in IDS),
    "flat.json": ROWS[0],
    "rows.json": ROWS,
    "rows.jsonl": ROWS,
    "columns.json": {"about": "Our own data", "input_ids": ROWS},
    "long.parquet": [{"doc": "a", "token_id": x} for x in IDS],
    "long.csv": [{"doc": "a", "token_id": x} for x in IDS],
    "bytes.parquet": [{"id": "a", "tokens": x} for x in PACKED],
    "base64.jsonl": [{"id": "a", "tokens": base64.b64encode(x).decode()} for x in PACKED],
    "mixed.jsonl": [{"text": REPLY}] * 9 + [{"text": "", "input_ids": ROWS[0]}],
}


@pytest.mark.parametrize("name", OTHER_TOKENS)
def test_token_ids_in_other_layouts_are_refused(name):
    refused(name, OTHER_TOKENS[name], "token ids")


@pytest.mark.parametrize("key", ["text", "sentence"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet", "a.csv"])
def test_text_beside_its_numbers_is_searched(name, key):
    def record(text):
        ids = [sum(word.encode()) for word in text.split()]
        vector = [RNG.random() for _ in range(300)]
        return {key: text, "input_ids": [1, *ids] + [0] * 500, "embedding": vector}

    write(name, [record(text) for text in [*[REPLY, "", "Hello", *PARTS] * 3, QUESTION]])
    assert copies()[-1] == ("exact", 26 if name == "a.csv" else 25)


def test_what_lies_beside_a_dataset_is_no_obstacle():
    write("a.txt", QUESTION)
    write("a.txt.dvc", DVC)
    write("empty.parquet", b"")
    write("_SUCCESS", b"")
    write("README.md", f"# Sizes\n{REPLY}\n{ROWS[0][:20]}\nSee {LFS}")
    write("dataset_info.json", {"splits": {"train": {"shard_lengths": ROWS[0]}}, "size": 5})
    write("counts.json", json.dumps({"train": 1000, "test": 20, "eos_token_id": [1, 2]}))
    write("split.json", {"train": list(range(300))})
    write("vocab.json", {f"w{n}": n for n in range(2000)})
    write("manifest.csv", [{"file": f"part-{n}.txt", "bytes": x} for n, x in enumerate(IDS)])
    write("log.jsonl", [{"step": n, "loss": 1 / n} for n in range(1, 50)])
    write("columns.json", {"text": [REPLY], "input_ids": ROWS[:1]})
    write("images.parquet", [{"label": 1, "image": b"\x89PNG" + x} for x in PACKED])
    assert copies() == [("exact", 1)]


def test_a_column_of_bytes_in_another_encoding_is_refused():
    refused("a.parquet", [{"text": QUESTION.encode("cp1252")}], "not UTF-8")


def turns(turn, user="user", model="assistant"):
    return [x for part in PARTS for x in (turn(user, part), turn(model, REPLY))]


MESSAGES = turns(lambda role, text: {"role": role, "content": text})
CHATS = {
    "messages": {"messages": [{"role": "system", "content": REPLY}, *MESSAGES]},
    "content first": {"m": turns(lambda role, text: {"content": text, "role": role})},
    "ShareGPT": {"conversations": turns(lambda x, y: {"from": x, "value": y}, "human", "gpt")},
    "parts": {"m": turns(lambda x, y: {"role": x, "content": [{"type": "text", "text": y}]})},
    "Gemini": {"contents": turns(lambda x, y: {"role": x, "parts": [y]}, model="model")},
    "names": {"d": turns(lambda x, y: {"speaker": x, "utterance": y}, "Ann", "Bob")},
    "tuples": {"m": turns(lambda role, text: [role, text])},
    "alternating": {"data": turns(lambda _, text: text)},
    "pairs": {"turns": [[part, REPLY] for part in PARTS]},
    "keyed pairs": {"conversation": [{"input": part, "output": REPLY} for part in PARTS]},
    "history": {"instruction": PARTS[4], "output": "", "history": [[x, REPLY] for x in PARTS[:4]]},
    "numbered": {f"{k}_{n}": y for n, x in enumerate(PARTS) for k, y in (("q", x), ("a", REPLY))},
    "as a string": {"chat": json.dumps(MESSAGES)},
}


@pytest.mark.parametrize("kind", CHATS)
def test_a_question_over_the_turns_of_a_chat_is_found(kind):
    for name in ("a.jsonl", "a.json", "a.parquet"):
        write(name, [dict.fromkeys(CHATS[kind]), CHATS[kind]])
    assert copies() == [("exact", 2)] * 3


ONE_CHAT = {
    "list.json": MESSAGES,
    "object.json": {"messages": MESSAGES},
    "pairs.json": {"history": [[part, REPLY] for part in PARTS]},
    "exchanges.jsonl": [{"user": part, "assistant": REPLY} for part in PARTS],
    "rows.parquet": MESSAGES,
    "damaged.jsonl": json.dumps({"messages": MESSAGES})[:-9],
    "rows.csv": MESSAGES,
    "json.csv": [{"chat": json.dumps(MESSAGES)}],
    "pandas.csv": [{"chat": CHATS["content first"]["m"]}],
}


@pytest.mark.parametrize("name", ONE_CHAT)
def test_a_chat_that_is_not_one_record_is_found_where_it_starts(name):
    write(name, ONE_CHAT[name])
    assert copies() == [("exact", 2 if name.endswith(".csv") else 1)]


TEMPLATES = [
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n",
    "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "<s>[INST] {} [/INST] {}</s>",
    "<start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>\n",
    "<|user|>\n{}</s>\n<|assistant|>\n{}</s>\n",
    "<\uff5cUser\uff5c>{}<\uff5cAssistant\uff5c>{}",
    "<|start|>user<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|end|>",
    "<|START_OF_TURN_TOKEN|><|USER_TOKEN|>{}<|END_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>{}",
    "USER: {} ASSISTANT: {}</s>",
    "\n\nHuman: {}\n\nAssistant: {}",
    "### Instruction:\n{}\n\n### Response:\n{}\n\n",
    "Patient: {}\nDoctor: {}\n",
    "user\n{}\nassistant\n{}\n",
]


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_chat_in_its_template_is_found(template):
    text = "".join(template.format(part, REPLY) for part in PARTS)
    write("a.jsonl", [{"text": REPLY}, {"text": text}])
    write("b.txt", "\n\n" + text)
    assert copies() == [("exact", 2), ("exact", 3 + template.partition("{}")[0].count("\n"))]


def test_sentences_of_separate_chats_are_no_copy():
    write("a.jsonl", [{"messages": MESSAGES[n : n + 2]} for n in range(0, 10, 2)])
    assert copies() == []


ESCAPED = html.escape(QUESTION).replace(" ", "&nbsp;").replace("°", "&deg;")
TAGGED = re.sub(r"[a-z]{4}", r'<span class="w" title="a > b">\g<0></span>', html.escape(QUESTION))
MARKED_UP = {
    "named": ESCAPED,
    "decimal": "".join(f"&#{ord(x)};" for x in QUESTION),
    "hexadecimal": "".join(f"&#x{ord(x):x};" for x in QUESTION),
    "escaped twice": html.escape(ESCAPED),
    "tags": TAGGED,
    "escaped tags": html.escape(TAGGED),
    "blocks": "<li>" + "</li><!-- next --><li>".join(PARTS),
    "bare signs": QUESTION.replace(" ", "&nbsp;"),
    "attribute": f'<img alt="{ESCAPED}">',
    "JSON's escapes": json.dumps(TAGGED.replace(" ", "\n")).replace("<", "\\u003c"),
    "Python's escapes": ascii(QUESTION.replace(" ", "\t") + '"'),
    "GPT-2's tokens": QUESTION.replace(" ", "\u0120"),
    "as written": f"<p>{QUESTION}</p>",
}


@pytest.mark.parametrize("kind", MARKED_UP)
def test_a_question_in_markup_is_found_once_on_its_line(kind):
    write("a.html", f"<p\n>&#10;\\n</p>\n{MARKED_UP[kind]}")
    write("b.jsonl", [{"html": "<p>"}, {"html": MARKED_UP[kind]}])
    assert copies() == [("exact", 3), ("exact", 2)]


def test_a_question_that_looks_like_markup_stays_text():
    question = "Is a<b and c>d true if &lt; stands in it, as in this rather odd question?"
    write("a.html", f"{question}\n<p>{html.escape(question)}</p>")
    assert copies(question) == [("exact", 1), ("exact", 2)]


def test_copies_in_markup_count_once_wherever_a_piece_ends(monkeypatch):
    monkeypatch.setattr(corpus, "PIECE_CHARS", 2500)
    monkeypatch.setattr(corpus, "MARGIN_CHARS", 1200)
    near = f"<p>{QUESTION.replace('dried', '<b>salted</b>')}</p>"
    write("a.html", "".join(f"{x}\n{REPLY}\n" for x in [ESCAPED, near] * 20))
    assert copies() == [x for n in range(1, 80, 4) for x in (("exact", n), ("near", n + 2))]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt"])
def test_json_is_read_as_python_writes_it(name):
    odd = ["NaN", "-Infinity", '"\\ude00"', str(2**64), "9" * 5000, "1e999", '"a\tb"', "null"]
    records = [f'{{"x": {x}}}' for x in odd] + [json.dumps({"\ud83d": "\ude00" + QUESTION})]
    write(name, f"[{','.join(records)}]" if name == "a.json" else "\n".join(records))
    assert copies() == [("exact", 9)]


def test_json_is_read_alike_wherever_a_buffer_ends(monkeypatch):
    records = [x for n in range(40) for x in ({"a": "é" * n, "b": [n / 7]}, 1e-5 * n, None, "")]
    for size in (1, 7, 100):
        monkeypatch.setattr(json_records, "READ_CHARS", size)
        text = io.StringIO(json.dumps(records, indent=size % 2))
        assert list(json_records.JsonRecords(text)) == records
    with pytest.raises(ValueError, match="line 301 is not valid JSON"):
        list(json_records.JsonRecords(io.StringIO("[" + '"a",\n' * 300 + "oh]")))


def test_a_record_too_large_for_memory_is_read_in_parts(monkeypatch):
    monkeypatch.setattr(json_records, "READ_CHARS", 100)
    monkeypatch.setattr(json_records, "LARGEST_RECORD", 1000)
    write("a.json", {"data": {"train": [{"text": x} for x in [REPLY] * 9 + [QUESTION]]}})
    assert copies() == [("exact", 10)]


def test_long_json_lines_are_counted_as_lines_under_any_name():
    write("a.json", "\n".join(json.dumps({"a": "b", "c": x}) for x in (REPLY * 200, QUESTION)))
    assert copies() == [("exact", 2)]


def test_a_short_question_as_a_key_is_found():
    write("a.json", {"What causes scurvy?": 2})
    assert copies("What causes scurvy?") == [("exact", 1)]
