"""The public names for a back end, a protocol or a condition of your own."""

from medqa_exp.conditions import Asking
from medqa_exp.config.keys import RUNNING, SEED
from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import (
    EMBED,
    GENERATE,
    SCORE,
    Embedding,
    Likelihoods,
    ModelInfo,
    Reply,
)
from medqa_exp.prompts import Prompt, ReplyRequest, Request

__all__ = [
    "EMBED",
    "GENERATE",
    "RUNNING",
    "SCORE",
    "SEED",
    "Asking",
    "Embedding",
    "Item",
    "Likelihoods",
    "ModelInfo",
    "Prompt",
    "Question",
    "Reply",
    "ReplyRequest",
    "Request",
    "Scored",
]
