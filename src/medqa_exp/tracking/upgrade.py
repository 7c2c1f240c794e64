"""The one place that knows what older releases stored. It is upgraded here, as it is read.

Those releases kept no set-up, so one is put together from a run's params and tags. The oldest
also lacks the pool, the exam's label, a checkpoint's step, `scoring` and each class's hash.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from medqa_exp.config.keys import Role
from medqa_exp.config.schema import DatasetSettings, PromptSettings
from medqa_exp.models.checkpoints import (
    Checkpoint,
    names_its_step,
    step_among_siblings,
    step_in_name,
)
from medqa_exp.setup import Component, Key, Metric, Setup, as_text
from medqa_exp.setup.facts import model_known_by, with_facts

Texts = Mapping[str, str]
_RUNNING = "preset device device_map batch_tokens concurrency timeout retries router"
_RUNNING += " api_key_variable header_variables"
_NULL_IF_ABSENT = {  # by a param that only this back end has
    "model.trust_remote_code": "revision tokenizer base max_length quantization",
    "model.base_url": "revision extra_body",
}
_WORDS = {"true": True, "True": True, "false": False, "False": False, "None": None}
_PINNED = re.compile(r"[\r\n]# pinned: (\{[^\r\n]*\})")
_GENERATING = [f"medqa_exp.protocols.generate.{x}" for x in ("Generate", "ChainOfThought")]
_LAST_SAVE = re.compile(r"((checkpoint|ckpt|model|final|last|latest|best)[-_]?)+", re.IGNORECASE)


def upgraded_result(values: dict[str, Any]) -> dict[str, Any]:
    """Bring the values of a result.json, with any `predictions`, up to date."""
    if "setup" in values:
        return values
    values = values | {"config": deepcopy(values["config"])}
    predictions = values.get("predictions")
    params, config = values["params"], values["config"]
    labelled = params | ({"model.label": label} if (label := config["model"].get("label")) else {})
    values["setup"] = setup_of(labelled, values["tags"], config["tracking"]["experiment"]).as_json()
    values["metrics"] = metrics_of(values["metrics"], params)
    values["warning_codes"] = ["other" for _ in values["warnings"]]
    if predictions and "scoring" not in values:
        is_plain_cloze = params.get("protocol.normalize") == "none"
        values["scoring"] = {"are_log_probs": "letter_mass" in predictions[0] or is_plain_cloze}
    if "keep_marks" not in config["dataset"]:  # the reader kept them, and showed no passage
        config["dataset"]["keep_marks"], config["dataset"]["columns"]["context"] = True, []
    return values


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """A saved config holds other protocols' keys too, and these had no effect on generation."""
    if "condition" in config or config["protocol"].get("_target_") not in _GENERATING:
        return config
    return config | {"protocol": config["protocol"] | {"shots": 0, "shuffle": False}}


def may_hide_a_label(params: Texts, tags: Texts) -> bool:
    """Whether only a saved file's result.json can say if the file's stem was its label too."""
    return tags.get("engine") == "saved" and params["model"] == PurePath(params["model.id"]).stem


def metrics_of(metrics: dict[str, float], params: Texts) -> dict[str, float]:
    """Where every answer was right, or none, the interval had no width."""
    if metrics.get("accuracy") not in (0, 1) or "metric.confidence" not in params:
        return metrics
    from medqa_exp.metrics.intervals import wilson_interval

    n, level = int(metrics["n_test"]), float(params["metric.confidence"])
    low, high = wilson_interval(metrics["accuracy"] * n, n, level)
    return metrics | {"accuracy_ci_low": low, "accuracy_ci_high": high}


def pinned_setup(config: str) -> Setup | None:
    """From the few tags that stood in a comment of MLflow's config.yaml."""
    found = _PINNED.search(config)
    return setup_of({}, json.loads(found[1]), "") if found else None


