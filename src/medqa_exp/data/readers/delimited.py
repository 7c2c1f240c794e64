"""CSV and its kin, whatever the delimiter."""

import csv
import io
import re
from collections import Counter
from functools import partial
from itertools import islice

from medqa_exp.data.readers import rows as limits
from medqa_exp.data.readers.rows import FileRows, check_cells

_DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}


def read_delimited(text: str, source: str, fewest_columns: int) -> FileRows:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD_CHARS))
    hint = re.match(r"sep=([,;|\t])\n", text)  # Excel's way to name the delimiter
    regularity = partial(_regularity, text[:200_000], fewest_columns)
    delimiter = hint[1] if hint else max(_DELIMITERS, key=regularity)
    table = FileRows(source, _DELIMITERS[delimiter], "row", [], is_grid=True)
    check_cells(source, text.count(delimiter))
    # If a space follows every delimiter, a quoted cell opens behind that space.
    first = text[:1000].partition("\n")[0]
    gaps = first.count(delimiter)
    padded_gaps = len(re.findall(rf"\S[{delimiter}] ", first))
    spaced = delimiter != "\t" and padded_gaps == gaps >= fewest_columns - 1
    number = 0
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    try:
        for number, cells in enumerate(rows, 1):
            if any(cells) and not (hint and number == 1):
                table.rows.append((number, cells))
    except csv.Error as error:
        problem = f"a quoted cell is not closed properly ({error}); write a quote in a cell twice"
        if "field larger" in str(error):
            problem = f"a field is longer than the limit of {limits.MAX_FIELD_CHARS:,} characters"
        raise table.refuse([(number + 1, problem)]) from error
    return table


def _regularity(sample: str, fewest_columns: int, delimiter: str) -> tuple[int, int]:
    """How many rows agree on a width, and that width. Commas in prose give ragged rows."""
    try:
        rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, 100) if row)
    except csv.Error:
        return 0, 0
    # Prose can have one comma in every row, but then the first row has the true delimiter too.
    is_alone = set(sample.partition("\n")[0]) & _DELIMITERS.keys() == {delimiter}
    fewest = 2 if is_alone and widths.keys() == {2} else fewest_columns
    return max(((n, width) for width, n in widths.items() if width >= fewest), default=(0, 0))
