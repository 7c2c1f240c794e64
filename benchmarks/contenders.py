"""One timed process: `contenders.py JOB.json` writes its seconds and values to JOB.out.json.

With several `batch_sizes` it times each, after a warm-up, and gives the best. A peer runs in the
peers' environment, which has no medqa_exp, so each contender does its own imports.
"""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.request import urlopen

import numpy as np


def _lm_eval_model(job):
    import transformers
    from lm_eval.models.huggingface import HFLM

    where = {"revision": job["revision"] or "main", "dtype": job["dtype"]}
    if not transformers.AutoConfig.from_pretrained(job["id"], **where).is_encoder_decoder:
        return HFLM(job["id"], device=job["device"], **where)
    # lm-eval calls tie_weights(), which would overwrite flan-t5's head with its embeddings.
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(job["id"], **where)
    network.tie_weights = lambda: None
    return HFLM(network.to(job["device"]), tokenizer=job["id"], revision=where["revision"])


def _lm_eval_questions(inputs):
    import datasets

    splits = {"test": datasets.Dataset.from_list(inputs)}
    return {"task": "exam", "custom_dataset": lambda **_: splits, "test_split": "test"}


def lm_eval(job):
    import lm_eval
    from lm_eval.tasks import TaskManager

    model = _lm_eval_model(job)
    spent, loglikelihood = [], model.loglikelihood

    def timed(requests, **options):
        began = time.perf_counter()
        replies = loglikelihood(requests, **options)
        spent.append(time.perf_counter() - began)
        return replies

    model.loglikelihood = timed

    def run(inputs, batch_size):
        model.batch_size_per_gpu = batch_size
        task = {
            **_lm_eval_questions(inputs),
            "output_type": "multiple_choice",
            "doc_to_text": "context",
            "doc_to_choice": "choices",
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}],
        }
        # Without its thousands of bundled tasks, whose indexing would only slow the peer.
        manager = TaskManager(include_defaults=False)
        results = lm_eval.simple_evaluate(model, tasks=[task], task_manager=manager)
        samples = sorted(results["samples"]["exam"], key=lambda sample: sample["doc_id"])
        return spent[-1], [[reply[0] for reply in sample["filtered_resps"]] for sample in samples]

    return run


def lm_eval_generate(job):
    """Its `generate_until` alone. Samples are repeated requests, as its `repeats` makes."""
    from lm_eval.api.instance import Instance

    model = _lm_eval_model(job)

    def generate(inputs, batch_size):
        model.batch_size_per_gpu, requests = batch_size, []
        for one in inputs:
            text = one["text"]
            if model.tokenizer.chat_template:
                text = model.apply_chat_template(one["messages"])
            keys = {"until": [], "max_gen_toks": one["max_new_tokens"], "do_sample": False}
            if model.backend == "seq2seq":  # or it adds the prompt's length to the reply's limit
                keys["max_length"] = 1 + one["max_new_tokens"]
            if one["temperature"]:
                keys |= {"do_sample": True, "temperature": one["temperature"], "top_k": 0}
            requests.append(Instance("generate_until", {}, (text, keys), 0))
        return np.array(model.generate_until(requests, disable_tqdm=True))

    return _timed(generate)


def llama_cpp_float32(job):
    """With keys and values as precise as ours. By default it keeps them in float16."""
    return llama_cpp(job, "--cache-type-k", "f32", "--cache-type-v", "f32")


