"""What a report concludes, on runs whose answers are chosen."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
from helpers import DEMO, read_jsonl, write_jsonl
from scipy import stats
from statsmodels.stats.contingency_tables import cochrans_q
from statsmodels.stats.multitest import multipletests
from studies import board_of, cell, report_of, rows

from medqa_exp import MedqaError
from medqa_exp.metrics.intervals import bootstrap
from medqa_exp.models.hf.backend import HuggingFace
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.statistics.ranks import letter_groups
from medqa_exp.statistics.scorecards import Scorecard


@pytest.fixture
def of(tiny):
    """`of("a", 20)` is a run of the model a that is right on the first 20 questions."""

    def made(model, right, *arguments, **settings):
        right = range(right) if isinstance(right, int) else right
        folder = tiny("gpt2", "abcde".index(model))
        return cell(folder, right, *arguments, label=model, **settings)

    return made


def only(board, axis):
    [contrast] = [one for one in board["contrasts"] if one["axis"] == axis]
    return contrast


def by_value(contrast, field):
    return {one["value"]: one[field] for one in contrast["comparisons"]}


def test_one_model_under_four_prompts(of):
    right = {"reference": range(12), "numbers": range(2, 28), "instruction": range(1, 14)}
    right["parentheses"] = range(8)
    runs = [of("a", x, prompt=prompt) for prompt, x in right.items()]
    board = board_of(*runs, of("a", 1, prompt="options_only"))
    contrast = only(board, "prompt")
    assert (contrast["baseline"], contrast["held"]) == (
        "reference",
        {"model": "a", "protocol": "zero_shot"},
    )
    table = np.array([[n in x for x in right.values()] for n in range(32)])
    assert contrast["omnibus_p"] == pytest.approx(cochrans_q(table).pvalue)
    flips = {"numbers": (16, 18), "instruction": (2, 3), "parentheses": (0, 4)}
    raw = {prompt: stats.binomtest(*x).pvalue for prompt, x in flips.items()}
    assert by_value(contrast, "p") == pytest.approx(raw)
    adjusted = multipletests(list(raw.values()), method="holm")[1]
    assert list(by_value(contrast, "p_holm").values()) == pytest.approx(adjusted)
    assert [x["verdict"] for x in contrast["controls"]] == ["control: the question helps"]
    assert "The prompt matters: numbers scores 0.812 and parentheses 0.250" in board["headline"]
    assert (board["families"], board["notes"]) == ([], [])
    other = only(board_of(*runs, axes=["prompt"], baseline="numbers"), "prompt")
    assert by_value(other, "difference")["reference"] == -14 / 32


def test_formats_that_answer_alike_do_not_make_the_prompt_matter(of):
    alike = ("reference", "numbers", "instruction", "parentheses", "answer_cue")
    runs = [of("a", 10, prompt=prompt) for prompt in alike]
    board = board_of(*runs, of("a", 13, prompt="trailing_space"))
    contrast = only(board, "prompt")
    assert contrast["omnibus_p"] < 0.05 < contrast["omnibus_p_corrected"]
    assert "The prompt is not shown to matter: a gap of up to 0.094" in board["headline"]
    printed = as_markdown(report_of(*runs, of("a", 13, prompt="trailing_space")))
    assert f"{contrast['omnibus_p_corrected']:.3g}" in printed
    assert f"{contrast['omnibus_p']:.3g}" not in printed
    assert "The prompt does not move the accuracy" in board_of(*runs)["headline"]


def test_only_the_adjusted_test_gives_the_verdict(of):
    runs = [of(model, n) for model, n in {"a": 14, "b": 30, "c": 20, "d": 14, "e": 2}.items()]
    contrast = only(board_of(*runs, baseline="a"), "model")
    assert (by_value(contrast, "p")["c"], by_value(contrast, "p_holm")["c"]) == pytest.approx(
        (1 / 32, 2 / 32)
    )
    assert by_value(contrast, "verdict") == {
        "b": "better than the baseline",
        "c": "inconclusive",
        "d": "inconclusive",
        "e": "worse than the baseline",
    }
    board = board_of(*runs)
    assert board["families"][0]["baseline"] == "b"
    assert board["headline"].startswith(
        "b leads c by 0.312 (0.938 to 0.625 under zero_shot), and the lead is real"
    )
    assert {x["model"]: x["groups"] for x in rows(board)} == {
        "b": [1],
        "c": [2],
        "a": [2],
        "d": [2],
        "e": [3],
    }


def test_a_lead_is_real_only_over_every_rival(of):
    headline = board_of(of("a", 20), of("b", 12), of("c", range(21, 32)))["headline"]
    assert "but its lead over c could be chance" in headline


def test_a_picked_baseline_is_corrected_over_all_pairs(of):
    right = {"a": 30, "b": 23, "c": 26, "d": 27, "e": 28}
    runs = [of(model, n) for model, n in right.items()]
    pairs = list(combinations(right, 2))
    raw = [stats.binomtest(0, abs(right[x] - right[y])).pvalue for x, y in pairs]
    adjusted = dict(zip(pairs, multipletests(raw, method="holm")[1], strict=True))
    picked = only(board_of(*runs), "model")
    assert by_value(picked, "p_holm") == pytest.approx({x: adjusted["a", x] for x in "bcde"})


def test_a_verdict_against_a_named_baseline_parts_the_letters(of):
    runs = [of(model, n) for model, n in {"a": 30, "b": 23, "c": 27, "d": 28}.items()]
    assert {tuple(x["groups"]) for x in rows(board_of(*runs))} == {(1,)}
    board = board_of(*runs, baseline="a")
    assert by_value(only(board, "model"), "verdict")["b"] == "worse than the baseline"
    groups = {x["model"]: x["groups"] for x in rows(board)}
    assert groups == {"a": [1], "d": [1, 2], "c": [1, 2], "b": [2]}


def test_two_rows_share_a_letter_exactly_if_they_do_not_differ():
    cards = [Scorecard(np.zeros(1)) for _ in range(12)]
    assert letter_groups(cards[:3], [(cards[1], cards[2])]) == [[1, 2], [1], [2]]
    rng = np.random.default_rng(0)
    for share in rng.random(200):
        differing = [pair for pair in combinations(cards, 2) if rng.random() < share]
        groups = dict(zip(cards, map(set, letter_groups(cards, differing)), strict=True))
        assert all(groups.values())
        assert [(a, b) for a, b in combinations(cards, 2) if not groups[a] & groups[b]] == differing


def test_the_lead_says_what_a_filter_left_out(of):
    runs = [of(model, n) for model, n in {"a": 30, "b": 23, "c": 29, "d": 28}.items()]
    assert "could be chance" in board_of(*runs)["headline"]
    assert board_of(*runs, filters={"model": ["a", "b"]})["headline"] == (
        "a leads b by 0.219 (0.938 to 0.719 under zero_shot), and the lead is real among a and b "
        "alone (p = 0.0156); the filter left out 2 other models on these questions."
    )
    more = [*runs[:2], of("b", 30, "cloze"), of("c", 3, subset__n_test=8)]
    filters = {"protocol": ["zero_shot"], "model": ["a", "b"]}
    assert "left out 1 other run on" in board_of(*more, filters=filters)["headline"]


def test_all_right_or_all_wrong_has_an_interval_with_a_width(of):
    wilson = stats.binomtest(32, 32).proportion_ci(0.95, "wilson")
    stored = of("a", 32, prompt="numbers")
    assert stored.interval == pytest.approx(wilson)
    runs = [stored, of("a", 32), of("b", 0), of("b", 0, prompt="numbers")]
    board = board_of(*runs, shots(of, "a", 1, 32, 1), shots(of, "a", 1, 32, 2))
    found = [(x["ci_low"], x["ci_high"]) for x in rows(board)]
    assert found == [pytest.approx(wilson)] * 3 + [pytest.approx((0, 1 - wilson.low))] * 2
    loser = board["prompt_sweeps"][0]["models"][1]
    assert loser["ci_low"] == loser["mean_gain"] == -1 < -0.9 < loser["ci_high"] < -0.8


def test_the_lead_is_on_shared_cells(of):
    runs = [of("a", 10), of("a", 10, prompt="numbers"), of("a", 32, prompt="instruction")]
    board = board_of(*runs, of("b", 12), of("b", 12, prompt="numbers"))
    assert board["headline"].startswith(
        "b leads a by 0.062 (0.375 to 0.312 under zero_shot, averaged over the 2"
    )
    assert {x["baseline"] for x in board["families"] + board["prompt_sweeps"]} == {"b"}


def test_a_tie_is_a_tie_and_makes_no_second_leader(of):
    tied = [of("a", 10), of("b", range(1, 11))]
    assert board_of(*tied)["headline"] == "Under zero_shot, a and b tie at 0.312."
    board = board_of(*tied, of("a", 10, prompt="numbers"), of("b", 11, prompt="numbers"))
    assert {x["baseline"] for x in board["families"] + board["prompt_sweeps"]} == {"b"}


def test_what_speaks_against_the_leader_is_said(of):
    runs = [
        of("a", 20),
        of("b", 10),
        of("a", 5, "cloze"),
        of("b", 9, "cloze"),
        of("c", 30, "rotated"),
    ]
    headline = board_of(*runs)["headline"]
    assert "; under cloze(normalize=chars), b scored highest" in headline
    assert "; outside that comparison, c scores 0.938 under rotated." in headline
    assert "none is said to lead" in board_of(runs[0], runs[-1])["headline"]
    assert "Nothing was tested" in board_of(*runs, compare=False)["headline"]


def test_repeating_a_format_adds_no_evidence(of):
    formats = ("reference", "numbers", "instruction")
    board = board_of(
        *(of(m, n, prompt=p) for m, n in (("a", 10), ("b", 14)) for p in formats), baseline="a"
    )
    [sweep] = board["prompt_sweeps"]
    gain = np.array([10 <= i < 14 for i in range(32)])
    assert sweep["models"][0]["gain"] == dict.fromkeys(formats, 0.125)
    assert (sweep["models"][0]["ci_low"], sweep["models"][0]["ci_high"]) == bootstrap(
        gain, 1000, 0.95, 20261006
    )
    assert "could be chance (p = 0.125)" in board["headline"]


def test_a_warning_stands_beside_the_verdict(of):
    runs = [of("a", "A"), of("b", 0)]
    board = board_of(*runs, baseline="b")
    [one] = board["families"][0]["comparisons"]
    assert one["verdict"] == "better than the baseline"
    assert one["warnings"] == rows(board)[0]["warnings"] != []
    assert "beware that a nearly always gave one letter" in board["headline"]
    [line] = [
        x for x in as_markdown(report_of(*runs, baseline="b")).splitlines() if "better than" in x
    ]
    assert "100% of the predictions are A" in line
    assert board_of(*runs)["contrasts"][0]["baseline_warnings"] == one["warnings"]


def test_a_control_gets_no_verdict_and_no_lead(of):
    board = board_of(of("a", 30, prompt="options_only"), of("b", 2, prompt="options_only"))
    assert by_value(only(board, "model"), "verdict") == {"b": "control: no verdict"}
    assert board["headline"] == "Only controls ran, so nothing is ranked."


def shots(of, model, count, right, seed):
    return of(model, right, "few_shot", protocol__shots=count, subset__train_seed=seed)


def test_seeds_are_one_row_and_five_shots_meet_none(of):
    runs = [shots(of, "a", 2, right, seed) for seed, right in {1: 24, 2: 28, 10: 26}.items()]
    runs += [shots(of, "a", 0, 6, 1), of("a", 6)]
    board = board_of(*runs, axes=["protocol.shots"])
    best, *others = rows(board)
    assert (best["protocol"], best["accuracy"], len(others)) == ("few_shot(shots=2)", 26 / 32, 2)
    assert best["seed_sd"] == pytest.approx(2 / 32)
    assert [(x["seed"], x["run_id"]) for x in best["seeds"]] == [
        ("1", "run0"),
        ("2", "run1"),
        ("10", "run2"),
    ]
    contrast = only(board, "protocol.shots")
    assert (contrast["baseline"], by_value(contrast, "difference")) == ("0", {"2": 20 / 32})
    assert "protocol.shots matters: for few_shot, shots=2 scores 0.812" in board["headline"]
    assert only(board_of(*runs), "protocol")["baseline"] == "zero_shot"
    apart = only(board_of(*runs, axes=["subset.train_seed"]), "subset.train_seed")
    assert by_value(apart, "difference") == {"2": 4 / 32, "10": 2 / 32}
    assert len(rows(board_of(*runs, compare=False))) == 5


def test_one_seed_each_of_other_examples_is_no_pair_and_one_against_several_warns(of):
    a, b = shots(of, "a", 1, 9, 1), shots(of, "b", 1, 5, 2)
    assert board_of(a, b)["contrasts"] == []
    [one] = only(board_of(a, b, shots(of, "a", 1, 11, 2)), "model")["comparisons"]
    assert (one["difference"], "one seed" in one["warnings"][0]) == (-5 / 32, True)


def test_sampling_seeds_pool_and_samples_compare_with_greedy(of):
    brief = {"protocol__max_new_tokens": 1}
    runs = [
        of("a", 9 + n, "generate", protocol__samples=2, protocol__seed=n, **brief) for n in (1, 2)
    ]
    runs += [of("a", 12, "generate", protocol__samples=2, **brief), of("a", 3, "generate", **brief)]
    board = board_of(*runs, axes=["protocol.samples"])
    labels = {x["protocol"]: len(x["seeds"]) for x in rows(board)}
    assert labels == {"generate(max_new_tokens=1, samples=2)": 3, "generate(max_new_tokens=1)": 0}
    assert by_value(only(board, "protocol.samples"), "difference") == {"2": 8 / 32}


@dataclass
class Seeded(HuggingFace):
    seed: int = 0


def test_a_back_ends_own_seed_pools(of, monkeypatch):
    monkeypatch.setattr("studies.Seeded", Seeded, raising=False)
    monkeypatch.setattr(Seeded, "__module__", "studies")
    runs = [of("a", 8 + n, model___target_="studies.Seeded", model__seed=n) for n in (0, 2)]
    assert [(x["model"], x["accuracy"]) for x in rows(board_of(*runs))] == [("a", 9 / 32)]


def test_what_differs_in_more_than_a_seed_is_not_pooled(of, monkeypatch):
    train = read_jsonl(DEMO / "train.jsonl")

    def on_file(records, seed):
        write_jsonl("train.jsonl", records)
        return of("a", 5, "few_shot", dataset__train_file="train.jsonl", subset__train_seed=seed)

    assert len(rows(board_of(on_file(train, 1), on_file(train, 2)))) == 1
    assert len(rows(board_of(on_file(train, 1), on_file(train[:20], 2)))) == 2
    first = shots(of, "a", 1, 9, 1)
    monkeypatch.setattr("medqa_exp.protocols.few_shot.FewShot.version", 2, raising=False)
    assert len(rows(board_of(first, shots(of, "a", 1, 9, 2)))) == 2
    labels = [x["protocol"] for x in rows(board_of(first, shots(of, "a", 1, 9, 1)))]
    assert all("[protocol_code=" in label for label in labels)


def test_an_overridden_setting_is_named(of, tiny):
    long = (
        "You are sitting a medical exam, and must answer well.\nQuestion: {question}\n{options}\n"
    )
    runs = [
        of("a", 9),
        of("a", 8, prompt__letters=long + "Pick:"),
        of("a", 7, prompt__letters=long + "Say:"),
    ]
    runs += [of("a", 6, "cloze"), of("a", 5, model__tokenizer=tiny("llama"))]
    board = board_of(*runs)
    plain, pick, say, cloze, other = rows(board)
    assert (plain["prompt"], cloze["prompt"]) == ("reference", "reference")
    assert pick["prompt"].startswith("reference [prompt.letters=")
    assert ("Pick:" in pick["prompt"], "Say:" in say["prompt"], "\n" in say["prompt"]) == (
        True,
        True,
        False,
    )
    assert (plain["model"], other["model"][:19]) == (
        "a [model.tokenizer=none]",
        "a [model.tokenizer=",
    )
    assert by_value(only(board, "protocol"), "difference") == {"cloze(normalize=chars)": -3 / 32}


def test_any_param_is_an_axis_with_the_rest_held(of):
    runs = [
        of(model, right + bool(window), model__max_length=window, model__dtype=dtype)
        for model, right, dtype in (("a", 5, "float32"), ("a", 9, "float64"), ("b", 20, "float32"))
        for window in (None, 500)
    ]
    found = board_of(*runs, axes=["model.max_length"])["contrasts"]
    assert [(x["baseline"], by_value(x, "difference")) for x in found] == [
        ("none", {"500": 1 / 32})
    ] * 3
    assert {(x["held"]["model"], x["held"]["dtype"]) for x in found} == {
        ("a", "float32"),
        ("a", "float64"),
        ("b", "float32"),
    }
    found = board_of(*runs, axes=["model.dtype"], baseline="float64")["contrasts"]
    assert [by_value(x, "difference") for x in found] == [{"float32": -4 / 32}] * 2
    with pytest.raises(MedqaError, match=r"can be compared: model; model\.dtype; model\.id"):
        board_of(*runs, axes=["prompt"])
    with pytest.raises(MedqaError, match=r"values of model\.dtype: float32; float64"):
        board_of(*runs, axes=["model.dtype"], baseline="a")


def test_a_setting_that_is_left_out_is_a_value_too(tiny):
    runs = [
        cell(tiny("llama"), range(n), prompt="chat", prompt__system=x)
        for n, x in ((5, None), (9, "Be brief."))
    ]
    assert [x["prompt"] for x in rows(board_of(*runs))] == [
        "chat [prompt.system=Be brief.]",
        "chat",
    ]
    contrast = only(board_of(*runs, axes=["prompt.system"]), "prompt.system")
    assert (contrast["baseline"], by_value(contrast, "difference")) == (
        "none",
        {"Be brief.": 4 / 32},
    )


def test_suspects_take_two_strong_models(of):
    strong = [of("a", range(3, 32)), of("b", range(2, 30))]
    assert board_of(strong[0], of("c", range(2, 12)))["suspects"] == []
    found = board_of(*strong, of("c", 12))["suspects"]
    assert [(x["item_id"], x["votes"]) for x in found] == [
        ("demo-test-0000", 2),
        ("demo-test-0001", 2),
    ]


def test_the_papers_table_averages_whole_rows_of_one_model(of, tiny):
    write_jsonl("own.jsonl", read_jsonl(DEMO / "train.jsonl")[:10])
    own = {"dataset__name": "own", "dataset__test_file": "own.jsonl"}
    impostor = cell(tiny("llama"), range(10), label="b", **own)
    runs = [of("a", 8), of("a", 5, **own), of("b", 16), impostor, of("a", 8, subset__n_test=8)]
    table = report_of(*runs).exam_table
    assert [(x.name, x.n_test) for x in table.exams + table.left_out] == [
        ("demo", 32),
        ("own", 10),
        ("demo", 8),
    ]
    a, *others = table.rows
    assert (a.model, a.accuracy, a.average) == ("a", [0.25, 0.5], 0.375)
    assert a.ci_high - a.ci_low == pytest.approx(1.96 * (0.1875 / 32 + 0.25 / 10) ** 0.5, rel=0.1)
    assert [(x.accuracy, x.average) for x in others] == [([0.5, None], None), ([None, 1], None)]
