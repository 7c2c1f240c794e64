"""Search training data for the test questions, word for word and nearly so."""

import argparse
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shlex import quote
from typing import Any

from joblib import cpu_count

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.escaping import RowWriter
from medqa_exp.base.process import interrupts_raise
from medqa_exp.base.progress import progress
from medqa_exp.cli.terminal import command, say, show_table, spelled
from medqa_exp.config.checks import check_encoding
from medqa_exp.config.compose import compose
from medqa_exp.config.overrides import keys_of
from medqa_exp.contamination.copies import Hit, strength
from medqa_exp.contamination.corpus import pieces
from medqa_exp.contamination.files import listed, open_corpus
from medqa_exp.contamination.leaks import COLUMNS, Findings, search
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TESTED, Item, item_hash

_MOST_SHOWN = 10
_SHORT_BYTES = 50


def _parsed(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("medqa-exp leaks", description=__doc__)
    parser.add_argument(
        "corpus", nargs="+", help="files and folders; then any settings: dataset=demo ..."
    )
    parser.add_argument("--out", type=Path, required=True, help="a CSV with a row a question")
    parser.add_argument("--hits", type=Path, help="also a CSV with a row for every copy")
    parser.add_argument("--encoding", help="of the files that are not UTF-8")
    parser.add_argument("--workers", type=int, default=cpu_count(), help="default: all cores")
    parser.add_argument("--config-dir", help="a folder of your own YAML files")
    arguments = parser.parse_intermixed_args(words)
    given = arguments.corpus  # a partition's folder may be called lang=en
    arguments.settings = [x for x in given if re.match(r"\+*[\w.]+=", x) and not Path(x).exists()]
    arguments.corpus = [Path(x).expanduser() for x in given if x not in arguments.settings]
    if not arguments.corpus or arguments.workers < 1:
        parser.error("it needs a file or a folder to search, and at least one worker")
    return arguments


def main(words: Sequence[str]) -> None:
    arguments = _parsed(words)
    with command(), interrupts_raise():
        logging.basicConfig(format="Warning: %(message)s")
        check_encoding("--encoding", arguments.encoding)
        items, outputs = _questions(arguments), [x for x in (arguments.out, arguments.hits) if x]
        targets = {path.expanduser().resolve() for path in outputs}
        corpus = open_corpus(arguments.corpus, arguments.encoding)
        files = [x for x in corpus.files if x.path.resolve() not in targets or not _is_ours(x.path)]
        if len(targets) < len(outputs) or targets & {file.path.resolve() for file in files}:
            raise MedqaError("--out and --hits must be two files, and no part of the corpus.")
        with ExitStack() as drafts:
            out, *every = (drafts.enter_context(_table(path)) for path in outputs)
            tally = _Tally(items, every)
            with progress("Searching") as advance:
                stream = (piece for file in files for piece in pieces(file))
                for found in search(items, stream, arguments.workers):
                    tally.add(found)
                    advance(1)
            if not tally.n_chars:
                raise MedqaError("The corpus holds no text, so nothing was searched.")
            out.write([*COLUMNS, "copies", "item_hash"])
            for place, item in enumerate(items):
                out.write(
                    [*_row(item, tally.best.get(place)), tally.copies[place], item_hash(item)]
                )
        _show(tally, len(files), corpus.left_out, arguments.out)


def _questions(arguments: argparse.Namespace) -> list[Item]:
    for key in keys_of(arguments.settings):
        if key.partition(".")[0] != "dataset" and key != "subset.pool":
            raise MedqaError(
                f"{key} would have no effect: leaks searches for a whole pool, and takes only "
                "dataset settings and subset.pool. If it is a path, it does not exist."
            )
    settings = compose(arguments.settings, arguments.config_dir)
    pool = open_pool(settings.dataset, TESTED[settings.subset.pool], Path.cwd())
    return [question.item for question in pool.questions]


def _is_ours(path: Path) -> bool:
    """An earlier search may have left its table in the corpus's folder."""
    with path.open("rb") as file:
        return file.read(100).startswith(",".join(COLUMNS).encode())


@contextmanager
def _table(path: Path) -> Iterator[RowWriter]:
    """Opened before the search, and put in place only if that ends well."""
    path = path.expanduser()
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield RowWriter(file)
        draft.replace(path)
    except OSError as error:
        raise MedqaError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()


class _Tally:
    """Each question's strongest copy, and their number. `tables` get every copy."""

    def __init__(self, items: Sequence[Item], tables: Sequence[RowWriter]) -> None:
        self.items, self._tables, self.n_chars = items, tables, 0
        self.best, self.copies = dict[int, Hit](), Counter[int]()
        self.doubts: dict[str, Counter[str]] = defaultdict(Counter)
        for table in tables:
            table.write([*COLUMNS, "item_hash"])

    def add(self, found: Findings) -> None:
        self.n_chars += found.n_chars
        for kind, count in (+found.doubts).items():
            self.doubts[kind][found.file] += count
        for hit in found.hits:
            self.copies[hit.question] += 1
            self.best[hit.question] = max(self.best.get(hit.question, hit), hit, key=strength)
            for table in self._tables:
                item = self.items[hit.question]
                table.write([*_row(item, hit), item_hash(item)])


def _row(item: Item, hit: Hit | None) -> list[Any]:
    if hit is None:
        return [item.id, "none", "", "", ""]
    return [item.id, hit.leak, hit.file, hit.record, f"{hit.share:.2f}"]


def _show(tally: _Tally, n_files: int, left_out: Sequence[Path], out: Path) -> None:
    items, kinds = tally.items, Counter(hit.leak for hit in tally.best.values())
    files = "one file" if n_files == 1 else f"{n_files:,} files"
    say(
        f"Of {len(items):,} questions, {kinds['exact']:,} are exact leaks and {kinds['near']:,} "
        f"near ones, in {tally.n_chars:,} characters of {files}.",
        "bold",
    )
    if leaked := sorted(tally.best):
        say()
        rows = (_row(items[place], tally.best[place]) for place in leaked[:_MOST_SHOWN])
        show_table(COLUMNS, (list(map(str, row)) for row in rows))
        if len(leaked) > _MOST_SHOWN:
            say(f"and {len(leaked) - _MOST_SHOWN:,} more")
        say()
    if left_out:
        say(f"Not searched, as hidden files or media: {listed(list(map(str, left_out)))}.")
    for warning in _warnings(tally):
        say(f"Warning: {warning}", "yellow", stderr=True)
    say(f"Wrote {out}. For accuracy without them: {spelled('report')} --slices {quote(str(out))}")
    say("A paraphrase or a translation is not found, nor what a base model was trained on.", "dim")


def _warnings(tally: _Tally) -> Iterator[str]:
    if files := tally.doubts["encoding"]:
        yield f"{listed(list(files))}: bytes that are not UTF-8 were passed over."
    if files := tally.doubts["json"]:
        count = files.total()
        yield f"{listed(list(files))}: {count:,} lines are not JSON, and were searched as text."
    texts = [tally.items[place].question for place, x in tally.best.items() if x.leak == "exact"]
    if short := sum(len(text.encode()) < _SHORT_BYTES for text in texts):
        yield f"{short:,} exact leaks are very short questions, which may stand there by chance."