def owns_unlabelled_replies(
    setup: Setup, older: Sequence[tuple[Setup, Mapping[str, float]]]
) -> bool:
    """Whether a server's cached replies, which older releases kept without a label, are this one's.

    `older` holds the set-ups and metrics of those releases' runs of this served name, newest first.
    """
    label = setup["model"].name
    alike = [x for x in older if x[0]["prompt"].fingerprint == setup["prompt"].fingerprint]
    if all(label in (x["model"].name, *x["model"].aliases) for x, _ in alike):
        return True
    newest, metrics = alike[0]  # which replaced whatever was cached for its own requests
    return (
        newest["model"].name == label
        and metrics.get("n_cached") == 0
        and "accuracy" in metrics
        and newest["exam"].fingerprint == setup["exam"].fingerprint
        and newest["protocol"].unversioned == setup["protocol"].unversioned
    )


def setup_of(params: Texts, tags: Texts, experiment: str) -> Setup:
    """As much of a run's set-up as these hold. A run that was cut short has logged no params."""
    functions = filter(None, params.get("metric.functions", "").split(", "))
    numbers = (_value(params.get(f"metric.{x}", "0")) for x in ("resamples", "confidence", "seed"))
    components = {
        "exam": _exam(params, tags),
        "model": _model(params, tags),
        "protocol": _protocol(params, tags),
        "prompt": _prompt(params, tags),
    }
    return Setup(
        components,
        Metric(next(numbers), next(numbers), next(numbers), tuple(functions)),
        tags.get("identity", ""),
        _checkpoint(params, tags, experiment),
        tuple(filter(None, tags.get("off_reference", "").split(", "))),
    )


def _exam(params: Texts, tags: Texts) -> Component:
    dataset, pool = params.get("dataset", ""), tags.get("pool", "test")
    file = params.get(f"dataset.{pool}_file")
    keys = {"dataset": Key(dataset), "subset.pool": Key(pool)}
    keys |= {f"dataset.{pool}_file": Key(file, locates=True)}
    for key in ("dataset.published", "subset.seed", "subset.n_test"):
        keys[key] = Key(_value(params[key]) if key in params else None)
    return Component(
        params.get("dataset.label", DatasetSettings(dataset, test_file=file).label_of("test")),
        keys,
        (file, dataset) if file else (dataset,),
        tags.get("items_fingerprint", ""),
        source=tags.get("test_source", ""),
    )


def _model(params: Texts, tags: Texts) -> Component:
    typed, name = params.get("model.id", ""), params.get("model", "")
    aliases = (
        [typed, params.get("model.preset")]
        if params
        else tags.get("mlflow.runName", "").split(" | ")
    )
    keys = _keys(params, ("model.",)) | {"model.id": Key(typed, locates=True)}
    label = keys.pop("model.label", None)
    for own, optional in _NULL_IF_ABSENT.items():
        if own in params:
            keys |= {f"model.{x}": keys.get(f"model.{x}", Key(None)) for x in optional.split()}
    for key in keys.keys() & {f"model.{x}" for x in _RUNNING.split()}:
        keys[key] = replace(keys[key], role=Role.RUNNING)
    facts = {key: tags.get(key) for key in ("model_revision", "dtype", "quantization", "window")}
    facts |= {key: tags[key] for key in tags.keys() & {"model_code"}}
    is_saved = tags.get("engine") == "saved"
    known_by = model_known_by(
        has_label=label is not None or name != PurePath(typed).stem,
        is_pinned=tags.get("model_revision") != "unpinned",
        is_made_elsewhere=is_saved,
    )
    return Component(
        name,
        with_facts(keys, facts),
        tuple(filter(None, aliases)),
        fingerprint=tags.get("model_fingerprint", ""),
        unversioned=tags.get("model_fingerprint", ""),
        source=tags.get("model_source", ""),
        known_by=known_by,
        is_made_elsewhere=is_saved,
    )


