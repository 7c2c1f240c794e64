"""Hub datasets, against a stand-in on loopback and a local folder."""

import gzip
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from exam_files import delimited, write
from helpers import DEMO, read
from hub_stand_in import COMMIT, stand_in
from services import free_port

from medqa_exp import MedqaError
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST, TRAIN

NAME, CONTENT = "phrases_no_exclude_test.jsonl", (DEMO / "test.jsonl").read_bytes()
HEADER = ("question", "A", "B", "C", "D", "answer")
REWRITTEN = [  # by pandas or by Arrow
    ("Which?", "1.50", "007", "2020-01-02", "None", "A"),
    ("And now?", "2.0", "010", "2021-03-04", "NA", "D"),
]
# The libraries read the hub's address as they are imported. So one interpreter imports them, and
# forks for each line of settings: every opening starts afresh, without a second of imports.
PROGRAM = """
import multiprocessing, pathlib, sys
from medqa_exp.base.process import quiet_libraries
from medqa_exp.cli.terminal import command
from medqa_exp.config.compose import compose
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST
quiet_libraries()
import datasets

def open_test_pool(*settings):
    with command():
        pool = open_pool(compose(settings, ".").dataset, TEST, pathlib.Path())
        last = pool.questions[-1].item
        print(len(pool.questions), last.id, pool.origin.sha256, *last.options)

for line in sys.stdin:
    fork = multiprocessing.get_context("fork").Process(target=open_test_pool, args=line.split())
    fork.start()
    fork.join(120)
    fork.kill()
    print("status", fork.exitcode, flush=True)
"""


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def open_at_port(port, tmp_path):
    """Opens the test pool in a process whose hub is at `port`, and returns what that prints."""
    env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "hf")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def output_of(*settings, status=0):
        print(*settings, file=process.stdin, flush=True)
        output = ""
        while (line := process.stdout.readline()) and not line.startswith("status "):
            output += line
        assert line == f"status {status}\n", output
        assert "Traceback" not in output, output
        return output

    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=env, text=True, **pipes) as process:
        yield output_of


@pytest.mark.slow
def test_medqa_comes_from_the_pinned_revision_and_then_needs_no_hub(port, open_at_port):
    message = open_at_port(status=1)
    for text in ("cannot be reached", "MEDQA_DATA_DIR", "dataset.test_file", "dataset=demo"):
        assert text in message
    with stand_in({NAME: CONTENT}, port):
        online = open_at_port()
    assert f"32 medqa-test-0031 {hashlib.sha256(CONTENT).hexdigest()}" in online
    assert "not the pinned MedQA test file" in online
    assert open_at_port() == online


@pytest.mark.slow
def test_one_yaml_file_adds_a_hub_dataset(port, open_at_port):
    Path("dataset").mkdir()
    Path("dataset/bank.yaml").write_text(f"name: bank\nid: a/b\nrevision: {COMMIT}\n")
    with stand_in({"test.csv": delimited([HEADER, *REWRITTEN]).encode()}, port):
        online = open_at_port("dataset=bank")
    assert online == "2 bank-test-0001 None 2.0 010 2021-03-04 NA\n"
    offline = open_at_port("dataset=bank")
    assert online in offline
    assert "the copy downloaded earlier" in offline
    other = open_at_port("dataset=bank", f"dataset.revision={'f' * 40}", status=1)
    assert "cannot be reached" in other


@pytest.mark.slow
def test_the_librarys_own_copy_serves_only_if_it_rewrote_nothing(port, open_at_port):
    Path("dataset").mkdir()
    Path("dataset/bank.yaml").write_text(f"id: a/b\nrevision: {COMMIT}\nsplits: {{test: all}}")
    with stand_in({"test.csv": delimited([HEADER, *REWRITTEN]).encode()}, port):
        assert open_at_port("dataset=bank").endswith(" 2.0 010 2021-03-04 NA\n")
    assert "may have been rewritten" in open_at_port("dataset=bank", status=1)


