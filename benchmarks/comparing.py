"""One piece of work, done by medqa_exp and by a peer, with their values compared."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from contenders import libraries
from measuring import measure, report, run_product

from medqa_exp.config.compose import compose
from medqa_exp.data.subset import load_exam
from medqa_exp.prompts import Prompt, key_of

CONTENDERS = Path(__file__).resolve().with_name("contenders.py")
PEERS = Path(os.environ.get("MEDQA_PEERS", ".venv-peers")).absolute()  # `make bench` makes it
SETTINGS = [argument for argument in sys.argv[1:] if "=" in argument]  # such as dataset.train_file


def questions(n_test, n_train=0):
    settings = compose([*SETTINGS, f"subset.n_test={n_test}"])
    return load_exam(settings.dataset, settings.subset, Path.cwd(), n_train)


def letters_prompt(question):
    """Written out here, so that agreement also checks the product's templates."""
    options = "".join(
        f"{x}. {text}\n" for x, text in zip("ABCD", question.item.options, strict=True)
    )
    return f"Question: {question.item.question}\n{options}Answer:"


def documents(protocol, n_test):
    """Each question's context and choices, as an lm-eval task has them."""
    exam = questions(n_test, 5 if protocol == "few_shot" else 0)
    shots = "".join(f"{letters_prompt(x)} {'ABCD'[x.answer]}\n\n" for x in exam.train)
    docs = [{"context": shots + letters_prompt(x), "choices": list("ABCD")} for x in exam.test]
    if protocol == "cloze":
        docs = [
            {"context": f"Question: {x.item.question}\nAnswer:", "choices": x.item.options}
            for x in exam.test
        ]
    return [doc | {"answer": x.answer} for doc, x in zip(docs, exam.test, strict=True)]


def reply_requests(protocol, n_test, keys):
    """What the product asks a model, in the form that the peers take."""
    asking = compose([f"protocol={protocol}", *keys]).protocol.build()
    exam = questions(n_test, asking.n_train)
    return [
        key_of(x) | {"messages": [{"role": role, "content": text} for role, text in x.messages]}
        for question in exam.test
        for x in asking.inputs(Prompt(), question.item, exam.train)
    ]


def raw_scores(result):
    return np.array([x.get("raw_scores", x["scores"]) for x in result.predictions])


