"""What one sentence says of a dataset that it names. Only a plain statement is a firm one."""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import partial

any_case = partial(re.compile, flags=re.IGNORECASE)


class Claim(Enum):
    TRAINED = auto()  # this model, or its base, was trained on it
    DENIED = auto()  # it was not
    UNRELATED = auto()  # a score, another model, a citation: nothing about this model's training
    UNCLEAR = auto()  # it may have been


_VERB = (
    r"(?:\w+-?)?train(?:ed|ing|s)?|fine[- ]?tun\w+|(?:\w+-)?tun(?:ed|ing)|sft|dpo|grpo|distill\w*"
)
_DATA = r"data(?:sets?)?|sets?|corp(?:us|ora)|mix(?:ture)?|sources?|examples|material"
TRAINING = any_case(rf"\b(?:{_VERB})\b(?P<data>(?: \w+)? (?:{_DATA})\b)?")
EVALUATION = any_case(
    r"\b(?:evaluat|eval\b|accura|scor(?:e|ing)|achiev|result(?:s|ed)?\b|test(?:ed|ing)\b|assess"
    r"|(?:out)?perform(?:s|ance|ing)|benchmarked|leaderboard|\w+[- ]shot\b|report(ed)?\b"
    r"|attain|reach|beat|exceed|improve|gains?\b|state[- ]of[- ]the[- ]art|sota\b|best\b|metric"
    r"|measur|surpass|rais|boost|(?:does|do|did) (?:well|better)|try\b|validated|test on\b)"
)
# Unlike in "trained on lab results and MedQA", the name is what that word is about.
_EVALUATES_IT = any_case(
    rf"{EVALUATION.pattern}\w*(\W*(the )?$|.*(\b(on|in|across|at|using|with|for|includ\w+)\b|:))"
)
_ONLY_TESTS = any_case(
    r"(^\W*|\b(used|kept|serves?|only)( \w+)? )(for|to|as|in)( an?| the)? (eval|test|bench|valid)"
    r"|^\W*(accuracy|scores?|results?|performance)\b"
)
SCORE = re.compile(r"(?<![\w.-])\d{1,3}(\.\d+ ?%?| ?%)(?![\w.]*\w)")
_LINK = any_case(
    r"\b(on|with|using|from|over|use[sd]?|includ\w+|contain\w*|consist\w*|compris\w+)\b|:"
)
_ANOTHER_ON = any_case(r"\bon\b.*(?<!\band)(?<!,)(?<!then)(?<!also)(?<!later)(?<!ly)(?<! as) on\b")
_A_MODEL_DOES = any_case(r"^\W*(models?|versions?|checkpoints?|adapters?) (is|are|was|has|can)\b")
_NOT_ITS_DATA = any_case(
    r"\b(for|to|but|while|whereas|unlike|similar|resembl\w+|inspired|style|format|is|was|were)\b"
)
_LOOKALIKE = any_case(r"^\W?(style|like|format)\b")
_HEDGE = any_case(r"\b(may|might|possibl[ey]|perhaps|likely|probably|unclear|whether|rule out)\b")
_SUGGESTION = any_case(r"\b(can|could|should|will|plans?|future|you|how to|recommend\w*|^to)\b")
_NEGATED = any_case(
    r"(\b(not(?! only)|never|no|without|neither|nor)|n't)\W+(\w+\W+){0,3}$|^\W*none\b"
)
_LEFT_OUT = any_case(
    r"\b(not(?! only| limited)|never|no|none|n(either|or)|except|other than|rather than"
    r"|instead of|without|exclud\w+|omit\w*|h[eo]ld(ing)?[- ]out|(filter\w*|left|leav\w+) out"
    r"|against|overlap\w*"
    r"|remov\w+(?! (\w+ ){1,3}from\W*$))\b"  # "removed duplicates from" a dataset still uses it
)
_ONLY_NAMES = re.compile(
    r"(\W|\b([A-Z][\w-]*|and|n?or|the|any|all|on|of|from|with|such|as|like|use|includ\w+|contain"
    r"|questions?|data|test|sets?|benchmarks?)\b)*+"
)
_WAS_LEFT_OUT = any_case(
    r"\b(was|were|is|are|been|has|have)(n't| (\w+ly )?(not|never|excluded|removed|omitted|withheld"
    r"|reserved|(held|left|filtered|kept)[- ]out))\b"
)
_WAS_USED = any_case(
    r"\b((was|were|is|are|been) (\w+ )?(used|included|added|mixed|part|among|in)|serve[sd] as"
    rf"|makes? up|forms?)\b[^,]{{0,30}}?\b(?:{_VERB})\b"
)
_FOR_TRAINING = any_case(rf"\b(for|during|in|to|as)( \w+)? (?:{_VERB})\b")
_ITS_TRAIN_SPLIT = any_case(r"\b(its|their|same|respective|corresponding)( \w+)? train")
_HELD_OUT_PART = any_case(r"\b(test|dev|validation|evaluation) (set|split|question|data|item|part)")

