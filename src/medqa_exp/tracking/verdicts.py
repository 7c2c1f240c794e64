"""A sweep's verdict in MLflow's descriptions, since its UI cannot say whether a lead is real."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from medqa_exp.base.errors import redact
from medqa_exp.base.escaping import markdown_text
from medqa_exp.base.ordering import grouped
from medqa_exp.setup import LONGEST_VALUE
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store

_OURS = re.compile(r"\*\*Verdict:\*\* (?:(?!\*\*).)*?`medqa-exp report --sweep [^`\n]*`", re.DOTALL)
_LONGEST = 2500  # characters, which leave the rest of a description its room


def publish(
    store: Store, results: Sequence[Result], sweep: str, verdicts: Mapping[str, str]
) -> None:
    """`verdicts` are by the questions' fingerprint. A run gets that of its own questions."""
    logged = [x for x in results if x.status == "finished" and x.mlflow_run_id]
    logged = [x for x in logged if x.setup["exam"].fingerprint in verdicts]
    for same in grouped(logged, lambda result: result.config["tracking"]["experiment"]):
        own = {x.mlflow_run_id or "": verdicts[x.setup["exam"].fingerprint] for x in same}
        store.describe(
            same[0].config["tracking"]["experiment"],
            partial(_with_verdict, sweep, list(dict.fromkeys(own.values()))),
            {run: partial(_with_verdict, sweep, [verdict]) for run, verdict in own.items()},
        )


def _with_verdict(sweep: str, verdicts: Sequence[str], description: str) -> str:
    """In place of an earlier one. The UI shows one line, so the verdict comes first in it.

    Whatever else stands there, a user may have written.
    """
    said = "\n\n".join(map(markdown_text, verdicts))
    said = said if len(said) <= _LONGEST else f"{said[:_LONGEST]}…"
    ours = redact(
        f"**Verdict:** {said} Overlapping intervals are no tie. For the paired tests of this "
        f"sweep: `medqa-exp report --sweep {sweep}`"
    )
    whole, count = _OURS.subn(lambda _: ours, description, count=1)
    whole = whole if count else f"{description}\n\n{ours}".strip()
    return whole if len(whole) <= LONGEST_VALUE else description
