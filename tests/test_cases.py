"""The shared inputs on which the first release gave a wrong number."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from helpers import open_model, read, run

from medqa_exp import MedqaError
from medqa_exp.prompts import Request


@pytest.fixture
def with_case(shared, tiny):
    def folder(case, name):
        shutil.copy(shared / "cases" / case, Path(shutil.copytree(tiny("llama"), case), name))
        return case

    return folder


def test_the_cards(shared, with_case):
    expected = json.loads((shared / "cases/expected.json").read_text())
    flags = {name: case["flag"] for name, case in expected.items() if "flag" in case}
    runs = {
        x: run(with_case(x, "README.md"), overrides={"dataset.aliases": "MedQA"}) for x in flags
    }
    assert {name: x.tags["training_overlap"] for name, x in runs.items()} == flags != {}


def test_the_templates(with_case):
    def text(case):
        model = open_model(with_case(case, "chat_template.jinja"))
        return model.backend.windowed.request(Request("Q", ("A",), chat=True)).text

    assert text("think-open.jinja").endswith("</think>\n\n")
    assert text("dated-template.jinja").startswith("Date: 2024-07-26")
    dropping = with_case("system-dropped.jinja", "chat_template.jinja")
    with pytest.raises(MedqaError, match=r"prompt\.system"):
        run(dropping, overrides={"prompt.system": "Examiner"}, prompt="chat")


@pytest.mark.parametrize("script", ["lora-tied.py", "lora-added-tokens.py"])
def test_the_adapters(shared, script, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(shared / "cases" / script))


def test_the_files(shared):
    cases = json.loads((shared / "cases/expected.json").read_text())
    files = {name: x for name, x in cases.items() if name.endswith((".json", ".jsonl", ".csv"))}
    assert len(files) >= 9
    for name, case in files.items():
        if "refused_naming" in case:
            with pytest.raises(MedqaError, match=case["refused_naming"]):
                read(shared / "cases" / name)
            continue
        pool = read(shared / "cases" / name)
        first = pool.questions[0].item
        assert "".join("ABCD"[one.answer] for one in pool.questions) == case["answers"]
        assert [len(one.item.options) for one in pool.questions] == case["options"]
        assert first.question == case.get("first_question", first.question)
        assert list(first.options) == case.get("first_options", list(first.options))
        assert case.get("first_question_contains", "") in first.question
        named = [case["warning_naming"] in warning for warning in pool.warnings]
        assert named == ([True] if "warning_naming" in case else [])
