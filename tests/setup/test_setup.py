"""What a run says it was made of, against what really decides its identity."""

import json
import pickle
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import pytest
from helpers import client, results, run, stored_runs
from scripted_server import ask, chat, letters, scripted
from studies import report_in, rows

from medqa_exp.conditions.applying import shown_under
from medqa_exp.config.compose import compose
from medqa_exp.config.keys import Role
from medqa_exp.data.questions import Item
from medqa_exp.data.subset import load_exam
from medqa_exp.extend import RUNNING, SEED
from medqa_exp.prompts import ReplyRequest, Request, key_of
from medqa_exp.protocols.zero_shot import ZeroShot
from medqa_exp.setup import Setup
from medqa_exp.setup.models import open_model
from medqa_exp.setup.opened import opened_setup


def setup_of(groups, values):
    settings, root = compose(["dataset=demo", "subset=smoke", *groups], values=values), Path.cwd()
    exam = load_exam(settings.dataset, settings.subset, root, settings.protocol.build().n_train)
    shown = shown_under(settings.condition, exam, root)
    return opened_setup(
        settings, exam, shown, {"model": open_model(settings.model, settings, root).info}, root
    )


SERVED = {"model.id": "m", "model.base_url": "http://127.0.0.1:1/v1"}
OTHER_VALUES = {
    "openai": {
        **{"id": "n", "base_url": "http://127.0.0.1:2/v1", "revision": "2", "router": True},
        **{"concurrency": 3, "timeout": 9, "retries": 1, "extra_body": {"top_p": 0.5}},
        **{"api_key_variable": None, "header_variables": {"X-Home": "HOME"}},
    },
    "hf": {
        **{"max_length": 99, "device": "cpu", "dtype": "float64", "trust_remote_code": True},
        **{"device_map": "auto", "quantization": "8bit", "batch_tokens": 64},
    },
    "cot": {"max_new_tokens": 9, "samples": 3, "temperature": 0.2, "seed": 1, "raw": True}
    | {"shots": 1, "shuffle": True, "confidence": True},
    "few_shot": {"shots": 2},
    "cloze": {"normalize": "pmi"},
    "probe": {"C": 3, "standardize": False},
}


@pytest.mark.parametrize("option", OTHER_VALUES)
def test_a_key_moves_the_identity_exactly_if_its_role_says_so(tiny, option):
    group = "model" if option in ("openai", "hf") else "protocol"
    groups = [f"{group}={option}"] if group == "model" else ["model=openai", f"protocol={option}"]
    usual = {"model.id": tiny()} if option == "hf" else SERVED
    if option == "cot":
        usual = usual | {"protocol.samples": 2}
    before = setup_of(groups, usual)
    declared = {one.name for one in fields(getattr(compose(groups, values=usual), group).kind)}
    tested_elsewhere = {"id", "revision", "tokenizer", "base", "select"}
    assert declared - OTHER_VALUES[option].keys() <= tested_elsewhere
    for name, value in OTHER_VALUES[option].items():
        after = setup_of(groups, usual | {f"{group}.{name}": value})
        is_idle = after.keys[f"{group}.{name}"].role == Role.RUNNING
        assert (after.identity == before.identity) == is_idle, name
        assert (after[group].fingerprint == before[group].fingerprint) == is_idle, name


@dataclass(frozen=True)
class Declaring(ZeroShot):
    workers: int = field(default=1, metadata=RUNNING)
    draw: int = field(default=0, metadata=SEED)
    order_seed: int = 0
    margin: float = 0.0


def test_a_users_class_declares_its_roles(monkeypatch):
    monkeypatch.setattr("helpers.Declaring", Declaring, raising=False)
    own = SERVED | {"protocol._target_": "helpers.Declaring", "protocol.name": "own"}
    usual = setup_of(["model=openai"], own)
    roles = {
        x: usual.keys[f"protocol.{x}"].role for x in ("workers", "draw", "order_seed", "margin")
    }
    assert list(roles.values()) == ["running", "seed", "seed", "scores"]
    changed = {x: setup_of(["model=openai"], own | {f"protocol.{x}": 2}) for x in roles}
    assert [name for name, x in changed.items() if x.identity == usual.identity] == ["workers"]


def test_the_set_up_and_the_warnings_codes_survive_every_store(tiny, store):
    long = {"prompt.letters": "é\n" * 4000 + "{question} {options}", "subset.n_test": 99}
    result = run(tiny(), "few_shot", long | {"protocol.shots": 1}, track=True)
    [saved], [stored] = results(), stored_runs()
    assert result.setup == Setup.from_json(saved["setup"]) == stored.setup
    assert not stored.is_upgraded
    assert "setup.2" in stored.tags
    assert saved["warnings"] == result.warnings
    assert {"shots_dropped", "truncated"} < set(saved["warning_codes"])
    assert [x.code for x in pickle.loads(pickle.dumps(result)).warnings] == saved["warning_codes"]
    client().delete_tag(stored.id, "setup.1")
    assert stored_runs()[0].setup["protocol"].which == result.setup["protocol"].which


def test_a_field_of_a_later_release_is_passed_over():
    values = setup_of(["model=openai"], SERVED).as_json()
    later = json.loads(json.dumps(values).replace('"name": ', '"new": 1, "name": '))
    assert Setup.from_json(later | {"new": 1}) == Setup.from_json(values)


@pytest.mark.parametrize("kind", [Request, ReplyRequest])
def test_a_new_field_of_a_request_keeps_its_key_at_the_default(kind):
    @dataclass(frozen=True)
    class Later(kind):
        novelty: int = 0

    given = ("text", ("A",)) if kind is Request else (Item("id", "?", ()), "text", 8)
    now, later = key_of(kind(*given)), Later(*given)
    assert key_of(later) == now
    assert key_of(replace(later, novelty=1)) == now | {"novelty": 1}
    assert "item" not in now


@pytest.mark.parametrize("labels", [("base", "tuned"), (None, "tuned"), ("base", None)])
def test_two_checkpoints_that_are_served_in_turn_under_one_name(store, labels):
    def under(label, letter):
        server.answer = lambda _: chat(letter)
        return ask(server, track=True, resume=True, model_label=label)

    with scripted() as server:
        assert (letters(under(labels[0], "A")), letters(under(labels[1], "B"))) == (
            "A" * 8,
            "B" * 8,
        )
        server.bodies.clear()
        assert letters(under(labels[0], "C")) == "A" * 8
        assert letters(ask(server, resume=True, model_label=labels[0])) == "A" * 8  # by the cache
        assert server.bodies == []
    [board] = report_in(".")["boards"]
    assert {x["model"] for x in rows(board)} == {label or "m" for label in labels}
    assert len(board["families"]) == 1


def test_a_pinned_model_keeps_its_replies_under_another_label(store):
    with scripted() as server:
        ask(server, model_revision="1", model_label="draft")
        assert ask(server, model_revision="1", model_label="final").metrics["n_computed"] == 0
