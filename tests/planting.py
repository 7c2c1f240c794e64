"""Copies of exam questions as training data holds them. The benchmark uses these too."""

import re
import unicodedata

UNITS = [
    (r"(\d+(?:\.\d+)?) ?°C \((\d+(?:\.\d+)?) ?°F\)", r"\2 degrees Fahrenheit"),
    (r"(\d+(?:\.\d+)?) ?°F \((\d+(?:\.\d+)?) ?°C\)", r"\2 C"),
    (r"(\d+)(?:\.\d+)? mg/dL", r"\g<1>0 mmol/l"),
    (r"mEq/L", "mmol/L"),
    (r"mm Hg|mmHg", "torr"),
    (r"/min", " per minute"),
    (r"/mm\^?3", " per microliter"),
    (r"-year-old", " y.o."),
]


def exact(question, rng):
    """In another case, spacing and Unicode form."""
    text = rng.choice([str.upper, str.lower, str])(question)
    text = re.sub(" ", lambda _: rng.choice([" "] * 9 + ["\n", "  ", "\u00a0"]), text)
    return unicodedata.normalize(rng.choice(["NFC", "NFD", "NFKC"]), text)


def near(question, rng, rate=0.05):
    """With other units and punctuation, and this share of its words changed or dropped."""
    for unit, other in UNITS:
        question = re.sub(unit, other, question)
    words = re.sub(r"[^\w\s]", lambda _: rng.choice(["", " ", ";"]), question).split()
    for place in rng.sample(range(len(words)), max(1, round(len(words) * rate))):
        words[place] = rng.choice(["", "notable", "the", "subject"])
    return " ".join(words)


def as_chat(question, options, rng):
    shuffled = rng.sample(list(options), len(options))
    asked = "\n".join(["Answer this.", question, *(f"({n}) {x}" for n, x in enumerate(shuffled))])
    turns = [("system", "Be brief."), ("user", asked), ("assistant", shuffled[0])]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}
