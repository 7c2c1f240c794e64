"""When most replies say nothing, the set-up is at fault, and an accuracy would mean nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from medqa_exp.base.errors import MedqaError
from medqa_exp.models.capabilities import Reply
from medqa_exp.models.thinking import split_thinking
from medqa_exp.prompts import ReplyRequest

IsSilent = Callable[[Reply, ReplyRequest], bool]
_FIRST, _FEWEST = 20, 3


def are_most(count: int, total: int) -> bool:
    return count >= _FEWEST and 2 * count > total


class Silence:
    """Counts the replies that say nothing, as they arrive. Only first samples count."""

    def __init__(self, requests: Mapping[str, ReplyRequest]) -> None:
        self._requests = {key: x for key, x in requests.items() if x.sample == 0}
        self._first = set(islice(self._requests, _FIRST))
        self.replies: dict[str, Reply] = {}
        self._n_arrived = self._n_silent = self._n_cut_off = 0

    def error_after(self, arrived: Iterable[str], silent: Mapping[str, Reply]) -> MedqaError | None:
        """Count these arrivals, and give the error if most of the run's replies say nothing."""
        self.replies |= silent
        counted = [reply for key, reply in silent.items() if key in self._requests]
        self._n_arrived += sum(key in self._requests for key in arrived)
        self._n_silent += len(counted)
        self._n_cut_off += sum(reply.finish_reason == "length" for reply in counted)
        is_at_fault = (
            are_most(sum(key in self.replies for key in self._first), len(self._first))
            or are_most(self._n_silent, len(self._requests))
            # Empty replies arrive soonest, so only cut-off ones are judged by the first arrivals.
            or are_most(self._n_cut_off, max(self._n_arrived, _FIRST))
        )
        if not is_at_fault:
            return None
        what, fix = self._diagnosis()
        count = f"{self._n_silent} of the first {self._n_arrived} replies"
        return MedqaError(f"{count} {what}, so the run has stopped, with no accuracy. {fix}")

    def _diagnosis(self) -> tuple[str, str]:
        reply = max(self.replies.values(), key=lambda x: x.finish_reason == "length")
        limit = next(iter(self._requests.values())).max_new_tokens
        has_thought = bool(reply.reasoning or split_thinking(reply.text)[0])
        if reply.finish_reason == "length" and (has_thought or not reply.text):
            if (reply.reply_tokens or limit) < limit:
                fix = "See model.max_length, or the server's context length."
                return "filled the window with thinking", fix
            fix = "Raise protocol.max_new_tokens: a reasoning model needs several thousand."
            return f"spent their {limit} tokens on thinking", fix
        if has_thought:
            fix = "On a server, check that its reasoning parser is this model's."
            return "end inside their thinking", fix
        return "are empty", (
            "A base model may write nothing to this prompt: use protocol=zero_shot. On a server, "
            "check its chat template and its reasoning parser."
        )


def refuse_silence(
    requests: Sequence[ReplyRequest], replies: Sequence[Reply], is_silent: IsSilent
) -> None:
    """Raise if most of these replies, which have all arrived, say nothing."""
    keyed = {str(place): request for place, request in enumerate(requests)}
    silent = {key: x for key, x in zip(keyed, replies, strict=True) if is_silent(x, keyed[key])}
    if error := Silence(keyed).error_after(keyed, silent):
        raise error
