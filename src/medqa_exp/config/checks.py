"""Refusing values that have the right type, and still make no sense or would have no effect."""

import codecs
import math
import pkgutil
from collections.abc import Iterator, Sequence
from string import Formatter
from typing import Any

from medqa_exp.base.errors import MedqaError, expect
from medqa_exp.config.schema import (
    PRICES,
    SPLITS,
    DatasetSettings,
    JudgeSettings,
    ModelSettings,
    PromptSettings,
    Settings,
    as_list,
)
from medqa_exp.config.shipped import shipped

MOST_RESAMPLES = 10**7
TEMPLATE_FIELDS = {
    "letters": ("question", "options", "context"),
    "option": ("mark", "option"),
    "continuation": ("mark", "option"),
    "cloze": ("question", "options", "context"),
    "cloze_prior": (),
    "pair": ("question", "options", "option"),
    "generate": ("letters", "marks", "question", "options", "context"),
    "cot": ("letters", "marks", "question", "options", "context"),
}
# Without one of these, every option would get the same text.
_NEEDS_ONE_OF = {"continuation": ("mark", "option"), "pair": ("option",)}


def check(settings: Settings) -> None:
    for key, valid, expected in _rules(settings):
        group, name = key.split(".")
        expect(valid, key, getattr(getattr(settings, group), name), expected)
    if settings.condition.name == "none" and not settings.condition.is_plain:
        raise MedqaError("This condition needs a name other than none: add condition.name=NAME.")
    check_encoding("dataset.encoding", settings.dataset.encoding)
    check_where("dataset.where", settings.dataset.where)
    _check_sources(settings.dataset, settings.subset.pool)
    _check_subset(settings)
    _check_prompt(settings.prompt)
    _check_second_models(settings)
    for model in settings.models.values():
        _check_prices(model)
    protocol = settings.protocol
    if settings.prompt.chat and protocol.used.get("raw") and protocol.name in shipped("protocol"):
        raise MedqaError("prompt=chat asks for the chat template, and protocol.raw for none.")
    for name, path in settings.metric.functions.items():
        try:
            pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise MedqaError(
                f"metric.functions.{name}: {path} cannot be imported ({error}). "
                "Write it as module.function, with the module in this folder or installed."
            ) from error


def _rules(settings: Settings) -> Iterator[tuple[str, object, str]]:
    data, subset, model, metric = settings.dataset, settings.subset, settings.model, settings.metric
    for key, count in {"subset.n_test": subset.n_test, "subset.n_train": subset.n_train}.items():
        yield key, count is None or count > 0, "1 or more"
    for key, text in {
        "dataset.name": data.name,
        "dataset.label": data.name if data.label is None else data.label,
        "model.id": model.id,
        "condition.name": settings.condition.name,
        "tracking.experiment": settings.tracking.experiment,
    }.items():
        yield key, 0 < len(text.strip()) <= 500, "1 to 500 characters long"
    for key, names in {
        "dataset.aliases": data.aliases,
        "model.trained_on": model.trained_on,
    }.items():
        valid = all(isinstance(name, str) and name.strip() for name in as_list(names))
        yield key, valid, "a name or a list of names"
    exams = [x["published"] for x in shipped("dataset").values() if "published" in x]
    yield "dataset.published", data.published in (None, *exams), f"null, or {', '.join(exams)}"
    yield "subset.pool", subset.pool in ("test", "dev"), "test or dev"
    yield "dataset.answer_base", data.answer_base in (None, 0, 1), "0 or 1"
    yield "prompt.marks", settings.prompt.marks in ("letters", "numbers"), "letters or numbers"
    within = 0 < metric.resamples <= MOST_RESAMPLES
    yield "metric.resamples", within, f"1 or more, and at most {MOST_RESAMPLES:,}"
    yield "metric.confidence", 0 < metric.confidence < 1, "between 0 and 1, such as 0.95"
    yield "metric.seed", metric.seed >= 0, "0 or more"


def check_encoding(key: str, name: str | None) -> None:
    try:
        "".encode(codecs.lookup(name or "utf-8").name)
    except LookupError:
        expect(False, key, name, "an encoding, such as cp1252")


def check_where(key: str, where: Any) -> None:
    def is_value(value: Any) -> bool:
        return bool(value != [] and all(isinstance(x, str | int | float) for x in as_list(value)))

    is_valid = isinstance(where, dict) and None not in where.values()
    is_valid = where is None or (is_valid and all(map(is_value, where.values())))
    expect(is_valid, key, where, "a mapping such as '{category:health}' or '{year:[2023,2024]}'")


def _check_subset(settings: Settings) -> None:
    subset = settings.subset
    if subset.saved and subset.ids:
        raise MedqaError("subset=saved and subset.ids both choose the questions. Leave one out.")
    if subset.saved and not settings.model.is_made_elsewhere:
        raise MedqaError(
            f"subset=saved takes the questions of a saved file, and {settings.model.name} has "
            "none. Run the file first, and then give this model the same questions with "
            "subset.ids=FOLDER/predictions.jsonl."
        )
    if (subset.saved or subset.ids) and subset.n_test:
        chosen = "subset=saved" if subset.saved else "subset.ids"
        raise MedqaError(
            f"subset.n_test={subset.n_test} would have no effect: {chosen} chooses the questions."
        )


