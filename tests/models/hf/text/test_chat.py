"""Chat templates that would have another text scored than the one meant."""

import copy
import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from helpers import run, scores
from tiny_models import make_tokenizer

from medqa_exp import MedqaError
from medqa_exp.models.hf.text.tokens import WindowedTokenizer
from medqa_exp.prompts import Request

TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}|{% endfor %}"
INST = (
    "{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %} {{ m.content | trim }}</s>{% endif %}{% endfor %}"
)
EXAMPLE = (("Q1", "B"),)


def read(template, continuation="A", **request):
    tokenizer = copy.deepcopy(make_tokenizer("pieces"))
    tokenizer.chat_template = template
    return WindowedTokenizer(tokenizer, None).request(
        Request("Q2", (continuation,), chat=True, **request)
    )


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_a_processors_template_gets_parts_and_one_start_token(start):
    texts = (
        "{% for x in m.content | selectattr('type', 'equalto', 'text') %}{{ x.text }}{% endfor %}"
    )
    found = read(start + TURNS.replace("{{ m.content }}", texts), system="S")
    assert found.text.endswith("<system>S|<user>Q2|<assistant>")
    assert (found.context[0], found.context.tolist().count(2)) == (2, 1)


def test_the_date_is_fixed():
    text = read("{{ strftime_now('%Y-%m-%d') }} " + TURNS).text
    assert text.startswith("2024-07-26 ")
    assert str(date.today().year) not in text
    computed = "  {% set day = strftime_now('%A, %-m/%d %b %Y') if strftime_now is defined %}\n"
    assert read(computed + "{{ day[:-5] + '.' }}" + TURNS).text.startswith("Friday, 7/26 Jul.<")


@pytest.mark.parametrize(
    ("opening", "ending"),
    [
        ("<think>{{ '\\n' }}", "<think>\n\n</think>\n\n"),
        ("<think>", "<think></think>"),
        ("[THINK]", "[THINK][/THINK]"),
        ("<seed:think>Okay,", "Okay,</seed:think>"),
        ("<think></think>", "<assistant><think></think>"),
        ("</think>", "<assistant></think>"),
        ("{% if enable_thinking %}<think>{% endif %}", "<assistant>"),
    ],
)
def test_a_letter_is_never_scored_inside_a_thinking_block(opening, ending):
    assert read(TURNS + "<assistant>" + opening).text.endswith(ending)


def test_a_question_that_mentions_the_tag_changes_nothing():
    assert read(TURNS + "<assistant>", system="Use <think>").text.endswith("Q2|<assistant>")


def test_a_block_of_unknown_ending_is_refused():
    with pytest.raises(MedqaError, match="thinking block"):
        read(TURNS + "<|begin_of_thought|>")


def test_a_reply_stands_where_the_template_puts_replies():
    channel = TURNS.replace("{{ m.content", "{{ '<final>' if m.role == 'assistant' }}{{ m.content")
    assert read(channel + "<assistant>").text.endswith("Q2|<assistant><final>")


@pytest.mark.parametrize("continuation", ["B", " B"])
@pytest.mark.parametrize(
    "template", [INST, INST.replace("[/INST]", "[/INST] ").replace("%} {{ m", "%}{{ m")]
)
def test_the_letter_is_scored_as_the_examples_show_it(template, continuation):
    found = read(template, continuation, examples=EXAMPLE)
    assert (found.text, found.continuations) == (
        "[INST] Q1 [/INST] B</s>[INST] Q2 [/INST]",
        (" B",),
    )
    shown = make_tokenizer("pieces")("[INST] Q1 [/INST] B", add_special_tokens=False)["input_ids"]
    assert found.targets[0].tolist() == shown[-len(found.targets[0]) :]
    assert read(template).continuations == (" A",)


def test_the_users_spacing_stands_unless_the_examples_lose_it():
    trimming = TURNS.replace("m.content", "m.content | trim") + "<assistant>"
    assert read(trimming, " A").continuations == read(INST, " A").continuations == (" A",)
    assert read(trimming, " A", examples=(("Q1", " B"),)).continuations == ("A",)


@pytest.mark.parametrize(
    ("template", "request_", "message"),
    [
        (
            TURNS.replace("messages", "messages if m.role != 'system'"),
            {"system": "S"},
            "prompt.system.*drops",
        ),
        (
            "{{ raise_exception('No!') if messages[0].role == 'system' }}" + TURNS,
            {"system": "S"},
            "prompt.system.*No!",
        ),
        ("{{ messages[-1].content }}", {"examples": EXAMPLE}, "protocol.shots.*drops"),
        (
            "{{ raise_exception('One!') if messages[2] }}" + TURNS,
            {"examples": EXAMPLE, "system": "S"},
            "protocol.shots.*One!",
        ),
        ("{{ messages[0].role }}", {}, "drops user"),
    ],
)
def test_a_turn_that_would_be_lost_is_refused(template, request_, message):
    with pytest.raises(MedqaError, match=message):
        read(template, **request_)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["chat_template.json", "additional_chat_templates/default.jinja"])
def test_a_template_kept_elsewhere_is_read_and_fingerprinted(tiny, place):
    usual, other = (Path(shutil.copytree(tiny("llama"), name)) for name in ("usual", "other"))
    (other / "chat_template.jinja").unlink()
    (other / place).parent.mkdir(exist_ok=True)
    found = []
    for template in (TURNS + "Reply:", TURNS + "So:"):
        (usual / "chat_template.jinja").write_text(template)
        is_json = place.endswith(".json")
        (other / place).write_text(json.dumps({"chat_template": template}) if is_json else template)
        found.append(scores(run(other, prompt="chat")))
        assert found[-1] == scores(run(usual, prompt="chat"))
    assert not np.allclose(*found, atol=1e-2)
