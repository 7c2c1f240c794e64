"""The public names for a back end or a protocol of your own."""

from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import EMBED, SCORE, Embedding, Likelihoods, ModelInfo
from medqa_exp.prompts import Prompt, Request

__all__ = [
    "EMBED",
    "SCORE",
    "Embedding",
    "Item",
    "Likelihoods",
    "ModelInfo",
    "Prompt",
    "Question",
    "Request",
    "Scored",
]
