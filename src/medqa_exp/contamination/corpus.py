"""A training corpus as a stream of small pieces, each of which one process can search."""

import io
import json
import mimetypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ijson
import pyarrow
import pyarrow.parquet

from medqa_exp.errors import MedqaError, explain

PIECE_CHARS = 2**20
MARGIN_CHARS = 2**15  # of text on both sides of a piece, for a question that a cut runs through
LONGEST_LINE = 2**26  # of JSON Lines
LONGEST_NAME = 30  # a longer key of a record may be a question
_HEAD_BYTES = 2**16
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}
_PACKED = {b"PAR1": "parquet", b"\xff\xff\xff\xff": "arrow", b"ARROW1": "feather"}
_UNREAD = (b"PK\x03\x04", b"%PDF", b"\xfd7zXZ")


@dataclass(frozen=True)
class File:
    path: Path
    format: str
    codec: str | None
    encoding: str

    def open(self) -> Any:
        return pyarrow.input_stream(self.path, self.codec)


@dataclass(frozen=True)
class Piece:
    file: str
    first: int  # the number of its first line or record, from 1
    kind: Literal["text", "json lines", "records", "columns"]
    content: Any
    margins: tuple[int, int] = (0, 0)  # of a text: characters that belong to its neighbours


def corpus_files(paths: Sequence[Path], encoding: str | None) -> list[File]:
    """Every file is looked at first, so that no long search ends in one that cannot be read."""
    files = [_recognised(path, encoding) for path in _walk(paths, set())]
    if unread := [str(file.path) for file in files if file.format == "unread"]:
        raise MedqaError(
            f"{len(unread)} files are not text, JSON, CSV, Parquet or Arrow, and could hide a "
            f"question: {', '.join(unread[:5])}. Unpack or convert them, or name the others alone."
        )
    if not files:
        raise MedqaError(f"There is no file to search in {', '.join(map(str, paths))}.")
    return files


def _walk(paths: Iterable[Path], seen: set[Path], *, named: bool = True) -> Iterator[Path]:
    for path in paths:
        is_media = str(mimetypes.guess_type(path.name)[0]).startswith(("image", "audio", "video"))
        if (real := path.resolve()) in seen or (not named and path.name.startswith(".")):
            continue
        seen.add(real)
        if path.is_dir():
            yield from _walk(sorted(path.iterdir()), seen, named=False)
        elif not path.is_file():
            raise MedqaError(f"{path} is no file or folder. Check the path; a pipe is not read.")
        elif named or not is_media:
            yield path


def _recognised(path: Path, encoding: str | None) -> File:
    """By its content, since JSON Lines go by many names."""
    try:
        with path.open("rb") as raw:
            start = raw.read(4)
        codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
        with File(path, "", codec, "").open() as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        raise _unreadable(path, error) from error
    encoding = encoding or json.detect_encoding(head)
    text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    suffixes = set(map(str.lower, path.suffixes[-2:]))
    if packed := next((name for magic, name in _PACKED.items() if head.startswith(magic)), None):
        kind = packed
    elif head.startswith(_UNREAD) or text.count("\0") > 1 + len(text) / 500:  # not a stray one
        kind = "unread"
    elif suffixes & {".csv", ".tsv"}:
        kind = "csv"
    else:
        kind = _text_format(text, suffixes)
    needs_seeking = codec and kind in ("parquet", "feather")
    return File(path, "unread" if needs_seeking else kind, codec, encoding)


def _text_format(head: str, suffixes: set[str]) -> str:
    line, _, rest = head.partition("\n")
    with suppress(ValueError, RecursionError):
        if isinstance(first := json.loads(line), dict) or (
            isinstance(first, list) and rest.strip()
        ):
            return "json lines"
    if suffixes & {".jsonl", ".ndjson"}:  # unless it is misnamed, its first line is long or damaged
        return "json" if line.startswith("[") or line.strip() == "{" else "json lines"
    return "json" if ".json" in suffixes and head.startswith(("{", "[")) else "text"


def pieces(file: File) -> Iterator[Piece]:
    try:
        with file.open() as stream:
            if file.format in _PACKED.values():
                yield from _batches(file, stream)
                return
            # A byte that does not decode stays in the text, where the search reports it.
            text = io.TextIOWrapper(stream, file.encoding, "surrogateescape")
            read = {"json": _elements, "json lines": _lines}.get(file.format, _text)
            yield from read(file, text)
    except (OSError, ValueError, pyarrow.ArrowException, ijson.JSONError) as error:
        raise _unreadable(file.path, error) from error


def _unreadable(path: Path, error: Exception) -> MedqaError:
    return MedqaError(
        f"{path} cannot be read to its end ({explain(error)[:200]}). Repair it, or leave "
        "it out. JSON that is not valid can be searched as text, under a name that ends in .txt."
    )


def _text(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    """A CSV is text too, whatever its delimiter, once its doubled quotes are single."""
    before, body, line = "", text.read(PIECE_CHARS), 1
    while body:
        following = text.read(PIECE_CHARS)
        after = following[:MARGIN_CHARS]
        parts = [before, before + body + after, after]
        if file.format == "csv":
            parts = [part.replace('""', '"') for part in parts]
        margins = len(parts[0]), len(parts[2])
        yield Piece(str(file.path), line - before.count("\n"), "text", parts[1], margins)
        before, body, line = body[-MARGIN_CHARS:], following, line + body.count("\n")


def _lines(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    line = 1
    while body := text.read(PIECE_CHARS):
        if len(rest := text.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise ValueError(f"a line has over {LONGEST_LINE >> 20} million characters")
        yield Piece(str(file.path), line, "json lines", body + rest)
        line += body.count("\n") + 1


def _elements(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    """A record is an element of an outermost list; outside any list, each member is one."""
    records, strings = list[list[str]](), list[str]()
    first, size, open_ones = 1, 0, list[str]()
    events = ijson.basic_parse(_AsUtf8(text), multiple_values=True, use_float=True)
    for event, value in events:
        if event == "string" or (event == "map_key" and len(value) > LONGEST_NAME):
            strings.append(value)
            size += len(value)
        elif event.startswith("start"):
            open_ones.append(event)
        elif event.startswith("end"):
            open_ones.pop()
        is_between = open_ones in (["start_array"], ["start_map"], ["start_map", "start_array"], [])
        if is_between and strings and not event.startswith(("start", "map_key")):
            records.append(strings)
            strings = []
            if size > PIECE_CHARS:
                yield Piece(str(file.path), first, "records", records)
                records, first, size = [], first + len(records), 0
    yield Piece(str(file.path), first, "records", records)


@dataclass
class _AsUtf8:
    text: io.TextIOWrapper

    def read(self, size: int) -> bytes:
        return self.text.read(size).encode()


def _batches(file: File, stream: Any) -> Iterator[Piece]:
    if file.format == "parquet":
        table = pyarrow.parquet.ParquetFile(stream, buffer_size=PIECE_CHARS, pre_buffer=False)
        batches = table.iter_batches(512, use_threads=False)
    elif file.format == "arrow":
        batches = pyarrow.ipc.open_stream(stream)
    else:
        reader = pyarrow.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    first = 1
    for batch in batches:
        yield Piece(str(file.path), first, "columns", batch)
        first += batch.num_rows
