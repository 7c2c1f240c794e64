"""The files of a training corpus: which they are, their formats, and which cannot be searched."""

import codecs
import json
import mimetypes
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
import yaml

from medqa_exp.base.errors import MedqaError, explain

# float() takes a number of any length, and int() does not.
DECODER = json.JSONDecoder(parse_int=float, strict=False)
PACKED = {b"PAR1": "parquet", b"\xff\xff\xff\xff": "arrow", b"ARROW1": "feather"}
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}
_ARCHIVES = (b"PK\x03\x04", b"%PDF", b"\xfd7zXZ")
_WITH_BOM = {"utf-8-sig", "utf-16", "utf-32"}  # json.detect_encoding's names for a byte order mark
_HEAD_BYTES = 2**16
_FIRST_LINE_BYTES = 2**22
_MOST_NAMED = 5
# With private-use characters, which token ids become if the first looks like a byte order mark.
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1a\x1c-\x1f\ue000-\uf8ff]")
_POINTERS = {
    re.compile(rb"\W*version https://(git-lfs|hawser)\.github\.com/spec/"): "git lfs pull",
    re.compile(rb"(\S*/)?annex/objects/\S+\s*\Z"): "git annex get",
}
_BINARY = (
    "not text, JSON, CSV, Parquet or Arrow. Unpack or convert an archive or a document. For token "
    "ids, search the text that they were made from. For text that is not UTF-8, name its encoding, "
    "as in --encoding utf-16-le"
)


@dataclass(frozen=True)
class File:
    path: Path
    format: str
    codec: str | None
    encoding: str
    may_be_damaged: bool  # the user vouches for UTF-8, so bytes that do not decode are passed over

    def open(self) -> Any:
        return pyarrow.input_stream(self.path, self.codec)


@dataclass(frozen=True)
class Corpus:
    files: list[File]
    left_out: list[Path]  # what is hidden in a folder, and its images, audio and video


class _Unsearchable(Exception):
    """One file cannot be searched. The message gives the cause and the fix."""


def open_corpus(paths: Sequence[Path], encoding: str | None) -> Corpus:
    """Every file is looked at first, so that no long search ends in one that cannot be read."""
    corpus, seen, refused = Corpus([], []), set[Path](), defaultdict(list)
    for path in list(_walk(paths, seen, corpus.left_out)):
        try:
            _check_fetched(path, seen)
            corpus.files.append(_recognised(path, encoding))
        except _Unsearchable as cause:
            refused[str(cause)].append(str(path))
        except OSError as error:
            raise unreadable(path, error) from error
    if refused:
        causes = [f"{listed(names)}: {cause}." for cause, names in refused.items()]
        opening = "These files cannot be searched, and could hide a question."
        raise MedqaError("\n".join([opening, *causes, "Or name the corpus's other files alone."]))
    if not corpus.files:
        raise MedqaError(f"There is no file to search in {', '.join(map(str, paths))}.")
    return corpus


def unreadable(path: Path | str, error: Exception) -> MedqaError:
    return MedqaError(
        f"{path} cannot be read to its end ({explain(error)[:200]}). Repair it, or leave "
        "it out. JSON that is not valid can be searched as text, under a name that ends in .txt."
    )


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return shown if len(names) <= _MOST_NAMED else f"{shown} and {len(names) - _MOST_NAMED:,} more"


def is_binary(text: str) -> bool:
    """Text may hold a stray control character. Packed numbers hold one in ten or more."""
    has_nulls = text.count("\0") > 1 + len(text) / 500
    return has_nulls or len(_CONTROL.findall(text)) > 1 + len(text) / 30


def _walk(
    paths: Iterable[Path], seen: set[Path], left_out: list[Path], *, named: bool = True
) -> Iterator[Path]:
    for path in paths:
        if not named and path.name.startswith("."):
            left_out.append(path)
            continue
        if (real := path.resolve()) in seen:
            continue
        seen.add(real)
        is_media = str(mimetypes.guess_type(path.name)[0]).startswith(("image", "audio", "video"))
        if path.is_dir():
            yield from _walk(sorted(path.iterdir()), seen, left_out, named=False)
        elif is_media and not named:
            left_out.append(path)
        elif path.is_file() or (path.is_symlink() and not path.exists()):
            yield path
        else:
            raise MedqaError(f"{path} is no file or folder. Check the path; a pipe is not read.")


