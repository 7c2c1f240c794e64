"""Reports on runs with chosen answers. A real cell gives each its params, tags and files."""

import json
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from helpers import results, run

from medqa_exp import MedqaError
from medqa_exp.cli.report import main
from medqa_exp.config.schema import MetricSettings
from medqa_exp.metrics.accuracy import summary
from medqa_exp.metrics.predictions import Predictions
from medqa_exp.report.build import Options, build_report
from medqa_exp.report.render.data import as_json
from medqa_exp.report.study.selection import select
from medqa_exp.tracking.store import StoredRun

HOSTILE = "=1+1 <script>document.title='run'</script> | [red]x $_{&#%^~\\ β考"
_CACHE = TemporaryDirectory()  # a cell's scores are not used, so all tests share them


def cell(folder, right, protocol="zero_shot", label=None, prompt="reference", **settings):
    """It is right on these places of the id order, or always gives this letter."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    overrides |= {"model.label": label} if label else {}
    overrides["cache.dir"] = _CACHE.name
    result = run(folder, protocol, overrides, subset="full", prompt=prompt)
    lines = sorted(result.predictions, key=lambda line: line["item_id"])
    key = np.array(["ABCD".index(line["answer"]) for line in lines])
    chosen = (
        key + [place not in right for place in range(len(key))] if right != "A" else 0 * key
    ) % 4
    ids, scores = [line["item_id"] for line in lines], np.eye(4)[chosen]
    details = {"truncated": [False] * len(key)}
    rigged = Predictions(ids, key, scores, [], False, details, MetricSettings())
    metrics = {name: float(value) for name, value in summary(rigged).items()}
    return replace(result, predictions=rigged.records(), metrics=metrics, warnings=[])


class Shelf:
    """Results in place of a store, the last one newest."""

    def __init__(self, results):
        self.results, self.root = {f"run{n}": x for n, x in enumerate(results)}, Path.cwd()

    def search(self, *_):
        found = enumerate(self.results.items())
        return [replace(StoredRun.of(x, name), started_ms=n) for n, (name, x) in found]

    def fetch_all(self, runs, keep, replies):
        return [keep(self.results[one.id]) for one in runs]


def with_component(result, kind, **changes):
    """The result, as if this component of its set-up had been another, or a further one."""
    components = {**result.setup.components, kind: replace(result.setup[kind], **changes)}
    return replace(result, setup=replace(result.setup, components=components))


def report_of(*results, filters=None, **options):
    shelf = Shelf(results)
    return build_report(shelf, select(shelf, filters or {}), Options(**options))


def board_of(*results, **options):
    [board] = json.loads(as_json(report_of(*results, **options)))["boards"]
    return board


def rows(board):
    return [entry for entry in board["entries"] if entry["run_id"]]


def report_in(folder, *arguments):
    """The command, in that folder. Its JSON."""
    target = Path("r.json").absolute()
    with chdir(folder):
        main([*map(str, arguments), "--json", str(target)])
    return json.loads(target.read_text())


def holds(new, old):
    """Whether a JSON value has all of an older one, and maybe more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def as_released(patch=None):
    """The libraries' versions are in the cache's keys, and the release's server is gone."""

    def refuse(_):
        raise MedqaError("the server was asked")

    patch, versions = patch or pytest.MonkeyPatch(), results("outputs/local/0")[0]["tags"]
    libraries = [versions["version.torch"], versions["version.transformers"]]
    patch.setattr("medqa_exp.models.hf.backend._libraries", lambda: libraries)
    patch.setattr("medqa_exp.models.openai.OpenAI._connected", refuse)