@dataclass(frozen=True)
class Bench:
    """A `model` is a preset, or a folder in `scratch`."""

    scratch: Path
    device: str = "cpu"
    dtype: str = "float32"

    def product(self, *settings):
        # The run starts elsewhere, so the dataset's paths are made absolute.
        dataset = compose(SETTINGS).dataset
        paths = {key: getattr(dataset, key) for key in ("folder", "test_file", "train_file")}
        absolute = [
            f'dataset.{key}="{Path(x).expanduser().resolve()}"' for key, x in paths.items() if x
        ]
        is_local = "model=openai" not in settings
        where = [f"model.device={self.device}", f"model.dtype={self.dtype}"] if is_local else []
        return run_product(*absolute, *where, *settings, cwd=self.scratch)

    def first_run(self, model, protocol, n_test, *settings):
        """With an empty cache, so a folder's weights are fingerprinted too."""
        cache = tempfile.mkdtemp(dir=self.scratch)
        keys = f"model={model}", f"protocol={protocol}", f"subset.n_test={n_test}"
        return self.product(*keys, f"cache.dir={cache}", *settings)

    def contend(self, contender, model, inputs, batch_sizes):
        settings = compose([f"model={model}"]).model
        job = {"contender": contender, "id": settings.id, "revision": settings.used["revision"]}
        job |= {"device": self.device, "dtype": self.dtype}
        return self.work_on(job | {"inputs": inputs, "batch_sizes": batch_sizes})

    def work_on(self, job):
        path = self.scratch / "job.json"
        path.write_text(json.dumps(job | {"libraries": libraries()}))
        python = sys.executable if job["contender"] == "medqa_exp" else PEERS / "bin/python"
        measured = measure(CONTENDERS, path, cwd=self.scratch, python=python)
        return measured, json.loads(path.with_suffix(".out.json").read_text())

    def at_its_best(self, contender, model, inputs, batch_sizes, trial):
        _, best = self.contend(contender, model, inputs[:trial], batch_sizes)
        return self.contend(contender, model, inputs, [best["batch_size"]])

    def agreement(self, ours, theirs):
        """In half precision, rounding must be small beside the differences between the values."""
        gaps = np.abs(np.array(ours) - np.array(theirs))
        is_exact = self.dtype == "float32"
        if not (gaps.max() < 1e-3 if is_exact else gaps.mean() < np.std(theirs) / 5):
            sys.exit(f"The values differ by up to {gaps.max()}, so a ratio would mean nothing.")
        return f"values within {gaps.max():.0e}"

    def scoring(self, protocol, model, n_test, batch_sizes, trial):
        docs = documents(protocol, n_test)
        theirs, peer = self.at_its_best("lm_eval", model, docs, batch_sizes, trial)
        ours, result = self.first_run(model, protocol, n_test)
        agreed = self.agreement(raw_scores(result), peer["values"])
        seconds = result.metrics["seconds_model"]
        whole, part = theirs.seconds / ours.seconds, peer["seconds"] / seconds
        report(
            f"{protocol}, {model}, {n_test} questions",
            f"whole process {ours.seconds:.1f} s, {ours.megabytes:.0f} MB against "
            f"{theirs.seconds:.1f} s, {theirs.megabytes:.0f} MB: {whole:.2f}x; "
            f"scoring {seconds:.1f} s against {peer['seconds']:.1f} s: {part:.2f}x; "
            f"lm-eval's batch size {peer['batch_size']}; {agreed}; {_path(result)}",
        )
        return result

    def generation(self, protocol, model, n_test, peers, **keys):
        """`peers` gives each one's batch sizes. The best depends on the mix, so each does all."""
        settings = [f"protocol.{key}={value}" for key, value in keys.items()]
        inputs = reply_requests(protocol, n_test, settings)
        ours, result = self.first_run(model, protocol, n_test, *settings)
        replies, seconds = [x["reply"] for x in result.replies], result.metrics["seconds_model"]
        figures = [
            f"{seconds:.1f} s, {ours.megabytes:.0f} MB, {result.metrics['tokens_generated']:.0f} "
            f"tokens, {len(''.join(replies))} characters"
        ]
        for contender, batch_sizes in peers.items():
            _, peer = self.contend(contender, model, inputs, batch_sizes)
            equal = sum(a == b for a, b in zip(replies, peer["values"], strict=True))
            # llama.cpp rounds otherwise, so a close choice may go the other way.
            is_exact = "llama_cpp" not in contender and self.dtype == "float32"
            if is_exact and not inputs[0]["temperature"] and equal < n_test:
                sys.exit(f"Only {equal} of {n_test} greedy replies equal those of {contender}.")
            figures.append(
                f"{contender} {peer['seconds']:.1f} s: {peer['seconds'] / seconds:.2f}x, at batch "
                f"size {peer['batch_size']}, {len(''.join(peer['values']))} characters, "
                f"{equal} equal replies"
            )
        work = ", ".join([protocol, model, self.dtype, f"{n_test} questions", *settings])
        report(work.replace("protocol.", ""), "; ".join([*figures, _path(result)]))
        return result

    def embedding(self, model, contender, n_test, batch_sizes, trial):
        texts = [text for x in questions(n_test).test for text in Prompt().pairs(x.item)]
        _, peer = self.at_its_best(contender, model, texts, batch_sizes, trial)
        _, ours = self.contend("medqa_exp", model, texts, [1])
        agreed = self.agreement(ours["values"], peer["values"])
        ratio = peer["seconds"] / ours["seconds"]
        report(
            f"probe, {model}, {n_test} questions",
            f"{ours['seconds']:.1f} s against {peer['seconds']:.1f} s for {contender} at batch "
            f"size {peer['batch_size']}: {ratio:.2f}x; {agreed}",
        )

    def shaped(self, shape):
        """A folder of random weights, made by a process that then gives its memory back."""
        if not (self.scratch / shape).exists():
            measure(
                CONTENDERS.with_name("shapes.py"), shape, self.device, self.dtype, cwd=self.scratch
            )
        return f"./{shape}"


def _path(result):
    tags = (result.tags.get(x) for x in ("engine", "engine_attention", "engine_reason"))
    return "engine: " + ", ".join(filter(None, tags))
