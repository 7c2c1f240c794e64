"""The leak search on MedQA: what it finds, what it flags wrongly, and its speed and memory."""

import csv
import gzip
import json
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow.parquet
from measuring import measure, report, report_machine

from medqa_exp.config.compose import compose
from medqa_exp.contamination.corpus import Piece
from medqa_exp.contamination.leaks import search
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import DEV, TEST, TRAIN

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planting

RECORDS = 300_000


def pools():
    """Arguments such as dataset.train_file=PATH say where they are."""
    dataset = compose([x for x in sys.argv[1:] if "=" in x]).dataset
    return [
        [x.item for x in open_pool(dataset, p, Path.cwd()).questions] for p in (TEST, DEV, TRAIN)
    ]


def hits(items, records):
    return [x for found in search(items, [Piece("", 0, "records", records)], 1) for x in found.hits]


def calibrate(test, dev, train):
    rng = random.Random(0)
    changes = {"exact": planting.exact, "near": planting.near}
    changes["near, one word in ten"] = lambda text, rng: planting.near(text, rng, 0.1)
    for name, change in changes.items():
        records = [planting.as_chat(change(x.question, rng), x.options, rng) for x in test]
        found = Counter(x.leak for x in hits(test, records) if x.record == x.question)
        report(f"{len(test)} planted copies, {name}", dict(found))
    for name, others in {"dev": dev, "train": train}.items():
        found = hits(test, [[x.question, *x.options] for x in others])
        pairs = [f"{test[x.question].id} {others[x.record].id} {x.share:.2f}" for x in found]
        report(f"flagged against {len(others)} {name} questions", "; ".join(pairs))


def write(folder, items):
    """Sentences of other vignettes, shuffled: the text that most resembles the test questions."""
    rng = random.Random(0)
    sentences = [f"{y}." for x in items for y in x.question.split(". ")]
    texts = [" ".join(rng.choices(sentences, k=8)) for _ in range(RECORDS)]
    chats = [planting.as_chat(text, rng.choice(items).options, rng) for text in texts]
    lines = [json.dumps(chat) + "\n" for chat in chats]
    (folder / "chat.jsonl").write_text("".join(lines))
    (folder / "quarter.jsonl").write_text("".join(lines[: len(lines) // 4]))
    (folder / "least.jsonl").write_text(lines[0])
    (folder / "chat.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), 1))
    (folder / "chat.json").write_text(json.dumps(chats))
    (folder / "text.txt").write_text("\n".join(texts))
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows(enumerate(texts))
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), folder / "table.parquet")


def speed(folder):
    measure(Path(__file__).resolve(), "--write", folder, *sys.argv[1:], cwd=Path.cwd())

    def run(name, workers):
        flags = ["--out", folder / "out.csv", "--workers", workers]
        return measure("-m", "medqa_exp", "leaks", folder / name, *flags, cwd=Path.cwd())

    report("start", f"{run('least.jsonl', 1).seconds:.1f} s")
    report("a quarter of chat.jsonl, one core", f"{run('quarter.jsonl', 1).megabytes:.0f} MB")
    unpacked = {"chat.jsonl.gz": "chat.jsonl", "table.parquet": "text.txt"}
    for name in ("chat.jsonl", "chat.json", "text.txt", "table.csv", *unpacked):
        size = (folder / unpacked.get(name, name)).stat().st_size / 10**6
        runs = {count: run(name, count) for count in (1, os.cpu_count())}
        figures = [
            f"{n}: {size / x.seconds:.0f} MB/s, {x.megabytes:.0f} MB" for n, x in runs.items()
        ]
        report(f"{name}, {size:.0f} MB unpacked, by workers", "; ".join(figures))


if __name__ == "__main__":
    # In processes of their own: a child's peak memory starts at its parent's.
    match sys.argv[1:]:
        case ["--write", folder, *_]:
            write(Path(folder), [item for pool in pools()[1:] for item in pool])
        case _:
            report_machine()
            with tempfile.TemporaryDirectory() as scratch:
                speed(Path(scratch))
            calibrate(*pools())
