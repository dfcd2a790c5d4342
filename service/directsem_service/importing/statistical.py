"""SPSS and Stata files."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pyreadstat

from directsem.data.columns import clean_name, column_from_cells
from directsem.errors import listing
from directsem_service.importing.options import ImportLimits, ImportOptions
from directsem_service.importing.table import Table, unreadable


def read_statistical(
    path: Path, program: Literal["SPSS", "Stata"], options: ImportOptions, limits: ImportLimits
) -> Table:
    """Codes, with declared missing values masked and labels kept beside them."""
    options.allow_only(f"a file from {program}", "encoding")
    read: Any = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
    common = {"encoding": options.encoding, "output_format": "dict"}
    try:
        _, meta = read(path, metadataonly=True, user_missing=True, **common)
        limits.enforce_shape(meta.number_rows or 0, meta.number_columns)
        cells, _ = read(path, row_limit=limits.rows_to_read(meta.number_columns), **common)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise unreadable(
            f"The {program} file cannot be read ({error}). Save it again, or set the option encoding."
        ) from None
    table = Table({})
    for name in meta.column_names:
        column = column_from_cells(cells.pop(name), options.decimal)
        declared = meta.missing_ranges.get(name, [])
        labels = {
            float(code): str(label)
            for code, label in meta.variable_value_labels.get(name, {}).items()
            if column.levels is None and not isinstance(code, str)
            if not any(span["lo"] <= code <= span["hi"] for span in declared)
        }
        label = meta.column_names_to_labels.get(name)
        table.columns[clean_name(name)] = replace(column, label=label, value_labels=labels)
    if meta.missing_ranges:
        table.notes.append(f"Applied the file's own missing codes in {listing(meta.missing_ranges)}.")
    return table
