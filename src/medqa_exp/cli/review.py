"""Write a blind random sample of a judged run's replies, for a person to grade."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.whole_files import write_whole
from medqa_exp.cli.terminal import command, say, spelled
from medqa_exp.config import reference
from medqa_exp.report.review_sample import judged_run_in, review_sample


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp review", description=__doc__)
    parser.add_argument("folder", type=Path, help="the run's folder, such as outputs/COMMAND/1")
    parser.add_argument("--n", type=int, default=100, help="how many questions (default: 100)")
    parser.add_argument("--out", type=Path, default=Path("sample.csv"), help="the CSV to write")
    parser.add_argument("--seed", type=int, default=reference.SEED, help="for another sample")
    arguments = parser.parse_args(words)
    if arguments.n < 1:
        parser.error("--n must be 1 or more")
    if arguments.out.suffix.lower() != ".csv":
        parser.error("--out must end in .csv. A spreadsheet may then save it as xlsx")
    with command():
        result, out = judged_run_in(arguments.folder.expanduser()), arguments.out.expanduser()
        text, count = review_sample(result, arguments.n, arguments.seed, Path.cwd())
        _write(out, text.encode(errors="replace"))
        rule = "the reply gives the key"
        if "votes" in result.predictions[0]:
            rule = "more of the replies give the key than any other answer"
        say(
            f"Wrote {out}: {count:,} of the {len(result.predictions):,} questions of {result.name}."
            f"\nIn the column right, write yes if {rule}, and otherwise no. Go "
            "from the top, and stop where you like.\nThe file holds the questions' text: check "
            f"their terms before you share it.\nThen: {spelled('report')} --reviews "
            f"{shlex.quote(str(out))}"
        )


def _write(path: Path, content: bytes) -> None:
    try:
        if path.exists() and path.read_bytes() != content:
            raise MedqaError(f"{path} exists, and may hold verdicts. Give --out another name.")
        write_whole({path: content})
    except OSError as error:
        raise MedqaError(f"Cannot write {path}: {error.strerror}. Name another file.") from error