def _protocol(params: Texts, tags: Texts) -> Component:
    """A run of saved replies has the protocol's keys in its label alone."""
    name = params.get("protocol", "")
    label = tags.get("protocol_label", name).removeprefix(name)[1:-1]
    _, *pieces = re.split(r"(?:^|, )(\w+)=", label)
    shown = {f"protocol.{key}": x for key, x in zip(pieces[::2], pieces[1::2], strict=True)}
    keys = {key: replace(x, in_label=True) for key, x in _keys(shown, ("protocol.",)).items()}
    logged = _keys(params, ("protocol.", "subset.train_seed", "subset.n_train"))
    keys |= {key: x for key, x in logged.items() if key not in keys}
    if "protocol.temperature" in keys.keys() - shown.keys():
        usual = keys["protocol.temperature"]
        keys["protocol.temperature"] = replace(usual, follows=("protocol.samples",))
    if "protocol.max_new_tokens" in keys and "protocol._target_" not in keys:
        keys = {**keys, "protocol.shots": Key(0), "protocol.shuffle": Key(False)}
    if "subset.train_seed" in keys:
        keys["dataset.train_file"] = Key(params.get("dataset.train_file"), locates=True)
    facts = {key: tags[key] for key in ("train_sha256", "protocol_code") if key in tags}
    fingerprint = tags.get("protocol_fingerprint", "")
    return Component(
        name,
        with_facts({"protocol": Key(name), **keys}, facts),
        fingerprint=fingerprint,
        unversioned=tags.get("protocol_keys_fingerprint", fingerprint),
        source=tags.get("train_source", ""),
    )


def _prompt(params: Texts, tags: Texts) -> Component:
    usual = {f"prompt.{key}": as_text(x) for key, x in vars(PromptSettings()).items()}
    keys = _keys(params, ("prompt.",))
    if "prompt.chat" in keys:
        keys.setdefault("prompt.system", Key(None))
    return Component(
        tags.get("prompt_label", params.get("prompt", "")),
        {name: replace(key, is_usual=key.text == usual.get(name)) for name, key in keys.items()},
        (params.get("prompt", ""),),
        tags.get("prompt_fingerprint", ""),
        scope=params.get("protocol", ""),
        is_control=tags.get("control") == "true",
    )


def _checkpoint(params: Texts, tags: Texts, experiment: str) -> Checkpoint | None:
    folder, typed = PurePath(tags.get("model_source", "")), PurePath(params.get("model.id", ""))
    if "step" in tags:
        series, step = PurePath(tags["series"]), int(tags["step"])
    elif "pool" not in tags and folder.is_absolute() and step_in_name(typed.name) is not None:
        series, step = typed.parent, step_in_name(typed.name) or 0
    else:
        return None
    if series.name != folder.name:
        if names_its_step(folder.name, step) or _LAST_SAVE.fullmatch(folder.name):
            return step_among_siblings(folder, series.as_posix(), step, experiment)
        series /= folder.name  # a finished training, which was taken for a step of its parent
    return Checkpoint(series.as_posix(), step, str(folder), experiment)


def _keys(params: Texts, prefixes: tuple[str, ...]) -> dict[str, Key]:
    return {
        name: Key(_value(text), Role.SEED if name.endswith((".seed", "_seed")) else Role.SCORES)
        for name, text in params.items()
        if name.startswith(prefixes)
    }


def _value(text: str) -> Any:
    """The number or the flag that was logged as this text, or else the text."""
    for number in (int, float):
        with suppress(ValueError):
            if str(number(text)) == text:
                return number(text)
    return _WORDS.get(text, text)


def lacks_its_first_turn(setup: Setup, metrics: Mapping[str, float]) -> bool:
    """A challenge once counted only its second turn's tokens, which would give a wrong cost."""
    is_a_challenge = setup["condition"].value("condition_class") == "Challenge"
    is_counted = "tokens_prompt" in metrics and not setup["model"].is_made_elsewhere
    return is_a_challenge and is_counted and "tokens_prompt_first_turn" not in metrics