def _check_sources(data: DatasetSettings, tested: str) -> None:
    """Several keys can say where questions come from. None may be passed over in silence."""

    def refuse(key: str, why: str) -> None:
        raise MedqaError(f"dataset.{key} would have no effect: {why}.")

    own = "For other questions, set dataset.test_file, dataset.dev_file or dataset.train_file"
    for key, by_pool in {"splits": data.splits, "files": data.files}.items():
        for pool in by_pool.keys() - SPLITS:
            refuse(f"{key}.{pool}", f"the pools are {', '.join(SPLITS)}")
    of_the_hub = [key for key in ("revision", "config") if getattr(data, key)]
    renamed = [pool for pool, split in data.splits.items() if split != SPLITS[pool]]
    if "dev" in renamed and data.dev_id and not data.folder:
        renamed.remove("dev")
    for key in [] if data.id else [*of_the_hub, *(f"splits.{pool}" for pool in renamed)]:
        refuse(key, f"no dataset.id names a hub dataset. {own}")
    for pool in data.files.keys() & renamed:
        refuse(f"splits.{pool}", f"that pool is the file {data.files[pool]}. {own}")
    for pool in renamed if data.published else []:
        refuse(f"splits.{pool}", f"dataset.files names each pool's file. {own}")
    if data.config and (data.published or data.files.keys() >= {"test", "train", tested}):
        refuse("config", f"dataset.files names each pool's file. {own}")
    if data.folder and not data.files:
        refuse("folder", "dataset.files names no file in it")
    usual = shipped("dataset").get(data.name, {})
    if data.folder and usual and data.published == usual.get("published"):
        for key in ("id", "revision", "dev_id"):
            if getattr(data, key) not in (usual.get(key), None):
                hub = "To read the hub, set dataset.folder=null"
                refuse(key, f"the questions are read from the folder {data.folder}. {hub}")
    is_preset = data.id == usual.get("id") and data.files
    if data.encoding and is_preset and not (any(map(data.own_file, SPLITS)) or data.folder):
        refuse("encoding", "it applies to your own files, and this exam's are UTF-8")


def _check_second_models(settings: Settings) -> None:
    given = settings.second_models
    for role, model in given.items():
        expect(0 < len(model.id.strip()) <= 500, f"{role}.id", model.id, "1 to 500 characters long")
        if model.is_made_elsewhere:
            raise MedqaError(f"A saved file cannot be the {role}, which must answer new requests.")
    if isinstance(judge := given.get("judge"), JudgeSettings):
        expect(judge.max_new_tokens > 0, "judge.max_new_tokens", judge.max_new_tokens, "1 or more")
        check_template("judge.template", judge.template, ("question", "options", "reply"), ())
        for name in ("{options}", "{reply}"):
            if name not in judge.template:
                raise MedqaError(f"judge.template lacks {name}, without which nothing is judged.")
    is_saved = settings.model.is_made_elsewhere
    if "embedder" in given and is_saved:
        raise MedqaError("Saved replies had their own examples. Leave the embedder out.")
    needs_one = "embedder" in getattr(settings.protocol.build(), "second_models", ())
    if needs_one and "embedder" not in given and not is_saved:
        raise MedqaError(
            f"{settings.protocol.name} takes each question's nearest examples, and needs an "
            "encoder to find them: add embedder=minilm, or set protocol.select=first."
        )


def _check_prices(model: ModelSettings) -> None:
    prices = {f"{model.role}.{x}": getattr(model, x) for x in PRICES}
    for key, price in prices.items():
        expect(
            price is None or 0 <= price < math.inf, key, price, "0 or more, for a million tokens"
        )
    if len(missing := [key for key, price in prices.items() if price is None]) == 1:
        raise MedqaError(f"A cost needs both prices: add {missing[0]}, which may be 0.")


def _check_prompt(prompt: PromptSettings) -> None:
    for key, known in TEMPLATE_FIELDS.items():
        check_template(f"prompt.{key}", getattr(prompt, key), known, _NEEDS_ONE_OF.get(key, ()))
    if prompt.system is not None and not prompt.chat:
        raise MedqaError("prompt.system is read by a chat template only: add prompt=chat.")


def check_template(key: str, template: str, known: Sequence[str], needed: Sequence[str]) -> None:
    """It may have only the `known` fields, and must have one of any `needed` ones."""
    listed = ", ".join(f"{{{name}}}" for name in known) or "none"
    hint = f"Known fields: {listed}. Write a literal brace twice."
    try:
        fields = [
            name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            for _, name, spec, conversion in Formatter().parse(template)
            if name is not None
        ]
    except ValueError as error:
        raise MedqaError(f"{key} is not a valid template: {error}. {hint}") from error
    if unknown := [name for name in fields if name not in known]:
        raise MedqaError(f"{key} has the unknown field {{{unknown[0]}}}. {hint}")
    if needed and not set(needed) & set(fields):
        each = "question" if needed[0] == "question" else "option"
        raise MedqaError(f"{key} is the same for every {each}: add {{{needed[0]}}}.")
