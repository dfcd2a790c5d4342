"""What survey platforms add to their exports: identifying columns, and responses that are not real."""

import re

import numpy as np

from directsem.data.columns import Column
from directsem.data.filters import stored_values
from directsem.errors import listing
from directsem_service.importing.options import ImportOptions
from directsem_service.importing.packed import Packed
from directsem_service.importing.table import Table, counted

# All names below are in lower case, with letters and digits only.
_SIGNATURES = {
    "Qualtrics": {"responseid", "durationinseconds", "recordeddate", "distributionchannel", "recipientemail"},
    "SurveyMonkey": {"respondentid", "collectorid"},
    "LimeSurvey": {"submitdate", "lastpage", "startlanguage", "datesubmitted"},
}
_IDENTIFYING = {"ipaddress", "ipaddr", "locationlatitude", "locationlongitude", "redcapsurveyidentifier"}
_IDENTIFYING |= {"recipientemail", "recipientfirstname", "recipientlastname"}
_IDENTIFYING |= {"externalreference", "externaldatareference"}
_IDENTIFYING |= {f"contactinformation{part}" for part in ("name", "address", "address2", "phonenumber")}
# A column of numbers with one of these names is an answer, such as how often someone uses e-mail.
_EMAIL = {"email", "emailaddress", "emailadresse"}
_IDENTIFYING_TEXT = {"firstname", "lastname", "fullname", "username"}
_IDENTIFYING_IN_EXPORTS = {"name", "token", "refurl", "referrerurl", "customdata1", "customdata"}
# Headings are translated and questions ask for addresses too, but these are known by sight.
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+|\d{1,3}(\.\d{1,3}){3}")
# Qualtrics' status is a sum of flags: 1 preview, 2 test, 4 imported, 8 spam, 16 offline, 32 employee survey.
_UNREAL_CODES = (1, 2, 8, 9, 12, 17, 40)
_UNREAL_WORDS = re.compile("preview|test|spam", re.IGNORECASE)


def clean_export(table: Table, options: ImportOptions) -> None:
    keys = {name: re.sub(r"[\W_]|\.\d+$", "", name).lower() for name in table.columns}
    present = set(keys.values())
    platform = table.platform or next(
        (p for p, marks in _SIGNATURES.items() if len(marks & present) > 1), None
    )
    if not options.keep_identifying:
        is_export = platform is not None or next(iter(keys.values()), "") == "timestamp"
        identifying = [name for name, key in keys.items() if _identifies(key, table.columns[name], is_export)]
        for name in identifying:
            del table.columns[name]
        if identifying:
            table.notes.append(
                f"Left out identifying columns: {listing(identifying, 20)}. "
                "The option keep_identifying keeps them."
            )
    if platform == "Qualtrics":
        if not options.keep_previews:
            _drop_unreal_responses(table)
        _count_unfinished(table)
    if present & {"redcaprepeatinstrument", "redcapeventname"}:
        table.notes.append(
            "This REDCap export can hold several rows for one person. Choose one event or form with "
            "prepare.filters, or give the record's id as the cluster."
        )


def _identifies(key: str, column: Column | Packed, is_export: bool) -> bool:
    if key in _IDENTIFYING or (column.levels and all(map(_ADDRESS.fullmatch, column.levels[:20]))):
        return True
    if key in _EMAIL and column.levels:
        return any("@" in level for level in column.levels)
    if key in _EMAIL | _IDENTIFYING_TEXT or (is_export and key in _IDENTIFYING_IN_EXPORTS):
        return column.levels is not None or bool(np.isnan(column.values).all())
    return False


def _own_column(table: Table, name: str) -> str | None:
    """Qualtrics' column of this name, which comes before any question that shares it."""
    spellings = (name, f"{name}.1", name[0].lower() + name[1:])
    return next((spelling for spelling in spellings if spelling in table.columns), None)


def _drop_unreal_responses(table: Table) -> None:
    unreal = np.zeros(table.rows, dtype=bool)
    if name := _own_column(table, "Status"):
        status = table.unpacked[name]
        worded = [code for code, level in enumerate(status.levels or ()) if _UNREAL_WORDS.search(level)]
        coded = [value for code in _UNREAL_CODES for value in stored_values(status, code)]
        unreal |= np.isin(status.values, [*worded, *coded])
    if name := _own_column(table, "DistributionChannel"):
        channel = table.unpacked[name]
        unreal |= np.isin(channel.values, stored_values(channel, "preview") + stored_values(channel, "test"))
    if unreal.any():
        table.drop_rows(unreal)
        table.notes.append(
            f"Left out {counted(int(unreal.sum()), 'preview, test or spam response')}. "
            "The option keep_previews keeps them."
        )


def _count_unfinished(table: Table) -> None:
    name = _own_column(table, "Finished")
    if (
        name
        and table.columns[name].levels is None
        and (count := int((table.columns[name].values == 0).sum()))
    ):
        table.notes.append(
            f"Kept {counted(count, 'unfinished response')}; the filter '{name}' == 1 leaves them out."
        )
