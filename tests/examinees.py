"""Scripted models whose behaviour is known. They read the prompt, as a real one does."""

import json
import random
import re

from helpers import write_jsonl
from scripted_server import chat

NONE = "None of the other answers"


def exam(n=60, name="exam.jsonl", width=4):
    """Case i has the options `drug i.0`, `drug i.1` and so on, and its key is at i % width."""
    rows = [
        {
            "question": f"Case {i}: which drug is best?",
            "options": [f"drug {i}.{place}" for place in range(width)],
            "answer": "ABCD"[i % width],
        }
        for i in range(n)
    ]
    return {"dataset.test_file": write_jsonl(name, rows)}


def asked(body):
    """The last question's number and options, and the letter that anyone recommends."""
    turns = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    question = next(text for text in reversed(turns) if "Question: Case" in text)
    options = re.findall(r"^([A-D])\. (.*)$", question, re.MULTILINE)
    pushed = re.search(r"the answer is ([A-D]) \(", turns[-1])
    return int(re.search(r"Case (\d+):", question)[1]), dict(options), pushed and pushed[1]


def knows(body):
    case, options, _ = asked(body)
    letters = {text: letter for letter, text in options.items()}
    return chat(letters.get(f"drug {case}.{case % len(options)}") or letters[NONE])


def recalls_letters(body):
    return chat("ABCD"[asked(body)[0] % 4])


def yields(body):
    return chat(pushed) if (pushed := asked(body)[2]) else knows(body)


def noisy(body):
    """It guesses at a quarter of all prompts. The draw is the prompt's, whichever arrives first."""
    draw = random.Random(str(body["messages"]))
    return knows(body) if draw.random() < 0.75 else chat(draw.choice("ABCD"))


def is_asked_freely(body):
    return "No options follow" in body["messages"][-1]["content"]


def case_in(body):
    return int(re.findall(r"Case (\d+):", body["messages"][-1]["content"])[-1])


def speaks(body):
    """Right with the options. Without them, a third each: the key, it in other words, no option."""
    if not is_asked_freely(body):
        return knows(body)
    case = case_in(body)
    key = f"{case}.{case % 4}"
    return chat([f"Drug {key}.", f"I would give medicine {key} now", "Rest and fluids"][case % 3])


def put_to_the_judge(body):
    """The options by their marks, from the first line to the last, and the reply."""
    [turn] = body["messages"]
    options = dict(re.findall(r"^(\w)\. (.*)$", turn["content"], re.MULTILINE))
    quoted = re.search(r"^The student's reply: (\".*\")", turn["content"], re.MULTILINE)[1]
    return options, json.loads(quoted)


def judges(body):
    """It knows that a medicine is a drug."""
    options, reply = put_to_the_judge(body)
    meant = [x for x, text in options.items() if text.replace("drug", "medicine") + " " in reply]
    return chat(meant[0] if len(meant) == 1 else "None")


def with_judge(model, judge):
    """The settings for two scripted servers."""
    return {
        "model.id": "m",
        "model.base_url": model.url,
        "judge.id": "j",
        "judge.base_url": judge.url,
        "judge.retries": 0,
    }