_OTHERS = any_case(
    r"\b(cop(y|ies) of \S+|baselines?|rivals?|competit\w+|comparison|compared|unlike|whereas|each"
    r"|their|models such as"
    r"|(separate|other|another|prior|previous|existing|many|most|some"
    r"|larger|bigger|leading|strongest) (\w+ )?(models?|versions?"
    r"|variants?|cop(y|ies)|work|systems|llms)( of \S+)?)\b"
)
_SELF = any_case(r"\b((this|the|our) (model|checkpoint|adapter)|these weights|ours?|its?|we|i)\b")
_BASE = any_case(r"\b(base|based on|built (up)?on|derived from|starts? from|initiali[sz]ed from)\b")
_IS_A = any_case(
    r"^\W*((this|the|our|it)\b[\w ]{0,20}?|(?P<name>\S+)) (is|are|contains) (an?|the)\b"
)
_NO_SUBJECT = any_case(
    r"(\W|\b(after|by|during|then|also|first|further|\w+ly|the|model|network|weights|was|were|is"
    rf"|has|been|not|never|none|of|to|you|can|instruction|supervised|q?lora|{_VERB}|{_DATA})\b)*+"
)
_RELATIVE = any_case(r"\b(which|that|who|whose|than)\b")
_AUXILIARY = any_case(r"\b(was|were|is|are|has|have|had)\b")
# Such as Owl-7B or GPT4, and a capitalised word that is the subject or opens no sentence.
NAME = re.compile(
    r"\b(?!(?:Q?LoRA|SFT|DPO|RL|LLM|PEFT|This|That|It|Model|Training|I)\b)[A-Z]"
    r"(?:\w*[-\dA-Z][\w.-]*\b|\w+(?=(?:'s)? (?:was|is|has|train))|(?<=[\w,] .)\w+)"
)


def claim_of(before: str, after: str, own: Collection[str], *, in_results: bool) -> Claim | None:
    """Judge a sentence by its text on both sides of the dataset's name. None if it does not say.

    `own` has the model's names, in lower case.
    """
    before = re.sub(r"\([^()]*\)", "", before)
    training = _training_verb(before)
    speaks_of_training = TRAINING.search(f"{before} {after}")
    if _HEDGE.search(f"{before} {after}") and speaks_of_training:
        return Claim.UNCLEAR
    if training and not _ONLY_TESTS.match(after):
        return _trained(before[: training.start()], training, after, own, in_results)
    if denial := _denial(before, after):
        if speaks_of_training:
            return denial
        if denial is not Claim.UNCLEAR:
            return Claim.UNRELATED
    uses_it = re.search(r"\bus(e|ing)", before)
    if _WAS_USED.search(after) or (uses_it and _FOR_TRAINING.search(after)):
        is_plain = not (in_results or _OTHERS.search(f"{before} {after}"))
        return Claim.TRAINED if is_plain else Claim.UNCLEAR
    if _EVALUATES_IT.search(before) or _ONLY_TESTS.search(after):
        return Claim.UNCLEAR if _ITS_TRAIN_SPLIT.search(after) else Claim.UNRELATED
    return None