@pytest.fixture
def bank(monkeypatch):
    """Reads a split of the dataset folder `bank`."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path.cwd() / "hf")
    Path("bank").mkdir()

    def opened(split="test"):
        dataset = DatasetSettings(id="bank", splits={"test": split})
        return open_pool(dataset, TEST, Path.cwd())

    return opened


def test_a_local_dataset_folder_and_parts_of_its_splits(bank):
    shutil.copytree(DEMO, "bank", dirs_exist_ok=True)
    train, test = (read(DEMO / f"{x}.jsonl").questions for x in ("train", "test"))
    assert bank("train").questions == train
    texts = [one.item.question for one in bank("train[-3:]+test[:25%]").questions]
    assert texts == [one.item.question for one in train[-3:] + test[:8]]
    with pytest.raises(MedqaError, match='Unknown split "tset"'):
        bank("tset")


@pytest.mark.parametrize("name", ["test.csv", "test.jsonl", "test.csv.gz", "test.parquet"])
def test_a_file_reads_the_same_as_a_dataset(bank, name):
    kind = name.split(".")[1]
    path = write(kind, [dict(zip(HEADER, row, strict=True)) for row in REWRITTEN])
    Path("bank", name).write_bytes((gzip.compress if "gz" in name else bytes)(path.read_bytes()))
    pool = bank()
    assert (pool.questions, pool.warnings) == (read(path).questions, [])
    assert [one.item.options for one in pool.questions] == [row[1:5] for row in REWRITTEN]


def test_shards_are_read_under_their_own_headers(bank):
    for number, step in enumerate((1, -1)):
        grid = [HEADER[::step], REWRITTEN[number][::step]]
        Path(f"bank/test-0000{number}-of-00002.csv").write_text(delimited(grid))
    assert [one.item.options for one in bank().questions] == [row[1:5] for row in REWRITTEN]


@pytest.mark.parametrize("saver", ["to_parquet", "to_csv", "to_json", "save_to_disk"])
@pytest.mark.parametrize("names", ["DCBA", "4321", ["no", "O", "B", "A"]], ids=str)
def test_a_class_stands_for_its_name(bank, saver, names):
    import datasets

    columns = {"question": ["p", "q"], "choices": ["no|O|B|A"] * 2, "label": [0, 3]}
    key = [0, 3] if "no" in names else [3, 0]
    rows = datasets.Dataset.from_dict(columns)
    rows = rows.cast_column("label", datasets.ClassLabel(names=list(names)))
    if saver == "save_to_disk":
        rows.save_to_disk("saved")
        shutil.copy(next(Path("saved").glob("*.arrow")), "bank/test.arrow")
    elif saver == "to_parquet":
        rows.to_parquet("bank/test.parquet")
        assert [one.answer for one in read("bank/test.parquet").questions] == key
    else:  # a text file holds the numbers, and the card has the names
        values = ["4", "1"] if names == "4321" else [0, 3]  # or the names, as text
        rows = datasets.Dataset.from_dict(columns | {"label": values})
        getattr(rows, saver)(f"bank/test.{saver[3:]}")
        features = [{"name": x, "dtype": "string"} for x in ("question", "choices")]
        features.append({"name": "label", "dtype": {"class_label": {"names": list(names)}}})
        card = yaml.safe_dump({"dataset_info": {"features": features}})
        Path("bank/README.md").write_text(f"---\n{card}---\n")
    assert [one.answer for one in bank().questions] == key


def with_card(name, text, **settings):
    Path("bank", name).write_text(text)
    card = {"configs": [{"config_name": "default", "data_files": name, **settings}]}
    Path("bank/README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")


def test_a_csv_that_needs_the_library_keeps_its_text(bank):
    text = "# note, note\nquestion,A,B,C,answer\np,007,1.50,None,B\nq,010,2.0,,A\n"
    with_card("test.csv", text, comment="#")
    pool = bank("train")
    assert [x.item.options for x in pool.questions] == [("007", "1.50", "None"), ("010", "2.0")]
    assert pool.warnings == []


@pytest.mark.parametrize("option", ["1.50", '"2020-01-01"'])
def test_json_that_the_library_has_rewritten_is_refused(bank, option):
    row = f'{{"question": "q", "A": {option}, "B": "y", "answer": "B"}}\n'
    with_card("test.jsonl", row, chunksize=4096)
    with pytest.raises(MedqaError, match=r"'A' may have been rewritten.*dataset\.test_file"):
        bank("train")


def test_a_data_folder_without_the_file_names_the_ways_out(monkeypatch):
    monkeypatch.setenv("MEDQA_DATA_DIR", ".")
    with pytest.raises(MedqaError, match=r"no file.*MEDQA_DATA_DIR.*train_file.*dataset=demo"):
        open_pool(compose([]).dataset, TRAIN, Path.cwd())
