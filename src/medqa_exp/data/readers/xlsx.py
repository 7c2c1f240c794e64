"""A workbook's cells, as the spreadsheet shows them."""

import datetime
import html
import io
import re
import warnings
import zipfile
from functools import partial
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.data.readers import rows as limits
from medqa_exp.data.readers.number_formats import shown_number, shown_text
from medqa_exp.data.readers.rows import FileRows, Number, Unreadable

_NEVER_COMPUTED = "#NEVER-COMPUTED"
_ORDINALS = ("st", "nd", "rd", "th")
_SCRIPTABLE = "0123456789+-\u2212\u2013=()"
_SCRIPTS = {
    b"superscript": dict(zip(_SCRIPTABLE, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾", strict=True)),
    b"subscript": dict(zip(_SCRIPTABLE, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎", strict=True)),
}
# In a sheet's XML, whose tags some programs give a prefix.
_SCRIPT_RUN = re.compile(
    rb"""(vertAlign val=["'](superscript|subscript)["'][^<]*+"""
    rb"(?:<(?!/?(?:\w+:)?[rt]\b)[^<]*+){0,20}+<(?:\w+:)?t\b[^<>]*+>)([^<]*+)"
)
_FORMULA = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^<>]*+)>\s*+<(?:\w+:)?f\b[^<]*+(?:</(?:\w+:)?f>\s*+)?"
    rb"(?:<(?:\w+:)?v\b[^<>]*+>(?P<value>[^<]*+)(?:</(?:\w+:)?v>\s*+)?)?</(?:\w+:)?c>"
)


def read_xlsx(content: bytes, source: str, fewest_columns: int) -> FileRows:
    import openpyxl

    with limits.unpacking(source, "xlsx"), warnings.catch_warnings(action="ignore"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        limits.check_unpacked(source, sum(part.file_size for part in archive.infolist()))
        book = openpyxl.load_workbook(_rewritten(archive), read_only=True, data_only=True)
        sheets = {
            sheet.title: _rows(sheet, source)
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    # A cover or a sheet of notes has no row wide enough for a question.
    widths = {name: max((len(x) for _, x in rows), default=0) for name, rows in sheets.items()}
    needed = fewest_columns if max(widths.values(), default=0) >= fewest_columns else 2
    filled = [name for name in sheets if widths[name] >= needed]
    if len(filled) > 1:
        raise MedqaError(
            f"{source} has several sheets with tables ({', '.join(filled)}). "
            "Keep the questions on one sheet, and hide or remove the others."
        )
    name = next(iter(filled), "")
    table = FileRows(source, f"xlsx, sheet {name!r}", "row", sheets.get(name, []), is_grid=True)
    if count := sum(part.startswith("xl/media/image") for part in archive.namelist()):
        table.warnings.append(f"{source} holds {count} images, and no model is shown them.")
    return table


def _rewritten(archive: zipfile.ZipFile) -> io.BytesIO:
    """Write superscripts and uncomputed formulas into the values, or openpyxl would lose them."""
    parts = {name: archive.read(name) for name in archive.namelist()}
    is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", b"")))
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
        for name, part in parts.items():
            text = _SCRIPT_RUN.sub(_as_characters, part)
            rewritten.writestr(name, _FORMULA.sub(partial(_flag_uncomputed, is_stale), text))
    return copy


def _as_characters(run: re.Match[bytes]) -> bytes:
    """10 with a raised 9 is 10⁹, and not 109."""
    text, small = html.unescape(run[3].decode()), _SCRIPTS[run[2]]
    if set(text.strip()) <= small.keys():
        text = "".join(small.get(character, character) for character in text)
    elif run[2] == b"superscript" and re.search(r"\w", text) and text not in _ORDINALS:
        text = text.replace(text.strip(), f"^({text.strip()})")
    return run[1] + html.escape(text).encode()


def _flag_uncomputed(is_stale: bool, cell: re.Match[bytes]) -> bytes:
    """Turn a formula into an error if it has no value, or only a 0 and a request to compute it."""
    value, is_text = cell["value"], b't="str"' in cell["attributes"]
    if (value or (is_text and value is not None)) and not (is_stale and value == b"0"):
        return cell[0]
    tag, place = cell["prefix"].decode(), re.sub(r' t="\w+"', "", cell["attributes"].decode())
    return f'<{tag}c{place} t="e"><{tag}v>{_NEVER_COMPUTED}</{tag}v></{tag}c>'.encode()


def _rows(sheet: Any, source: str) -> list[tuple[int, list[Any]]]:
    sheet.reset_dimensions()  # some programs state a wrong size, and rows beyond it would be lost
    rows, cells, size = [], 0, 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        values = [_shown(cell) for cell in row]
        cells += len(values) + 1
        size += sum(len(value) for value in values if isinstance(value, str))
        limits.check_cells(source, cells)
        limits.check_unpacked(source, size)
        while values and values[-1] == "":
            values.pop()
        if values:
            rows.append((number, values))
    return rows


def _shown(cell: Any) -> Any:
    if (value := cell.value) is None:
        return ""
    form, retype = cell.number_format, "format the cell as text and retype it"
    if value == _NEVER_COMPUTED:
        return Unreadable("is a formula with no stored value; save the file from a spreadsheet")
    if cell.data_type == "e" and value != "#N/A":
        return Unreadable(f"holds the spreadsheet error {value}")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Unreadable(f"was turned into a date or a time; {retype}")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return shown_text(re.sub(r"(_x000D_|\r)\n?", "\n", value), form)
    try:
        return Number(shown_number(value, form))
    except ValueError:
        return Unreadable(f"has the number format {form}, which is not read; {retype}")
