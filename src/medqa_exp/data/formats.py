"""From a file's bytes to its rows. Nothing here knows what a question is."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from medqa_exp.data import table as limits
from medqa_exp.data.spreadsheets import read_parquet, read_xlsx
from medqa_exp.data.table import Number, Table, over_limit
from medqa_exp.errors import MedqaError

_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_READ = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "compressed"}
_DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_BLANKS = re.compile(r"[\s\ufeff]*")


def read_bytes(path: Path, key: str) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or a device reports no size, so the read has a bound of its own.
            too_big = path.stat().st_size > limits.MAX_FILE_BYTES
            content = b"" if too_big else file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MedqaError(f"{path} cannot be read: {error.strerror}. Check {key}.") from error
    if too_big or len(content) > limits.MAX_FILE_BYTES:
        raise over_limit(str(path), "the file's size", f"{limits.MAX_FILE_BYTES >> 20} MiB")
    return content


def read_table(content: bytes, source: str, encoding: str | None) -> Table:
    """The content decides the format: JSON Lines are often named .json, and TSV .csv."""
    if content.startswith(b"PAR1"):
        return read_parquet(content, source)
    if content.startswith(b"PK\x03\x04"):
        return read_xlsx(content, source)
    for start, kind in _NOT_READ.items():
        if content.startswith(start):
            raise MedqaError(f"{source} is {kind}. Save it as plain xlsx, CSV or JSON.")
    text, guess = _decode(content, source, encoding)
    suffix = Path(source).suffix.lower()
    looks_like_json = re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text) and suffix not in (
        ".csv",
        ".tsv",
    )
    is_json = looks_like_json or suffix in (".json", ".jsonl", ".ndjson")
    table = _read_json(text, source) if is_json else _read_delimited(text, source)
    if guess:
        table.warnings.append(
            f"{source} is not UTF-8, and was read as {guess}. If it is not, set dataset.encoding."
        )
    return table


def _decode(content: bytes, source: str, encoding: str | None) -> tuple[str, str | None]:
    """The text, and the encoding if it had to be guessed."""
    guess = None
    encoding = encoding or next((x for mark, x in _MARKS.items() if content.startswith(mark)), None)
    if encoding is None and content.count(0, 0, 1000) > min(len(content), 1000) / 10:
        low_byte_first = content[1:1000:2].count(0) >= content[:1000:2].count(0)
        guess = "UTF-16-LE" if low_byte_first else "UTF-16-BE"
    try:
        try:
            text = content.decode(encoding or guess or "utf-8")
        except UnicodeDecodeError:
            if encoding or guess or not _could_be_western(content):
                raise
            text, guess = content.decode("cp1252"), "Windows-1252"
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise MedqaError(
            f"{source}, line {line}: this is not {encoding or guess or 'UTF-8'} text. Save the "
            "file as UTF-8, or name its encoding, as in dataset.encoding=gb18030."
        ) from error
    return text.lstrip("\ufeff"), guess


def _could_be_western(content: bytes) -> bool:
    """False for damaged UTF-8 and for other scripts, which Windows-1252 would turn to nonsense."""
    as_utf8 = content.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    sound = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - broken
    return sound < broken and not re.search(rb"[\xa1-\xff]{6}", content)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return found


JSON = json.JSONDecoder(
    parse_int=Number, parse_float=Number, object_pairs_hook=_unique_keys, strict=False
)


def _read_json(text: str, source: str) -> Table:
    table = Table(source, "JSON Lines", "line", [])
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")  # not splitlines(): U+2028 may stand inside a string
    first = next((line.strip() for line in lines if line.strip()), "")
    # A document over several lines opens a bracket that its first line does not close.
    whole = first.startswith("[") or not any(_is_record(line) for line in islice(lines, 20))
    if whole or first == "{":
        lines = [text]
    problems = []
    for number, line in enumerate(lines, 1):
        at, counted = 0, 0
        try:
            while (at := _BLANKS.match(line, at).end()) < len(line):  # type: ignore[union-attr]
                start, (value, at) = at, JSON.raw_decode(line, at)
                number, counted = number + line.count("\n", counted, start), start
                table.rows.append((number, value))
        except json.JSONDecodeError as error:
            where = error.lineno if len(lines) == 1 else number
            problems.append((where, f"not valid JSON: {error.msg} (column {error.colno})"))
        except ValueError as error:
            problems.append((number, str(error)))
        except RecursionError:
            raise over_limit(source, "the nesting", f"{limits.MAX_DEPTH} levels") from None
    if problems:
        raise table.refuse(problems)
    if len(table.rows) == 1:
        return Table.of_records(source, "JSON", _records_in(table.rows[0][1]))
    return table


def _is_record(line: str) -> bool:
    return line.startswith("{") and line.rstrip().endswith("}")


def _records_in(document: Any) -> list[Any]:
    """The records of one JSON value: a list, one of pandas' forms, or a record by itself."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    names_a_question = any(name.strip().lower().startswith("question") for name in document)
    if values and all(isinstance(value, dict) for value in values):
        index = list(dict.fromkeys(key for value in values for key in value))
        # pandas' column form has the row labels inside; its index form has them outside.
        if names_a_question or all(key.isdigit() for key in index):
            return [{name: column.get(key) for name, column in document.items()} for key in index]
        return values
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == len(values) > 1 and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    wrapped = [x for x in lists if x and isinstance(x[0], dict) and len(x[0]) > 2]
    if isinstance(document.get("question"), str):  # then such a list is its options
        return [document]
    return wrapped[0] if len(wrapped) == 1 else [document]


def _read_delimited(text: str, source: str) -> Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # inside cells too
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD_CHARS))
    hint = re.match(r"sep=([,;|\t])\n", text)  # Excel's way to name the delimiter
    delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda x: _regularity(text[:200_000], x))
    table = Table(source, _DELIMITERS[delimiter], "row", [], is_grid=True)
    if text.count(delimiter) > limits.MAX_CELLS:
        raise over_limit(source, "the number of cells", f"{limits.MAX_CELLS:,}")
    # After ", " throughout, a quoted cell opens behind the space.
    first = text[:1000].partition("\n")[0]
    gaps = first.count(delimiter)
    spaced = delimiter != "\t" and gaps > 1 and len(re.findall(rf"\S[{delimiter}] ", first)) == gaps
    number = 0
    try:
        rows = csv.reader(
            io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=spaced
        )
        for number, cells in enumerate(rows, 1):
            if any(cells) and not (hint and number == 1):
                table.rows.append((number, cells))
    except csv.Error as error:
        problem = f"a quoted cell is not closed properly ({error}); write a quote in a cell twice"
        if "field larger" in str(error):
            problem = f"a field is longer than the limit of {limits.MAX_FIELD_CHARS:,} characters"
        raise table.refuse([(number + 1, problem)]) from error
    return table


def _regularity(sample: str, delimiter: str) -> tuple[int, int]:
    """How many rows agree on a width, and that width. Commas in prose give ragged rows."""
    try:
        rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, 100) if len(row) > 2)
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
