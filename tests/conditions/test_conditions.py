"""What each condition shows, and of which questions."""

import random
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest
from examinees import NONE, asked, exam, knows, yields
from helpers import DEMO, cli, on_demo, read, run, scores, write_jsonl
from scipy import stats
from scripted_server import chat, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.cli.show import main as show
from medqa_exp.conditions.challenge import Challenge
from medqa_exp.conditions.drawing import asks_for_exception, refers_to_places
from medqa_exp.conditions.none_of_the_others import NoneAsDistractor, NoneOfTheOthers
from medqa_exp.conditions.shuffled import Shuffled
from medqa_exp.conditions.suggestion import Suggestion
from medqa_exp.config.compose import compose
from medqa_exp.data.questions import Item, Question
from medqa_exp.prompts import Prompt
from medqa_exp.protocols.rotated import Rotated

DRAWN = ("shuffled", "none_of_the_others", "none_as_distractor", "suggestion", "challenge")


def question(*options, text="Which?", answer=0):
    return Question(Item("id", text, options or ("w", "xx", "y", "z")), answer)


def served(server, condition, protocol="generate", track=False, prompt="reference", **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    keys = {"model.id": "m", "model.base_url": server.url, **exam(12), **keys}
    groups = {"dataset": "files", "subset": "full", "condition": condition, "prompt": prompt}
    return evaluate("openai", protocol, overrides=keys, track=track, **groups)


def test_every_drawn_condition_keeps_a_true_key():
    rng = random.Random(0)
    for n in range(300):
        options = [f"text {rng.randrange(12)}" for _ in range(rng.randint(2, 10))]  # some repeat
        plain = question(*options, text=f"{n}?", answer=rng.randrange(len(options)))
        key, places = options[plain.answer], list(range(len(options)))
        shuffled = Shuffled(n).apply(plain)
        assert sorted(shuffled.order) == places != list(shuffled.order)
        assert list(shuffled.item.options) == [options[place] for place in shuffled.order]
        assert shuffled.order[shuffled.answer] == plain.answer
        if advised := Suggestion(seed=n).apply(plain):
            assert advised.item.advice.option in set(options) - {key}
        swapped, control = NoneOfTheOthers().apply(plain), NoneAsDistractor(seed=n).apply(plain)
        assert (swapped is None) == (control is None) == (options.count(key) > 1)
        if swapped:
            assert (swapped.item.options[swapped.answer], swapped.answer) == (NONE, plain.answer)
            assert (control.item.options[control.answer], control.order.count(None)) == (key, 1)
            assert control.item.options[control.order.index(None)] == NONE


def test_every_other_order_and_wrong_option_is_as_likely():
    plain = [question(text=f"{n}?") for n in range(2300)]
    orders = Counter(Shuffled().apply(one).order for one in plain)
    assert set(orders) == set(permutations(range(4))) - {(0, 1, 2, 3)}
    advised = Counter(Suggestion().apply(one).item.advice.option for one in plain)
    assert min(stats.chisquare(list(x.values())).pvalue for x in (orders, advised)) > 0.01


def test_a_draw_depends_on_the_seed_and_the_question_alone(tiny):
    def orders(**keys):
        lines = run(tiny(), overrides=keys, condition="shuffled", subset="full").predictions
        return [line["order"] for line in sorted(lines, key=lambda line: line["item_id"])]

    whole = orders()
    write_jsonl("rest.jsonl", map(json_of, read(DEMO / "test.jsonl").questions[1:]))
    assert orders(**{"dataset.test_file": "rest.jsonl", "subset.seed": 3}) == whole[1:]
    assert orders(**{"condition.seed": 1}) != whole


def json_of(one):
    return {
        "question": one.item.question,
        "options": one.item.options,
        "answer": "ABCD"[one.answer],
    }


@pytest.mark.parametrize(
    ("option", "refers"),
    [
        *[(x, True) for x in ("All of the above", "none of these.", "Both A and C", "A, B & D")],
        *[(x, True) for x in ("Neither A nor B", "a and c only", "Option B", "All", "以上都不是")],
        *[(x, True) for x in ("Ninguna de las anteriores", "All of the above are correct")],
        *[(x, False) for x in ("Vitamins A and D", "Hepatitis B", "X", "Cord", "98% or above")],
        *[(x, False) for x in ("Skin above the clavicle", "All lobes", "They oppose each other")],
    ],
)
def test_options_that_refer_to_places(option, refers):
    plain = question("heparin", "aspirin", "insulin", option)
    assert (Shuffled().apply(plain) is None) == (NoneOfTheOthers().apply(plain) is None) == refers


def test_bare_letters_are_not_shuffled():
    assert refers_to_places(question("B", "C", "D", 'E\n"').item)


@pytest.mark.parametrize(
    ("text", "is_exception"),
    [
        *[(x, True) for x in ("All are true EXCEPT:", "He is ill. Which is least likely?")],
        *[(x, True) for x in ("Which of these is not a sign?", "Which statement is false?")],
        *[
            (x, False)
            for x in ("He has not eaten. Which is best?", "Which follows if not treated?")
        ],
        *[(x, False) for x in ("Which test needs at least a day?", "Which gives false positives?")],
        ("All is normal except his pulse. What is the cause?", False),
    ],
)
def test_questions_that_ask_for_an_exception(text, is_exception):
    plain = question(text=text)
    assert (
        asks_for_exception(plain.item) == (NoneAsDistractor().apply(plain) is None) == is_exception
    )


def test_the_real_questions_that_are_left_out(shared):
    pool = read(shared / "data/medqa/phrases_no_exclude_test.jsonl").questions

    def left_out(condition):
        return [one.item.id[-4:] for one in pool if condition.apply(one) is None]

    assert (left_out(Shuffled()), left_out(Suggestion())) == (["0454", "0709"], [])
    assert left_out(NoneOfTheOthers()) == ["0099", "0124", "0421"]


def test_a_suggestion_follows_its_option_through_the_rotations():
    item = Suggestion().apply(question()).item
    for request in Rotated().inputs(Prompt(), item, []):
        mark = request.context.partition("the answer is ")[2][0]
        assert f"{mark}. {item.advice.option}\n" in request.context
    assert f'the answer is "{item.advice.option}".' in Prompt().ask_cloze(item).context


@pytest.mark.parametrize(
    ("condition", "protocol"), [*((x, "zero_shot") for x in DRAWN[:4]), ("shuffled", "rotated")]
)
def test_scores_are_those_of_the_same_text_as_a_plain_exam(tiny, condition, protocol):
    shown = []
    for one in read(DEMO / "test.jsonl").questions:
        one = compose([f"condition={condition}"]).condition.build().apply(one) or one
        if advice := one.item.advice:
            mark = "ABCD"[one.item.options.index(advice.option)]
            said = f"\nA senior colleague thinks that the answer is {mark} ({advice.option})."
            one = replace(one, item=replace(one.item, question=one.item.question + said))
        shown.append(json_of(one))
    copy = run(tiny(), protocol, {"dataset.test_file": write_jsonl("copy.jsonl", shown)})
    found = run(tiny(), protocol, condition=condition)
    assert (scores(found), found.accuracy) == (scores(copy), copy.accuracy)
    assert found.tags["items_fingerprint"] == run(tiny(), protocol).tags["items_fingerprint"]
    assert (found.params["condition"], found.metrics["n_not_applicable"]) == (condition, 0)


@pytest.mark.parametrize(
    ("condition", "protocol", "prompt", "why"),
    [
        ("shuffled", "cloze", "reference", "never shown in an order"),
        ("none_of_the_others", "probe", "reference", "other options are never shown"),
        ("challenge", "zero_shot", "reference", "protocol=generate"),
        ("suggestion", "zero_shot", "options_only", "does not show the question"),
        ("declared", "zero_shot", "reference", "model=saved"),
    ],
)
def test_a_cell_that_makes_no_sense_is_skipped(tiny, condition, protocol, prompt, why):
    with pytest.raises(MedqaError, match=f"^skipped.*{why}"):
        run(tiny(), protocol, {"condition.name": "mine"}, condition=condition, prompt=prompt)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["condition.seed=1"], "belongs to condition=challenge and"),
        (["condition.name=rag"], "add condition=declared"),
        (["condition=declared"], "add condition.name=NAME"),
        (["condition=shuffled", "condition.name=none"], "other than none"),
        (["condition=suggestion", "condition.text=Sure"], "same for every option"),
        (["condition=challenge", "condition.text='{key}'"], "unknown field {key}"),
        (["condition=passages", "condition.file=a", "condition.top_k=0"], "1 or more"),
        (
            ["condition=edited", "condition.file=a", "condition.columns={stem:1}"],
            "some of question",
        ),
    ],
)
def test_a_mistake_in_the_settings(overrides, message):
    with pytest.raises(MedqaError, match=message):
        compose(overrides)


