"""`medqa-exp` and `python -m medqa_exp`: a command by its name, and otherwise a run."""

import sys
from importlib import import_module
from pathlib import Path

COMMANDS = {
    "report": "who leads, whether a difference is real, and where the errors lie",
    "show": "the exact text that a model reads for a question, and what the runs answered",
    "review": "a blind sample of a judged run's replies, for a person to grade",
    "gap": "what two printed accuracies can and cannot show",
    "check": "how a question file is understood",
    "leaks": "search training data for the test questions",
    "sync": "log results that did not reach MLflow",
}


def main() -> None:
    words = sys.argv[1:]
    # As `python -m` does, so that a user's own classes and metrics are found.
    if not sys.flags.safe_path and str(Path.cwd()) not in sys.path and _may_import_here(words):
        sys.path.insert(0, str(Path.cwd()))
    command = words.pop(0) if words and words[0] in COMMANDS else "run"
    import_module(f"medqa_exp.cli.{command}").main(words)


def _may_import_here(words: list[str]) -> bool:
    """The folder of a saved run may be a stranger's, with a module named like a library."""
    is_replay = any(word.startswith(("--config-p", "-cp")) for word in words)
    return not is_replay or any("._target_=" in x or "metric.functions" in x for x in words)