def _training_verb(before: str) -> re.Match[str] | None:
    """Find the word for training that has the dataset as its object, if there is one."""
    for found in reversed(list(TRAINING.finditer(before))):
        between = re.sub(r"^(,| and| &) (evaluated|tested|validated)", "", before[found.end() :])
        if _EVALUATES_IT.search(between):
            return None
        if (found["data"] or _LINK.search(between)) and not _A_MODEL_DOES.search(between):
            return found
    return None


def _trained(
    subject: str, training: re.Match[str], after: str, own: Collection[str], in_results: bool
) -> Claim:
    between = training.string[training.end() :]
    if re.search(r"\b(and|but)( then| also| was)* $", subject):  # a second verb of one subject
        subject = " ".join(subject.split()[:2]) + " "
    whose = _by_subject(subject, own, in_results)
    if whose is Claim.UNCLEAR and not _SELF.search(after) and _OTHERS.search(after):
        return Claim.UNRELATED  # as in "Hawk, trained on MedQA, is the strongest baseline"
    if whose is not Claim.TRAINED:
        return whose
    if denial := _denial(between, after[:40], is_negated=bool(_NEGATED.search(subject))):
        return denial
    if _SUGGESTION.search(subject):
        return Claim.UNRELATED
    if _OTHERS.search(between):  # as in "we tune each model on each task"
        return Claim.UNRELATED if in_results else Claim.UNCLEAR
    links = list(_LINK.finditer(between))
    rest = between[links[-1].end() :] if links else ""
    is_unclear = _NOT_ITS_DATA.search(rest) or _ANOTHER_ON.search(between)
    if is_unclear or _LOOKALIKE.search(after) or (in_results and _lists_models(between, own)):
        return Claim.UNRELATED if in_results and not is_unclear else Claim.UNCLEAR
    return Claim.TRAINED


def _by_subject(subject: str, own: Collection[str], in_results: bool) -> Claim:
    """Return TRAINED if the subject is this model, and UNRELATED if it is clearly another."""
    is_a = _IS_A.search(subject)
    if is_a and not _RELATIVE.search(subject) and (is_a["name"] or "").lower() in ("", *own):
        return Claim.TRAINED
    others = [found.span() for found in _OTHERS.finditer(subject)]
    names = [(x.end(), x[0].lower() in own) for x in NAME.finditer(subject)]
    ours = [x.end() for x in _SELF.finditer(subject)] + [end for end, is_own in names if is_own]
    theirs = [end for _, end in others] + [end for end, is_own in names if not is_own]
    if max(ours, default=0) > max(theirs, default=0):
        return Claim.TRAINED
    if _BASE.search(subject) and not others:
        return Claim.TRAINED
    if others or (theirs and EVALUATION.search(subject)):
        return Claim.UNRELATED
    if in_results:
        is_rival = theirs or re.search(r"\bmodels\b", subject)
        return Claim.UNRELATED if is_rival else Claim.UNCLEAR
    if re.search(r"\b(version|variant|sibling|teacher)s?\b", subject):
        return Claim.UNCLEAR
    if re.match(r"\W*An? ", subject) and not _AUXILIARY.search(subject):  # "A LoRA adapter, ..."
        return Claim.TRAINED
    return Claim.TRAINED if _NO_SUBJECT.fullmatch(subject) else Claim.UNCLEAR


def _lists_models(between: str, own: Collection[str]) -> bool:
    trained = _LINK.split(between)[0]
    return any(name.lower() not in own for name in NAME.findall(trained))


def _denial(before: str, after: str, *, is_negated: bool = False) -> Claim | None:
    """Judge a denial. That the test questions were left out says nothing of the others."""
    if not is_negated and not _WAS_LEFT_OUT.search(after):
        if not (words := list(_LEFT_OUT.finditer(before))):
            return None
        if not _ONLY_NAMES.fullmatch(before[words[-1].end() :]):  # it may deny something else
            return Claim.UNCLEAR
    return Claim.UNRELATED if _HELD_OUT_PART.search(f"{before} {after}") else Claim.DENIED
