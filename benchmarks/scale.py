"""Many cells, runs and requests; large files. `scale.py ROW ...` picks rows."""

import csv
import json
import statistics
import sys
import tempfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
from measuring import measure, report, report_machine, run_product

from medqa_exp.tracking.result import read_result

DEMO = ("dataset=demo", "model=distilgpt2", "subset.n_test=8", "cache.dir=cache")


def sweep(folder):
    run_product(*DEMO, "subset.n_test=32", cwd=folder)  # the store, and every score in the cache
    found = {}
    for cells in (20, 200):
        grid = (f"subset.seed=range({cells})", f"hydra.sweep.dir={cells}")
        measured = measure("-m", "medqa_exp", "-m", *DEMO, *grid, cwd=folder)
        results = [read_result(folder / str(cells) / str(n)) for n in range(cells)]
        found[cells] = measured, sum(result.metrics["seconds_model"] for result in results)
    (few, _), (many, model_seconds) = found[20], found[200]
    overhead = (many.seconds - model_seconds) / 200
    figures = f"{many.seconds:.0f} s in all, {overhead:.2f} s a cell beside model work"
    report("200 cells", figures)
    figures = f"{many.megabytes:.0f} MB for 200 cells, {few.megabytes:.0f} MB for 20"
    report("memory", figures)


def models(folder):
    def peak(pairs):
        grid = ("model=" + ",".join(["distilgpt2,gpt2"] * pairs), "subset.n_test=1")
        cold = ("dataset=demo", "cache.enabled=false")
        return measure("-m", "medqa_exp", "-m", *cold, *grid, cwd=folder).megabytes

    few, many = peak(1), peak(4)
    report("memory", f"{many:.0f} MB for 8 loads, {few:.0f} MB for 2")


def checkpoints(folder):
    measure(Path(__file__).resolve(), "--save", folder / "run1", cwd=folder)

    def peak(pattern):
        grid = ("model=hf", f'model.id=glob("run1/{pattern}")', "subset.pool=dev", "subset=smoke")
        cold = ("dataset=demo", "cache.enabled=false")
        return measure("-m", "medqa_exp", "-m", *cold, *grid, cwd=folder).megabytes

    few, many = peak("checkpoint-[12]"), peak("*")
    report("memory", f"{many:.0f} MB for 20 checkpoints of distilgpt2, {few:.0f} MB for 2")


def save(series):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    for step in range(1, 21):
        model.transformer.ln_f.bias.data += 0.01
        for part in (model, tokenizer):
            part.save_pretrained(series / f"checkpoint-{step}")


def leaderboard(folder):
    _, result = run_product(*DEMO, cwd=folder)
    measure(Path(__file__).resolve(), "--fill", result.mlflow_run_id, cwd=folder)
    runs = [measure("-m", "medqa_exp", "report", "--no-comparisons", cwd=folder) for _ in range(3)]
    seconds = statistics.median(run.seconds for run in runs)
    report("leaderboard of 2,000 runs", f"{seconds:.1f} s, median of 3")


def fill(run_id):
    """Copy one real run 1,999 times, as 200 models under 10 prompts."""
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunTag

    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    run = client.get_run(run_id)
    for n in range(1999):
        model, prompt = f"model-{n // 10}", f"prompt-{n % 10}"
        setup = json.loads(run.data.tags["setup.0"])
        for kind, name in {"model": model, "prompt": prompt}.items():
            setup["components"][kind] |= {"name": name, "fingerprint": name}
        tags = run.data.tags | {"identity": str(n), "setup.0": json.dumps(setup)}
        copy = client.create_run(run.info.experiment_id).info.run_id
        client.log_batch(
            copy,
            [Metric(key, value, 0, 0) for key, value in run.data.metrics.items()],
            [Param(key, value) for key, value in (run.data.params | {"model": model}).items()],
            [RunTag(key, value) for key, value in tags.items()],
        )
        client.set_terminated(copy)


def files(folder):
    for suffix in ("jsonl", "json", "csv", "parquet", "xlsx"):
        figures = []
        for count in (20_000, 200_000):
            path = folder / f"exam.{suffix}"
            measure(Path(__file__).resolve(), "--write", path, count, cwd=folder)
            run = measure("-m", "medqa_exp", "check", path, cwd=folder)
            figures.append(f"{count:,}: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
        report(f"check, {suffix}", "; ".join(figures))


def write(path, count):
    """Made-up rows of about 400 characters."""
    rows = [
        {"question": f"Case {n}: " + "a finding, " * 27, "answer": "ABCD"[n % 4]}
        | {f"op{x}": f"Treatment {x} for case {n}" for x in "abcd"}
        for n in range(count)
    ]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in grid:
            sheet.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(grid)
    else:
        path.write_text(
            json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows))
        )


ROWS = {"sweep": sweep, "models": models, "leaderboard": leaderboard, "files": files}
ROWS |= {"checkpoints": checkpoints}

if __name__ == "__main__":
    # Inputs are made in processes of their own: a child's peak memory starts at its parent's.
    match sys.argv[1:]:
        case ["--fill", run_id]:
            fill(run_id)
        case ["--save", series]:
            save(Path(series))
        case ["--write", path, count]:
            write(Path(path), int(count))
        case names:
            report_machine()
            for name in names or ROWS:
                with tempfile.TemporaryDirectory() as scratch:
                    ROWS[name](Path(scratch))
