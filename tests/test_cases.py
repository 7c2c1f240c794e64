"""The shared inputs on which the first release gave a wrong number."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from helpers import open_model, run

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
        runpy.run_path(shared / "cases" / script)
