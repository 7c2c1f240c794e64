"""Reading one question's options, in whatever shape they come."""

import ast
import re
import warnings
from typing import Any

from medqa_exp.data.layout.fields import Record, plain
from medqa_exp.data.questions import LETTERS
from medqa_exp.data.readers.json_text import JSON
from medqa_exp.data.readers.rows import BadField, as_text, check_size, is_blank

_MARK_KEYS = ("key", "letter", "label", "id")
_TEXT_KEYS = ("value", "content", "text", "option")
_MARK = re.compile(r"(?:op|opt|option|choice)?([a-z]|\d{1,2})")
_HEADING = re.compile(r"(?:answer[ _]?)?(?:choices|options)\s*[:\uff1a]$", re.IGNORECASE)
_LISTED_MARK = re.compile(r"(?:^|\s)[(\[]?([A-Za-z]|\d{1,2})[.):\]\uff0e\u3001]$")
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""


def read_options(record: Record, fields: list[str]) -> tuple[tuple[str, ...], int | None]:
    """The options, and the first one's number where the file itself numbers them."""
    name, first_number = fields[0], None
    if len(fields) > 1:
        names, values = fields, [record.get(field) for field in fields]
    else:
        values, first_number = _in_one_field(name, record.get(name))
        names = [name] * len(values)
    while values and is_blank(values[-1]):  # a question with fewer options than the others
        values.pop()
    for place, value in enumerate(values[: len(LETTERS)]):
        if is_blank(value):
            raise BadField(names[place], f"has no option {LETTERS[place]}, though others follow")
    if not 2 <= len(values) <= len(LETTERS):
        raise BadField(name, f"gives {len(values)} options; a question needs 2 to {len(LETTERS)}")
    return tuple(map(as_text, names, values)), first_number


def _in_one_field(name: str, value: Any) -> tuple[list[Any], int | None]:
    if is_blank(value):
        return [], None
    if isinstance(value, str):
        value = _printed(name, value)
    if isinstance(value, dict):
        marks, texts = _pick(value, _MARK_KEYS), _pick(value, _TEXT_KEYS)
        if isinstance(marks, list) and isinstance(texts, list) and len(marks) == len(texts):
            return _by_mark(name, list(zip(marks, texts, strict=True)))
        return _by_mark(name, list(value.items()))
    if not isinstance(value, list | tuple):
        raise BadField(name, "is neither a list nor a mapping of options")
    if value and all(isinstance(item, dict) for item in value):
        pairs = [(_pick(item, _MARK_KEYS), _pick(item, _TEXT_KEYS)) for item in value]
        return _by_mark(name, pairs)
    return list(value), None


def _pick(mapping: dict, names: tuple[str, ...]) -> Any:
    by_name = {plain(str(key)): value for key, value in mapping.items()}
    return next((by_name[name] for name in names if name in by_name), None)


def _by_mark(name: str, pairs: list[tuple[Any, Any]]) -> tuple[list[Any], int | None]:
    found = [_MARK.fullmatch(plain(str(mark))) for mark, _ in pairs]
    marks = [match[1] for match in found if match]
    numbered = bool(marks) and all(mark.isdigit() for mark in marks)
    first = min(1, *map(int, marks)) if numbered else None
    places = [
        int(mark) - first if first is not None else LETTERS.find(mark.upper()) for mark in marks
    ]
    if len(set(places)) < len(pairs) or -1 in places:
        raise BadField(name, "should mark its options A, B, ... or 1, 2, ..., each once")
    by_place = {place: text for place, (_, text) in zip(places, pairs, strict=True)}
    return [by_place.get(place) for place in range(max(places, default=-1) + 1)], first


def _printed(name: str, text: str) -> Any:
    """A list or a mapping that JSON, Python or NumPy printed into a cell: parsed, never run."""
    text = text.strip()
    try:
        try:
            value = JSON.decode(text)
        except ValueError:
            if re.fullmatch(rf"\[(?:\s*+{_STRING})++\s*+\]", text):  # NumPy prints no commas
                text = f"[{','.join(re.findall(_STRING, text))}]"
            with warnings.catch_warnings(action="ignore"):
                value = _literal(ast.parse(text, mode="eval").body, text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise BadField(name, "cannot be read as a printed list or mapping of options") from None
    check_size(name, value)
    return value


def _literal(node: ast.expr | None, text: str) -> Any:
    """Like `ast.literal_eval`, but numbers stay as written and a key may not come twice."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        mapping = {_literal(key, text): _literal(value, text) for key, value in pairs}
        if len(mapping) == len(node.keys):
            return mapping
    elif isinstance(node, ast.List | ast.Tuple) and len(node.elts) <= 100:
        return [_literal(item, text) for item in node.elts]
    elif node is not None and not isinstance(node, ast.List | ast.Tuple):
        value = ast.literal_eval(node)
        return ast.get_source_segment(text, node) if isinstance(value, float) else value
    raise ValueError


def without_repeated_options(question: str, options: tuple[str, ...]) -> str:
    """Cut a marked list of exactly these options from the question's end."""
    rest = question
    for place in reversed(range(len(options))):
        option, rest = options[place].strip(), rest.rstrip()
        if not rest.endswith(option):
            rest = rest.rstrip(",;.")
        if not rest.endswith(option):
            return question
        rest = rest.removesuffix(option).rstrip()
        mark = _LISTED_MARK.search(rest, max(0, len(rest) - 6))
        if not mark or mark[1].upper() not in (LETTERS[place], str(place + 1)):
            return question
        rest = rest[: mark.start()].rstrip()
    if heading := _HEADING.search(rest, max(0, len(rest) - 20)):
        # "... which of these options:" ends a sentence of the question, and stays.
        before = rest[: heading.start()]
        if not before.rstrip(" ")[-1:].isalnum():
            rest = before.rstrip()
    return rest or question