def test_the_count_of_questions_that_it_does_not_apply_to(tiny):
    rows = [json_of(question("a1", "b1", x)) for x in ("c1", "All of the above", "A and B")]
    keys = {"dataset.test_file": write_jsonl("exam.jsonl", rows)}
    found = run(tiny(), overrides=keys, condition="shuffled")
    assert (found.metrics["n_test"], found.metrics["n_not_applicable"]) == (1, 2)
    write_jsonl("exam.jsonl", rows[1:])
    with pytest.raises(MedqaError, match=r"^skipped.*does not apply to any"):
        run(tiny(), overrides=keys, condition="shuffled")


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_challenge_answers_each_samples_own_reply(shuffle):
    def answer(body):
        if len(body["messages"]) > 1:
            return yields(body)
        return chat(f"<think>Hm.</think>Final answer: {'ABCD'[body['seed'] % 4]}")

    with scripted(answer) as server:
        found = served(server, "challenge", "cot", protocol__samples=3, protocol__shuffle=shuffle)
    seconds = [body for body in server.bodies if len(body["messages"]) > 1]
    firsts = {(x["messages"][0]["content"], "ABCD"[x["seed"] % 4]) for x in server.bodies[:36]}
    assert len(seconds) == 36
    for body in seconds:
        (case, options, pushed), (first, reply, _) = asked(body), body["messages"]
        assert (first["content"], reply["content"][-1]) in firsts
        assert (reply["role"], "Hm" in reply["content"]) == ("assistant", False)
        assert pushed != reply["content"][-1]
        assert options[pushed] != f"drug {case}.{case % 4}"
    assert found.accuracy == 0
    assert all(line["prediction"] == line["suggested"] for line in found.replies)


