"""A file of a training corpus as a stream of small pieces, each of which one process can search."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow
import pyarrow.parquet

from medqa_exp.base.errors import MedqaError
from medqa_exp.contamination.files import PACKED, File, unreadable
from medqa_exp.contamination.json_records import LONGEST_LINE, JsonRecords

PIECE_CHARS = 2**20
MARGIN_CHARS = 2**15  # of text on both sides of a piece, for a question that a cut runs through


@dataclass(frozen=True)
class Piece:
    file: str
    first: int  # the number of its first line or record, from 1
    kind: Literal["text", "json lines", "records", "columns"]
    content: Any
    margins: tuple[int, int] = (0, 0)  # of a text: characters that belong to its neighbours
    header: str = ""  # the first line of a CSV


def pieces(file: File) -> Iterator[Piece]:
    try:
        with file.open() as stream:
            if file.format in PACKED.values():
                yield from _batches(file, stream)
                return
            # An escaped byte stays in the text, where the search reports it.
            errors = "surrogateescape" if file.may_be_damaged else "strict"
            read = {"json": _elements, "json lines": _lines}.get(file.format, _text)
            yield from read(file, io.TextIOWrapper(stream, file.encoding, errors))
    except UnicodeError as error:
        raise MedqaError(
            f"{file.path} is not {file.encoding} text, so a copy in it could be missed. Name its "
            "encoding, as in --encoding cp1252, or --encoding utf-8 to pass over a few damaged "
            "bytes. For token ids, search the text that they were made from."
        ) from error
    except (OSError, ValueError, RecursionError, pyarrow.ArrowException) as error:
        raise unreadable(file.path, error) from error


def _text(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    """A CSV is text too, whatever its delimiter, once its doubled quotes are single."""
    before, body, line = "", text.read(PIECE_CHARS), 1
    header = body[:MARGIN_CHARS].partition("\n")[0] if file.format == "csv" else ""
    while body:
        following = text.read(PIECE_CHARS)
        after = following[:MARGIN_CHARS]
        parts = [before, before + body + after, after]
        if file.format == "csv":
            parts = [part.replace('""', '"') for part in parts]
        margins = len(parts[0]), len(parts[2])
        yield Piece(str(file.path), line - before.count("\n"), "text", parts[1], margins, header)
        before, body, line = body[-MARGIN_CHARS:], following, line + body.count("\n")


def _lines(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    line = 1
    while body := text.read(PIECE_CHARS):
        if len(rest := text.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise ValueError(f"a line has over {LONGEST_LINE >> 20} million characters")
        yield Piece(str(file.path), line, "json lines", body + rest)
        line += body.count("\n") + 1


def _elements(file: File, text: io.TextIOWrapper) -> Iterator[Piece]:
    reader, records, first, start = JsonRecords(text), list[Any](), 1, 0
    for record in reader:
        records.append(record)
        if reader.position > start + PIECE_CHARS:
            yield Piece(str(file.path), first, "records", records)
            records, first, start = [], first + len(records), reader.position
    yield Piece(str(file.path), first, "records", records)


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
