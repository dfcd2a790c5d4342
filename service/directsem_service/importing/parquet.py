"""Parquet files."""

from pathlib import Path

import polars as pl

from directsem.data.columns import Column, column_from_codes, columns_from
from directsem_service.importing.options import ImportLimits, ImportOptions
from directsem_service.importing.series import distinct_texts
from directsem_service.importing.table import Table, unreadable


def read_parquet(path: Path, options: ImportOptions, limits: ImportLimits) -> Table:
    options.allow_only("a Parquet file")
    try:
        scan = pl.scan_parquet(path, glob=False)
        limits.enforce_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable(f"The Parquet file is damaged ({str(error)[:200]}). Write it again.") from None
    return Table(columns_from({series.name: _column(series, options) for series in frame}, options.decimal))


def _column(series: pl.Series, options: ImportOptions) -> Column | pl.Series | list[object]:
    if isinstance(series.dtype, pl.String | pl.Categorical | pl.Enum | pl.Date | pl.Datetime):
        return column_from_codes(*distinct_texts(series.cast(pl.String)), options.decimal)
    return series.to_list() if series.dtype.is_nested() else series