def llama_cpp(job, *flags):
    """Its server, with a slot for each reply of a batch. Starting it is not timed."""
    from huggingface_hub import snapshot_download

    source, weights = Path(sys.prefix, "llama.cpp"), Path("weights.gguf")
    files = ["*.json", "*.txt", "*.safetensors"]
    folder = snapshot_download(job["id"], revision=job["revision"], allow_patterns=files)
    kind = {"float32": "f32", "bfloat16": "bf16"}[job["dtype"]]
    convert = [source / "convert_hf_to_gguf.py", folder, "--outtype", kind, "--outfile", weights]
    subprocess.run([sys.executable, *convert], check=True)

    def run(inputs, slots):
        # A token has three characters or more, on average.
        longest = max(len(str(x["messages"])) // 3 + x["max_new_tokens"] for x in inputs)
        options = ["--parallel", slots, "--ctx-size", slots * longest, "--flash-attn", "on", *flags]
        with _llama_server(source / "build/bin/llama-server", weights, options) as url:

            def reply(one):
                body = {"messages": one["messages"], "max_tokens": one["max_new_tokens"]}
                sent = json.dumps(body | {"temperature": 0}).encode()
                with urlopen(f"{url}/v1/chat/completions", sent) as answer:
                    return json.load(answer)["choices"][0]["message"]["content"]

            with ThreadPoolExecutor(slots) as pool:
                return _timed(lambda *_: np.array(list(pool.map(reply, inputs))))(inputs, slots)

    return run


@contextmanager
def _llama_server(program, weights, options):
    import torch

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [program, "--model", weights, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--threads", torch.get_num_threads(), "--no-ui", *options]
    with subprocess.Popen(list(map(str, command))) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def lm_eval_served(job):
    import lm_eval
    from lm_eval.tasks import TaskManager

    def run(inputs, at_once):
        answer = [{"function": "regex", "regex_pattern": "answer: (.)"}, {"function": "take_first"}]
        task = {
            **_lm_eval_questions(inputs),
            "output_type": "generate_until",
            "doc_to_text": "text",
            "doc_to_target": "answer",
            "generation_kwargs": {"until": [], "max_gen_toks": 1024},
            "filter_list": [{"name": "letter", "filter": answer}],
            "metric_list": [{"metric": "exact_match"}],
        }
        server = {"model": job["id"], "base_url": job["url"] + "/chat/completions"}
        results = lm_eval.simple_evaluate(
            "local-chat-completions",
            server | {"num_concurrent": at_once},
            tasks=[task],
            task_manager=TaskManager(include_defaults=job["indexes_tasks"]),
            apply_chat_template=True,
        )
        return np.array(results["results"]["exam"]["exact_match,letter"])

    return _timed(run)


def inspect_served(job):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import pattern

    def run(inputs, at_once):
        samples = [Sample(input=x["text"], target=x["answer"]) for x in inputs]
        [log] = inspect_ai.eval(
            inspect_ai.Task(samples, scorer=pattern("answer: (.)")),
            model=f"openai-api/local/{job['id']}",
            model_base_url=job["url"],
            model_args={"api_key": "none"},
            max_connections=at_once,
            display="none",
        )
        return np.array(log.results.scores[0].metrics["accuracy"].value)

    return _timed(run)


def plain_batches(job):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(job["id"], revision=job["revision"])
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModel.from_pretrained(job["id"], revision=job["revision"], dtype=torch.float32)

    @torch.inference_mode()
    def embed(texts, batch_size):
        lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
        order, vectors = np.argsort(lengths), np.zeros((len(texts), model.config.hidden_size))
        for start in range(0, len(texts), batch_size):
            rows = order[start : start + batch_size]
            batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
            states = model(**batch, use_cache=False).last_hidden_state
            mask = batch["attention_mask"][..., None]
            vectors[rows] = ((states * mask).sum(1) / mask.sum(1)).numpy()
        return vectors

    return _timed(embed)


def sentence_transformers(job):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(job["id"], revision=job["revision"], device="cpu")
    model.max_seq_length = 512
    del model[2]  # its normalisation, which the probe's vectors do not have
    return _timed(lambda texts, batch_size: model.encode(texts, batch_size=batch_size))


def medqa_exp(job):
    model = open_model(job)
    model.embed(["Loads the weights."])
    return _timed(lambda texts, _: model.embed(texts).vectors)


def open_model(job):
    from medqa_exp.config.compose import compose
    from medqa_exp.setup import models

    keys = {"model.id": job["id"], "model.revision": job["revision"], "model.device": "cpu"}
    settings = compose(["model=hf", "cache.enabled=false"], values=keys)
    return models.open_model(settings.model, settings, Path.cwd())


def _timed(work):
    def run(inputs, batch_size):
        began = time.perf_counter()
        values = work(inputs, batch_size)
        return time.perf_counter() - began, values.tolist()

    return run


def libraries():
    return {name: version(name) for name in ("torch", "transformers")}


def _that_fit(run, job):
    import torch

    for size in job["batch_sizes"]:
        with suppress(torch.OutOfMemoryError):
            yield run(job["inputs"], size), size


if __name__ == "__main__":
    path = Path(sys.argv[1])
    job = json.loads(path.read_text())
    if libraries() != job["libraries"]:
        sys.exit(f"The peers have {libraries()}, but medqa_exp has {job['libraries']}.")
    run = globals()[job["contender"]](job)
    if len(job["batch_sizes"]) > 1 and "llama_cpp" not in job["contender"]:  # it warms itself up
        run(job["inputs"][:1], 1)
    (seconds, values), size = min(_that_fit(run, job))
    outcome = {"seconds": seconds, "values": values, "batch_size": size}
    path.with_suffix(".out.json").write_text(json.dumps(outcome))
