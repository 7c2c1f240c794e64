"""A served model beside lm-eval and Inspect. The server is the tests' scripted one."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from comparing import Bench, questions, raw_scores, reply_requests
from measuring import report, report_machine

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted_server import chat, scripted

N_TEST, AT_ONCE, SECONDS, REPEATS = 1273, 64, 0.2, 3
PEERS = {
    "lm-eval": {"contender": "lm_eval_served", "indexes_tasks": True},  # as its command does
    "lm-eval without its index of tasks": {"contender": "lm_eval_served", "indexes_tasks": False},
    "Inspect": {"contender": "inspect_served"},
}


def run(server, protocol, n_test):
    keys = "model.id=m", f"model.base_url={server.url}", f"model.concurrency={AT_ONCE}"
    return BENCH.first_run("openai", protocol, n_test, *keys)


def replies():
    def answer(_body):
        time.sleep(SECONDS)
        found = chat("Final answer: B", role="assistant")
        found["choices"][0]["index"], found["usage"]["total_tokens"] = 0, 53
        return found | {"id": "1", "object": "chat.completion", "created": 0}

    pairs = zip(reply_requests("cot", N_TEST, []), questions(N_TEST).test, strict=True)
    inputs = [{"text": one["text"], "answer": "ABCD"[x.answer]} for one, x in pairs]
    seconds = {name: [] for name in ("medqa_exp", *PEERS)}
    with scripted(answer) as server:
        run(server, "cot", 1)  # makes the tracking store
        job = {"id": "m", "url": server.url, "inputs": inputs, "batch_sizes": [AT_ONCE]}
        for _ in range(REPEATS):
            measured, result = run(server, "cot", N_TEST)
            seconds["medqa_exp"].append(measured.seconds)
            for peer, contender in PEERS.items():
                measured, found = BENCH.work_on(job | contender)
                seconds[peer].append(measured.seconds)
                if not np.isclose(found["values"], result.metrics["accuracy"]):
                    sys.exit(f"{peer} gives another accuracy, so a ratio would mean nothing.")
    ours, *theirs = map(statistics.median, seconds.values())
    report(
        f"{N_TEST} questions, {AT_ONCE} at once at {SECONDS} s each, whole process",
        f"{ours:.1f} s, of which requests take {result.metrics['seconds_model']:.1f} s and could "
        f"take {N_TEST * SECONDS / AT_ONCE:.1f} s; "
        + "; ".join(
            f"{name} {x:.1f} s: {x / ours:.2f}x" for name, x in zip(PEERS, theirs, strict=True)
        ),
    )


def letters():
    """Both servers answer from one small random network."""
    from scoring_servers import choosing, echoing
    from tiny_models import Plain, save_model

    plain, found = Plain(save_model(BENCH.scratch / "tiny", max_position_embeddings=4096)), []
    for answer in (choosing(plain), echoing(plain)):
        with scripted(answer) as server:
            found.append((raw_scores(run(server, "zero_shot", N_TEST)[1]), len(server.bodies)))
    (chosen, few), (echoed, many) = found
    report(
        f"letter likelihoods, {N_TEST} questions",
        f"{few / N_TEST:.2f} requests a question with chosen tokens, and {many / N_TEST:.2f} "
        f"with echoes; values within {np.abs(chosen - echoed).max():.0e}",
    )


ROWS = {"replies": replies, "letters": letters}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        BENCH = Bench(Path(scratch))
        report_machine()
        for name in [x for x in sys.argv[1:] if "=" not in x] or ROWS:
            ROWS[name]()
