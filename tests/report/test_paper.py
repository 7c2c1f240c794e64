"""The draft of the methods, and the document that holds it with the tables and plots."""

import re
import shutil
import subprocess
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import pytest
from examinees import exam, judges, speaks, with_judge
from helpers import need, run
from scripted_server import ask, chat, error, scripted
from studies import HOSTILE, report_in, report_of

from medqa_exp import evaluate
from medqa_exp.report.render.paper import methods_as_markdown, paper_files

pytestmark = pytest.mark.xdist_group("report")


def draft(*results, **options):
    return methods_as_markdown(report_of(*results, **options)).replace("\\_", "_")


def compiled(folder):
    """The document's text. Nothing may reach into the margin."""
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex or pdftotext is missing")
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(latex, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=folder, text=True)
    return " ".join(text.split()), re.findall(r"Overfull \\hbox \(\d\d", done.stdout)


def test_saved_and_local_runs_under_hostile_names_compile(two_exams):
    report_in(two_exams, "--paper", Path.cwd() / "paper", "--margin", "0.2")
    text, _ = compiled("paper")
    for words in ("1 Methods", "2 Results", "Table 1:", "Figure 1:", HOSTILE[:13], "within 0.2"):
        assert words in text
    captions = re.findall(r"\\caption\{(.*)", Path("paper/tables.tex").read_text())
    assert sum("exact McNemar test" in caption for caption in captions) == 2
    assert str(two_exams) not in "".join(x.read_text() for x in Path("paper").glob("*.tex"))


def test_a_served_and_judged_study_says_what_was_sent():
    with scripted(speaks) as ours, scripted(judges, "j") as theirs:
        keys = with_judge(ours, theirs) | exam(30) | {"protocol.samples": 3}
        keys |= {"protocol.confidence": True, "model.price_prompt": 2, "model.price_generated": 8}
        groups = {"dataset": "files", "subset": "full", "judge": "openai", "track": False}
        both = [
            evaluate("openai", "generate", condition=x, overrides=keys, **groups)
            for x in ("none", "no_options")
        ]
    text, sent = draft(*both), {body["messages"][0]["content"] for body in ours.bodies}
    plain, free, _ = re.findall(r"```text\n(.*?)\n```", text, re.DOTALL)
    for n, name in enumerate(("first", "second", "third", "last")):
        plain = plain.replace(f"<{name} option>", f"drug 7.{n}")
    assert {x.replace("<question>", "Case 7: which drug is best?") for x in (plain, free)} <= sent
    for words in (
        "sampling at temperature 0.7, for at most 32 tokens",
        "3 samples voted",
        "The server named it m-1.",
        "at 2 for a million prompt tokens, and 8 for",
        "readings in 1 run were not audited",
    ):
        assert words in text
    Path("paper").mkdir()
    for name, content in paper_files(report_of(*both)).items():
        Path("paper", name).write_bytes(content)
    printed, overfull = compiled("paper")
    assert (printed.count("unaudited") >= 3, overfull) == (True, [])


def test_it_says_what_a_server_refused_and_keeps_private_things_out():
    def answer(body):
        return (
            error(400, "Unsupported parameter: temperature") if "temperature" in body else chat("B")
        )

    with scripted(answer) as server:
        text = draft(ask(server, model_extra_body={"top_p": 0.5, "user": "someone"}))
    assert "The server refuses a temperature" in text
    assert "We asked for greedy decoding" in text
    assert [x in text for x in ("top_p = 0.5", "someone", "127.0.0.1")] == [True, False, False]


def test_it_holds_what_was_recorded_and_nothing_that_was_not_done(tiny):
    result = run(
        tiny(), "few_shot", {"protocol.shots": 2, "metric.resamples": 77, "model.label": "m"}
    )
    text = draft(result)
    tags = result.tags
    for words in (tags["model_revision"][:12], tags["items_fingerprint"][:12], "shots = 2"):
        assert words in text
    assert f"torch {tags['version.torch']}" in text
    assert "77 resamples" in text
    assert not re.search("McNemar|Holm|judge|emperature|Equivalence|server|cost of", text)
    assert str(tiny().parent) not in text
    assert text.count("[Authors, add:") == 5


def test_the_dates_are_the_runs(study):
    report_in(study[0], "--experiment", "medqa", "--methods", Path.cwd() / "methods.md")
    started = min(x.started_ms for x in study[1].values() if x.model.startswith("b/"))
    day = datetime.fromtimestamp(started / 1000, UTC).date()
    text = Path("methods.md").read_text()
    assert re.search(f"It ran (on|from) {day}", text)
    assert "exact McNemar" in text


@pytest.mark.parametrize(
    ("flag", "file"),
    [("--methods", "m.md"), ("--paper", "p/methods.tex"), ("--paper", "p/figure-1.pdf")],
)
def test_a_draft_is_renewed_until_somebody_has_edited_it(study, flag, file):
    path, words = Path(file).absolute(), [flag, Path(Path(file).parts[0]).absolute()]
    report_in(study[0], "--prompt", "reference", "--model", "b/checkpoint-500", *words)
    first = path.read_bytes()
    report_in(study[0], "--prompt", "numbers", "--model", "b/checkpoint-500", *words)
    assert path.read_bytes() != first
    path.write_bytes(edited := path.read_bytes().replace(b"a", b"b", 1))
    with chdir(study[0]), pytest.raises(SystemExit, match="has been edited"):
        report_in(".", "--prompt", "numbers", *words)
    assert path.read_bytes() == edited
