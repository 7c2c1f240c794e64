"""A local file: its bytes, its text and its format."""

import hashlib
import json
import re
from functools import partial
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.data.readers import rows as limits
from medqa_exp.data.readers.delimited import read_delimited
from medqa_exp.data.readers.json_text import read_json
from medqa_exp.data.readers.parquet import read_parquet
from medqa_exp.data.readers.rows import FileRows, RowSource, over_limit
from medqa_exp.data.readers.xlsx import read_xlsx

_NOT_READ = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "compressed"}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def open_file(
    path: Path, key: str, encoding: str | None, fewest_columns: int = 3, name: str = ""
) -> RowSource:
    """The bytes are read once, so the hash and the rows agree. `key` is the path's setting."""
    try:
        with path.open("rb") as file:
            # A pipe or a device reports no size, so the read has a bound of its own.
            too_big = path.stat().st_size > limits.MAX_FILE_BYTES
            content = b"" if too_big else file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MedqaError(f"{path} cannot be read: {error.strerror}. Check {key}.") from error
    if too_big or len(content) > limits.MAX_FILE_BYTES:
        raise over_limit(str(path), "the file's size", f"{limits.MAX_FILE_BYTES >> 20} MiB")
    sha256 = hashlib.sha256(content).hexdigest()
    setting = key.partition(".")[0] + ".encoding" if "." in key else ""  # a flag has none
    read = partial(_read, content, name or str(path), encoding, setting, fewest_columns)
    return RowSource(name or str(path), sha256, read)


def _read(
    content: bytes, source: str, encoding: str | None, setting: str, fewest_columns: int
) -> FileRows:
    """The content decides the format: JSON Lines are often named .json, and TSV .csv."""
    if content.startswith(b"PAR1"):
        return read_parquet(content, source)
    if content.startswith(b"PK\x03\x04"):
        return read_xlsx(content, source, fewest_columns)
    for start, kind in _NOT_READ.items():
        if content.startswith(start):
            raise MedqaError(f"{source} is {kind}. Save it as plain xlsx, CSV or JSON.")
    text, used = _decode(content, source, encoding, setting)
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")  # inside cells too
    suffix = Path(source).suffix.lower()
    looks_like_json = _JSON_START.match(text) and suffix not in (".csv", ".tsv")
    is_json = looks_like_json or suffix in (".json", ".jsonl", ".ndjson")
    rows = read_json(text, source) if is_json else read_delimited(text, source, fewest_columns)
    if not encoding and used.endswith(("-le", "-be", "1252")):  # no byte-order mark said so
        fix = f"set {setting}" if setting else "save it as UTF-8"
        rows.warnings.append(f"{source} is not UTF-8, and was read as {used}. If it is not, {fix}.")
    return rows


def _decode(content: bytes, source: str, encoding: str | None, setting: str) -> tuple[str, str]:
    """The text and its encoding: the one given, a form of Unicode, or Excel's in the West.

    Statistical detectors do not serve here. charset-normalizer takes valid UTF-8 such as "pCO₂ ↓↓"
    for Windows-1252, and so too GB18030, while it refuses true Windows-1252 such as "±2°".
    """
    tried = encoding or json.detect_encoding(content)
    try:
        return content.decode(tried), tried
    except UnicodeError as error:
        if not encoding and tried == "utf-8" and _could_be_western(content):
            return _decode(content, source, "Windows-1252", setting)
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        other = f", or name its encoding, as in {setting}=gb18030" * bool(setting)
        raise MedqaError(
            f"{source}, line {line}: this is not {tried} text. Save the file as UTF-8{other}."
        ) from error


def _could_be_western(content: bytes) -> bool:
    """False for damaged UTF-8 and for other scripts, which Windows-1252 would turn to nonsense."""
    as_utf8 = content.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    sound = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - broken
    return sound < broken and not re.search(rb"[\xa1-\xff]{6}", content)
