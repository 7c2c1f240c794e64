import csv
from pathlib import Path

import pytest
from helpers import cli, results, smoke_exam, write_jsonl
from scripted_server import ask, command, scripted
from studies import board_of, report_in, rows

from medqa_exp import MedqaError, evaluate
from medqa_exp.tracking.upgrade import lacks_its_first_turn

PRICES = {"model.price_prompt": 0.15, "model.price_generated": 0.6}


def saved(label, right, tokens, **settings):
    """It answers 8 demo questions, and spends these prompt tokens on each."""
    lines = [
        {"item_id": x.item.id, "reply": "ABCD"[(x.answer + (n >= right)) % 4]}
        | ({"prompt_tokens": tokens, "completion_tokens": 1} if tokens else {})
        for n, x in enumerate(smoke_exam().test)
    ]
    settings |= {"model.id": write_jsonl(f"{label}.jsonl", lines)}
    return evaluate("saved", "cot", dataset="demo", subset="smoke", overrides=settings, track=False)


def unbeaten(board):
    names = {entry["run_id"]: entry["model"] for entry in rows(board)}
    return [names[run_id] for run_id in board["unbeaten"]]


def test_five_real_methods(shared, store, monkeypatch):
    monkeypatch.setenv("MEDQA_DATA_DIR", str(shared / "data/medqa"))
    expected = {}
    for file in (shared / "data/costs").glob("*.csv"):
        evaluate("saved", "cot", subset="saved", overrides={"model.id": file} | PRICES)
        lines = list(csv.DictReader(file.read_text().splitlines()))
        read, written = (
            sum(int(x[f"{y}_tokens"]) for x in lines) for y in ("prompt", "completion")
        )
        expected[file.stem] = pytest.approx((read, written, (0.15 * read + 0.6 * written) / 1e6))
    [board] = report_in(".", "--plots", Path("plots").absolute())["boards"]
    entries = rows(board)
    found = {x["model"]: (x["tokens_prompt"], x["tokens_generated"], x["cost"]) for x in entries}
    assert found == expected
    assert [found[f"gpt-4o-mini_{x}"][1] for x in ("zero_shot", "medprompt-3")] == [141, 95_452]
    points = {x["model"]: (x["cost"], -x["accuracy"]) for x in entries}
    beaten = {
        name
        for name, ours in points.items()
        for other in points.values()
        if other != ours and other[0] <= ours[0] and other[1] <= ours[1]
    }
    assert set(unbeaten(board)) == points.keys() - beaten != points.keys()
    assert "gpt-4o-mini_medprompt-3" in next(Path("plots").glob("*-cost.svg")).read_text()


def test_without_prices_tokens_are_compared_and_unknown_ones_stay_unknown():
    runs = {"a": (4, 10), "twin": (4, 10), "dearer": (4, 11), "best": (7, 90), "unknown": (8, None)}
    board = board_of(*(saved(name, *x) for name, x in runs.items()))
    assert unbeaten(board) == ["a", "twin", "best"]
    assert [x["tokens_prompt"] for x in rows(board)[:2]] == [None, 720]
    assert {x["cost"] for x in rows(board)} == {None}
    priced = saved("unknown", 8, None, **PRICES)
    assert "cost" not in priced.metrics
    assert "its cost is unknown" in priced.warnings[-1]


def test_a_new_price_needs_no_new_reply(store):
    with scripted() as server:
        keys = {"model_revision": "1", "model_price_generated": 10, "resume": True}
        first, second = (ask(server, track=True, model_price_prompt=x, **keys) for x in (1, 2))
    assert (first.tags["identity"], len(server.bodies)) == (second.tags["identity"], 8)
    assert (second.tags["served_as"], second.tags["scored_ms"]) == ("m-1", str(first.started_ms))
    costs = [8 * (50 * price + 3 * 10) / 1e6 for price in (1, 2)]
    assert [first.metrics["cost"], second.metrics["cost"]] == pytest.approx(costs)
    assert [x["cost"] for x in rows(report_in(".")["boards"][0])] == pytest.approx(costs[1:])


def test_a_challenge_costs_both_its_turns():
    with scripted() as server:
        keys = {"model.id": "m", "model.base_url": server.url} | PRICES
        groups = {"dataset": "demo", "subset": "smoke", "condition": "challenge", "track": False}
        result = evaluate("openai", "generate", overrides=keys, **groups)
    assert len(server.bodies) == 16
    assert result.metrics["cost"] == pytest.approx(16 * (50 * 0.15 + 3 * 0.6) / 1e6)
    older = {name: x for name, x in result.metrics.items() if "first_turn" not in name}
    assert [lacks_its_first_turn(result.setup, x) for x in (older, result.metrics)] == [True, False]


def test_in_a_sweep_each_price_goes_with_its_model(store):
    with scripted() as server:
        server.names.append("n")
        prices = ["model.price_prompt=1,4", "model.price_generated=0"]
        cli("-m", *command(server, "model.id=m,n", *prices))
    assert {x["model"]: x["metrics"]["cost"] for x in results()} == {"m": 4e-4, "n": 16e-4}


@pytest.mark.parametrize(
    ("protocol", "prices", "message"),
    [
        ("cot", {"model_price_prompt": 1}, "add model.price_generated"),
        ("cot", {"model_price_prompt": -1, "model_price_generated": 1}, "0 or more"),
        ("cloze", {"model_price_prompt": 1, "model_price_generated": 1}, "no effect"),
    ],
)
def test_a_price_that_gives_no_cost_is_refused(protocol, prices, message):
    with scripted() as server, pytest.raises(MedqaError, match=message):
        ask(server, protocol, **prices)