def _check_fetched(path: Path, seen: set[Path]) -> None:
    if not path.exists():
        raise _Unsearchable("a broken link. Fetch what it points to, as with `git annex get`")
    if path.suffix != ".dvc":
        return
    # DVC's pointer stays beside the data once that is fetched.
    try:
        pointer = yaml.safe_load(path.read_bytes())
        targets = [path.parent / pointer.get("wdir", "") / x["path"] for x in pointer["outs"]]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise _Unsearchable("a damaged DVC pointer. Restore it, and run `dvc pull`") from error
    if not all(target.resolve() in seen for target in targets):
        raise _Unsearchable("a DVC pointer without its data. Run `dvc pull`, and name its folder")


def _recognised(path: Path, named: str | None) -> File:
    """Tell a file's format by its content, since JSON Lines go by many names."""
    with path.open("rb") as raw:
        start = raw.read(4)
    codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
    with pyarrow.input_stream(path, codec) as stream:
        head = stream.read(_HEAD_BYTES)
        if head.startswith(b"{") and b"\n" not in head:
            head += stream.read(_FIRST_LINE_BYTES)
    if packed := next((name for magic, name in PACKED.items() if head.startswith(magic)), None):
        if codec and packed != "arrow":  # the others are read from their end
            raise _Unsearchable(f"{packed} inside {codec}. Unpack it")
        return File(path, packed, codec, "utf-8", may_be_damaged=False)
    for pointer, fetch in _POINTERS.items():
        if pointer.match(head[:1000]):
            raise _Unsearchable(f"a pointer to data that was not fetched. Run `{fetch}`")
    encoding = _encoding(head, named)
    text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    may_be_damaged = named is not None and encoding.startswith("utf-8")
    is_garbled = may_be_damaged and text.count("\ufffd") > 1 + len(text) / 10
    if head.startswith(_ARCHIVES) or is_binary(text[:_HEAD_BYTES]) or is_garbled:
        raise _Unsearchable(_BINARY)
    kind = _text_format(text, set(map(str.lower, path.suffixes[-2:])))
    return File(path, kind, codec, encoding, may_be_damaged)


def _encoding(head: bytes, named: str | None) -> str:
    """A byte order mark decides, or else the user. A wrong guess could hide a copy.

    chardet would see only the head, and without a mark it could take token ids for UTF-16.
    """
    if (marked := json.detect_encoding(head)) in _WITH_BOM:
        return marked
    # One --encoding serves a whole corpus, and must not garble its files that are in UTF-8.
    encoding = codecs.lookup(named or "utf-8").name
    with suppress(UnicodeDecodeError):
        text = codecs.getincrementaldecoder("utf-8")().decode(head)
        if not is_binary(text) and (not text.isascii() or "a".encode(encoding) != b"a"):
            return "utf-8"
    return encoding


def _text_format(head: str, suffixes: set[str]) -> str:
    if suffixes & {".csv", ".tsv"}:
        return "csv"
    line, _, rest = head.partition("\n")
    with suppress(ValueError, RecursionError):
        first = DECODER.decode(line)
        if isinstance(first, (dict, list)) and rest.strip():
            return "json lines"
        if isinstance(first, dict) and len(line) < _HEAD_BYTES:
            return "json lines"
    is_page = head[:20].lower().startswith(("<!doctype html", "<html"))
    is_misnamed = is_page and not suffixes.isdisjoint({".json", ".jsonl", ".ndjson"})
    if is_misnamed or (head and suffixes & {".parquet", ".arrow", ".feather"}):
        raise _Unsearchable("not what its name says, as after a failed download. Fetch it again")
    if suffixes & {".jsonl", ".ndjson"}:  # unless it is misnamed, its first line is long or damaged
        return "json" if line.startswith("[") or line.strip() == "{" else "json lines"
    return "json" if ".json" in suffixes and head.startswith(("{", "[")) else "text"
