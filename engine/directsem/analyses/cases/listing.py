"""The rows that stand out, as part of a result and as a table of all rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from directsem.analyses.cases.figures import Figures, free_paths
from directsem.diagnostics.fit_notices import p_text
from directsem.diagnostics.overall_fit import overall_fit
from directsem.diagnostics.reference import reference_fit
from directsem.errors import DirectSEMError, listing, series
from directsem.inference.fit import IMPROPER, Fit
from directsem.inference.sandwich import analytic
from directsem.inference.uncertainty import critical_value
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.base import Notice
from directsem.schema.cases import Case, Reason

MOST_LISTED = 100
_MOST_REFITS = 5
REASONS: dict[Reason, str] = {
    "out_of_range": "a value far outside its column's range",
    "influence": "a large influence on a path",
    "duplicate": "the same answers as an earlier row",
    "same_answer": "one answer to every item, reversed ones too",
    "distance": "an unusual pattern of answers",
}


def _z_values(fit: Fit) -> Array:
    """Of the paths, by analytic errors whatever the request's."""
    outputs = fit.tested_index[*np.array(list(free_paths(fit).values())).T]
    errors = analytic(fit, robust=fit.settings.se != "standard")
    return fit.outputs[outputs, 0] / np.sqrt(errors.covariance(outputs).diagonal())


class Cases:
    def __init__(self, figures: Figures, numbers: Array) -> None:
        """`numbers` are the sample's rows as received, from 1."""
        self.figures, self.fit, self.numbers = figures, figures.fit, numbers
        self.critical = critical_value(self.fit.settings.level, self.fit.sample.design.df)

    def _ranked(self) -> Array:
        """By the gravest reason, and then by how far out."""
        reasons = np.array(list(self.figures.reasons.values()))
        rows, far = np.flatnonzero(reasons.any(axis=0)), np.zeros(reasons.shape[1])
        np.maximum.at(far, *self.figures.outside[1:])
        moved = np.abs(self.figures.influence[:, rows]).max(axis=0, initial=0.0) * reasons[1, rows]
        distance = or_zero(self.figures.distance(rows)[0])
        return rows[np.lexsort((-distance, reasons[:, rows].argmax(axis=0), -moved, -far[rows]))]

    def _described(self, rows: Array) -> Iterator[Case]:
        figures, paths, (columns, cells, _) = self.figures, list(self.figures.paths), self.figures.outside
        for row, distance, p in zip(rows.tolist(), *figures.distance(rows), strict=True):
            case = Case(
                row=self.numbers[row],
                reasons=[reason for reason, has in figures.reasons.items() if has[row]],
                columns=[figures.names[column] for column in columns[cells == row]],
                same_as=self.numbers[figures.copies[row]] if figures.copies[row] >= 0 else None,
                distance=distance,
                distance_p=p,
            )
            if len(own := figures.influence[:, row]):
                most = int(np.abs(own).argmax())
                case.path, case.influence = paths[most].replace("'", ""), float(own[most])
            yield case

    def _changes(self, z: Array, fit_p: float | None, without: Fit) -> Iterator[str]:
        if without.point.status[0] > 0:
            yield "the model has no estimate"
            return
        if self.fit.point.status[0] == IMPROPER and not without.point.status[0]:
            yield "the solution is proper"
        p = None if fit_p is None else overall_fit(without, reference_fit(without)).chi_square.p
        if fit_p is not None and p is not None and (p < 0.05) != (fit_p < 0.05):
            yield f"the test of fit {'rejects' if p < 0.05 else 'no longer rejects'} the model ({p_text(p)})"
        if not len(z) or list(free_paths(without)) != list(self.figures.paths):
            return
        for path, before, after in zip(self.figures.paths, z, _z_values(without), strict=True):
            was, now = (np.sign(each) * (abs(each) > self.critical) for each in (before, after))
            if was != now and np.isfinite([before, after]).all():
                verdict = "changes its sign" if was and now else f"is {'no longer ' * bool(was)}significant"
                yield f"{path} {verdict} (z goes from {before:.2f} to {after:.2f})"

    def listed(self, without: Callable[[int], Fit], fit_p: float | None) -> list[Case]:
        """`without` fits the model with one row, by its number, left out. `fit_p` is that of the test of fit.

        That is tried for the worst few of the rows that are mistyped or could carry a path across its bound.
        """
        if not len(rows := self._ranked()[:MOST_LISTED]):
            return []
        cases, moves = list(self._described(rows)), np.abs(self.figures.influence[:, rows])
        z = _z_values(self.fit) if len(moves) else np.zeros(0)
        reach = (np.abs(np.abs(z) - self.critical)[:, None] < moves * (1.5 + moves * np.abs(z)[:, None])).any(
            axis=0
        )
        reach |= self.figures.reasons["out_of_range"][rows]
        for index in np.flatnonzero(reach)[:_MOST_REFITS]:
            try:
                cases[index].changes = list(self._changes(z, fit_p, without(cases[index].row)))
            except DirectSEMError:
                cases[index].changes = ["the model has no estimate"]
        return sorted(cases, key=lambda case: ("out_of_range" not in case.reasons, not case.changes))

    def notices(self, cases: list[Case]) -> Iterator[Notice]:
        sentences = []
        for reason, has in self.figures.reasons.items():
            if count := int(has.sum()):
                own = [case for case in cases if reason in case.reasons][:5]
                rows = series(
                    [*(case.row for case in own), *[f"{count - len(own)} more"] * (count > len(own))]
                )
                where = dict.fromkeys(
                    name for case in own for name in case.columns if reason == "out_of_range"
                )
                subject = (
                    f"{count} rows have"
                    if not own
                    else f"Row {rows} has"
                    if count == 1
                    else f"Rows {rows} have"
                )
                sentences.append(f"{subject} {REASONS[reason]}{f' ({listing(where)})' if where else ''}.")
        sentences += [f"Without row {case.row}, {series(case.changes)}." for case in cases if case.changes]
        if sentences:
            grave = any(case.changes or set(case.reasons) - {"distance"} for case in cases)
            message = " ".join([*sentences, "No row was removed for this."])
            yield Notice(code="unusual_cases" if grave else "outlying_cases", message=message)

    def table(self, received: int) -> dict[str, Any]:
        """A column for each figure, over all rows received. NaN marks a row that was left out."""
        figures = self.figures
        found = dict(zip(("distance", "distance_p"), figures.distance(slice(None)), strict=True))
        found |= {f"flag: {reason}": has for reason, has in figures.reasons.items()}
        found["same_as"] = np.where(figures.copies >= 0, self.numbers[figures.copies], np.nan)
        names = ("influence: " + name.replace("'", "") for name in figures.paths)
        found |= dict(zip(names, figures.influence, strict=False))
        aligned = np.full((len(found), received), np.nan)
        aligned[:, self.numbers - 1] = list(found.values())
        return dict(zip(found, aligned, strict=True))
