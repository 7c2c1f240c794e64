import shutil
from contextlib import chdir

import pytest
from helpers import DEMO, read_jsonl, run, write_jsonl
from studies import HOSTILE

from medqa_exp import evaluate


@pytest.fixture(scope="session")
def study(tmp_path_factory, tiny, empty_store):
    """A real store: three models under three prompts, one of them twice, and a smaller exam."""
    folder, prompts = tmp_path_factory.mktemp("study"), ("reference", "numbers", "options_only")
    with chdir(folder):
        shutil.copy(empty_store, ".")
        cells = {}
        for name, kind in {"a": "gpt2", "b": "llama", "c": "gpt_neox"}.items():
            model = shutil.copytree(tiny(kind), f"{name}/checkpoint-500")
            settings = {"cache.dir": "cache", "model.label": HOSTILE if name == "c" else None}
            for prompt in (*prompts, "reference") if name == "a" else prompts:
                options = {"prompt": prompt, "subset": "full", "track": True}
                cells[name, prompt] = run(model, overrides=settings, **options)
        run(tiny(), "cloze", {"cache.dir": "cache", "tracking.experiment": "other"}, track=True)
    return folder, cells


@pytest.fixture(scope="session")
def two_exams(tmp_path_factory, tiny, empty_store):
    """Saved answers to the demo and to a file whose texts are markup, and a model's seeds."""
    folder = tmp_path_factory.mktemp("exams")
    questions = read_jsonl(DEMO / "test.jsonl")
    own = [
        x
        | {
            "question": f"{x['question']} </script><!-- {HOSTILE}",
            "subject": ("x" * 90, HOSTILE)[n % 2],
        }
        for n, x in enumerate(read_jsonl(DEMO / "train.jsonl")[:20])
    ]
    exams = {"demo": (questions, {}), "files": (own, {"dataset.test_file": "own.jsonl"})}
    # Each is right but on these places, where it gives the next letter.
    wrong = {"good": {0, 1}, HOSTILE: {0, 2, 3, 4}, "l" * 120: set(range(16)), "always": None}
    with chdir(folder):
        shutil.copy(empty_store, ".")
        write_jsonl("own.jsonl", own)
        for exam, (records, settings) in exams.items():
            for number, (label, places) in enumerate(wrong.items()):
                replies = []
                for n, x in enumerate(records):
                    letter = (
                        "ABCDA"["ABCD".index(x["answer_idx"]) + (n in places)] if places else "A"
                    )
                    reply = (
                        f"<think>Thought {n} <img src=x onerror=alert(1)></think>Answer: {letter}"
                    )
                    replies.append({"item_id": f"{exam}-test-{n:04}", "reply": reply})
                file = write_jsonl(f"{exam}{number}.jsonl", replies)
                overrides = settings | {
                    "model.id": file,
                    "model.label": label,
                    "cache.dir": "cache",
                }
                evaluate("saved", "cot", dataset=exam, subset="full", overrides=overrides)
        for seed in (1, 2):
            settings = {"cache.dir": "cache", "protocol.shots": 1, "subset.train_seed": seed}
            run(tiny(), "few_shot", settings | {"model.label": "local"}, subset="full", track=True)
    return folder