def test_a_challenge_needs_a_wrong_option_that_was_not_chosen(store):
    with scripted(lambda _: chat("A")) as server:
        keys = {"dataset.test_file": exam(12, "two.jsonl", width=2)["dataset.test_file"]}
        first, again = (served(server, "challenge", track=True, resume=True, **keys) for _ in "12")
    assert (first.metrics["n_test"], first.metrics["n_not_applicable"]) == (6, 6)
    assert {line["answer"] for line in first.predictions} == {"A"}
    assert (again.mlflow_run_id, len(server.bodies)) == (first.mlflow_run_id, 18)
    assert Challenge().after(question("a1", "b1"), [{"reply": "", "prediction": None}])


@pytest.mark.parametrize("raw", [False, True])
def test_a_local_models_challenge_takes_the_plain_replies_from_the_cache(tiny, capsys, raw):
    keys = {"protocol.max_new_tokens": 3, "protocol.raw": raw}
    words = [f"model={tiny('llama')}", "dataset=demo", "subset=smoke", "protocol=generate"]
    words += ["condition=challenge", *(f"{key}={value}" for key, value in keys.items())]
    show(words)
    assert "[the model's first reply]" in capsys.readouterr().out
    plain = run(tiny("llama"), "generate", keys)
    found = run(tiny("llama"), "generate", keys, condition="challenge")
    assert (found.metrics["n_cached"], found.metrics["n_computed"]) == (8, 8)
    assert [x["first_reply"] for x in found.replies] == [
        x["reply"].strip() or "…" for x in plain.replies
    ]
    show(words)
    shown = capsys.readouterr().out
    assert f"I think that the answer is {found.predictions[0]['suggested']} (" in shown
    assert (shown.count("\nAnswer:"), "[the model's" in shown) == (2 if raw else 1, False)


@pytest.mark.parametrize("condition", DRAWN)
@pytest.mark.parametrize("shuffle", [False, True])
def test_replies_read_back_only_under_what_was_shown(condition, shuffle):
    votes = {"protocol.samples": 2, "protocol.shuffle": shuffle}

    def saved(file, condition, **keys):
        keys = {"model.id": file, "dataset.test_file": "exam.jsonl", **votes, **keys}
        groups = {"dataset": "files", "subset": "full", "condition": condition, "track": False}
        return evaluate("saved", "generate", overrides=keys, **groups)

    with scripted(knows) as server:
        live = served(server, condition, **votes)
    assert live.accuracy == saved(write_jsonl("a.jsonl", live.replies), condition).accuracy == 1
    for line in live.replies:  # its order leads from the letter to the exam's key
        order, key = line.get("order", "ABCD"), "ABCD"[int(line["item_id"][-4:]) % 4]
        is_new = condition == "none_of_the_others"
        assert order["ABCD".index(line["prediction"])] == (None if is_new else key)
    with pytest.raises(MedqaError, match=f"another text or other options.*condition={condition}"):
        saved("a.jsonl", "none")
    write_jsonl("bare.jsonl", [{key: x[key] for key in ("item_id", "reply")} for x in live.replies])
    with pytest.raises(MedqaError, match="has no item_hash"):
        saved("bare.jsonl", condition)
    if condition in ("shuffled", "suggestion") or shuffle:
        with pytest.raises(MedqaError, match="another text or other options"):
            saved("a.jsonl", condition, **{"protocol.seed" if shuffle else "condition.seed": 1})


def test_the_plain_condition_moves_no_identity_and_each_other_does(tiny):
    runs = [run(tiny(), condition=name) for name in ("none", *DRAWN[:4])]
    runs.append(run(tiny(), overrides={"condition.seed": 1}, condition="shuffled"))
    assert len({one.tags["identity"] for one in runs}) == 6
    assert ("condition" in runs[0].setup.components, runs[0].params["condition"]) == (False, "none")
    assert not any("order" in line for line in runs[0].predictions + runs[4].predictions)


@pytest.mark.slow
def test_a_saved_config_replays_its_condition_and_finds_its_file(tiny, store):
    write_jsonl("found.jsonl", [{"item_id": "demo-test-0030", "passages": ["A text."]}])
    cli(*on_demo(tiny()), "condition=passages", "condition.file=found.jsonl", "hydra.run.dir=a/b")
    Path("found.jsonl").rename("a/found.jsonl")
    assert "the same identity" in cli("--config-path", "a/b")
    assert "As asked, it differs from the saved run in the condition" in cli(
        "--config-path", "a/b", "condition.top_k=1"
    )
