"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence

from pcacodec.system.output import Target, atomic_output

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(target: Target, rows: Sequence[Mapping[str, object]], overwrite: bool = True) -> None:
    """Writes a header and the rows. The columns are the rows' keys in order of appearance; a missing cell is empty."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row.get(name)) for name in columns] for row in rows)
    with atomic_output(target, overwrite) as file:
        file.write(text.getvalue().encode(errors="surrogateescape"))  # file names need not be UTF-8


def csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a quote in front. Numbers stay as they are."""
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
