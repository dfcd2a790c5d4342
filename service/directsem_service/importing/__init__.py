"""Reads survey files into columns."""

from directsem_service.importing.appending import append_rows
from directsem_service.importing.description import ColumnDescription, describe
from directsem_service.importing.options import ImportLimits, ImportOptions
from directsem_service.importing.reading import read_data, read_file
from directsem_service.importing.table import Imported

__all__ = [
    "ColumnDescription",
    "ImportLimits",
    "ImportOptions",
    "Imported",
    "append_rows",
    "describe",
    "read_data",
    "read_file",
]
