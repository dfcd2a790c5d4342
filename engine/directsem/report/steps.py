"""Tables of models that are tested against one another, of cut-offs and of odd cases.

The text summary prints these too, so their own words are ASCII.
"""

from collections.abc import Iterator, Sequence

from directsem.analyses.cases.listing import REASONS
from directsem.errors import series
from directsem.report import wording
from directsem.report.blocks import Block, Items, Paragraph, Table
from directsem.report.wording import number, p_value, rounded, share
from directsem.schema.base import Notice, Test
from directsem.schema.results import CompareResult, FitResult, InvarianceResult
from directsem.schema.steps import Step

MOST_ITEMS = 15
MOST_CASES = 15
_SEVERITIES = {"untrustworthy": "Do not trust the result", "check": "Check this", "info": "For information"}


def warning_text(notice: Notice) -> str:
    return f"{_SEVERITIES[notice.severity]}: {notice.message} Next: {notice.next_step}"


def difference_kind(steps: Sequence[Step]) -> str:
    if steps[0].fit.estimator == "dwls":
        return "scaled and shifted"
    return "scaled" if any(step.fit.unadjusted for step in steps) else "plain"


def _tested(test: Test) -> list[str]:
    return [rounded(test.statistic), number(test.df, 0), p_value(test.p)]


def _step_tables(steps: Sequence[Step], criteria: bool) -> Iterator[Table]:
    rows = [
        [
            *(step.name, *_tested(step.fit.chi_square)),
            *map(share, (step.fit.cfi, step.fit.tli, step.fit.rmsea, step.fit.srmr)),
            *[number(step.fit.aic, 1), number(step.fit.bic, 1)] * criteria,
        ]
        for step in steps
    ]
    last = steps[-1].fit
    notes = [
        f"Each is tested by {last.method}.",
        *["The indices are the robust ones."] * bool(last.unadjusted and last.robust),
    ]
    notes += dict.fromkeys(step.fit.note for step in steps if step.fit.note)
    columns = ["Model", "Chi-square", "df", "p", "CFI", "TLI", "RMSEA", "SRMR", *["AIC", "BIC"] * criteria]
    yield Table("Fit of each model", columns, rows, notes)
    tested = [(step, step.difference) for step in steps if step.against and step.difference]
    rows = [
        [
            step.name,
            str(step.against),
            *_tested(test),
            *map(share, (step.cfi_change, step.rmsea_change, step.srmr_change)),
        ]
        for step, test in tested
    ]
    kind = difference_kind(steps)
    notes = ["A small p speaks against the added restrictions. The indices' columns hold their changes."]
    notes += [f"The test is {kind}, so it is not the difference of the chi-squares above."] * (
        kind != "plain"
    )
    notes += [f"{step.name}: {test.note}" for step, test in tested if test.note]
    columns = ["Model", "Against", "Difference", "df", "p", "CFI", "RMSEA", "SRMR"]
    yield Table("Difference tests", columns, rows, notes, worded=2)


def ladder(result: InvarianceResult) -> Iterator[Block]:
    steps = [*result.steps, *filter(None, [result.partial])]
    yield from _step_tables(steps, criteria=result.estimator == "ml")
    rows = [
        [step.name, f"{own.draws:,}", p_value(own.p), p_value(own.cfi_p), share(own.cfi_critical)]
        for step in steps
        if (own := step.permutation)
    ]
    note = (
        "Of the unscaled chi-square and the plain CFI for the configural step, and of their changes for the "
        "others. 5% of the permutations lie below the critical value."
    )
    yield Table("Permutation tests", ["Step", "Permutations", "p", "p of CFI", "Critical CFI"], rows, [note])


def items(result: InvarianceResult) -> Iterator[Block]:
    rows = [
        [
            *(f"{item.lhs} {item.op} {item.rhs}".strip(), item.step, item.largest_in),
            *(
                rounded(item.statistic),
                str(item.df),
                p_value(item.p),
                p_value(item.p_holm),
                rounded(item.effect),
            ),
        ]
        for item in result.items[:MOST_ITEMS]
    ]
    notes = [
        "Score tests, each in the step that brings the equality in. The effect is dMACS, in the item's "
        "standard deviations; for an error variance it is the change in its root. One failing item also "
        "raises the tests of the others on its factor.",
        *[f"These are the worst {MOST_ITEMS} of {len(result.items)}."] * (len(result.items) > MOST_ITEMS),
    ]
    columns = ["Equality", "Step", "Largest in", "Chi-square", "df", "p", "Holm p", "Effect"]
    yield Table("Equalities, worst first", columns, rows, notes, worded=3)
    if found := result.group_partial[len(result.options.get("group_partial", ())) :]:
        listed = ", ".join(f'"{text}"' for text in result.group_partial)
        yield Paragraph(
            f"To free the {wording.counted(len(found), 'parameter')} that fail most, set "
            f'"group_partial" to [{listed}]. '
            "The steps do not use this."
            + " The partial scalar model does, and its p is too high since it was chosen from these data."
            * bool(result.partial)
        )


def means(result: InvarianceResult) -> Table:
    freed = bool(result.partial)
    rows = [
        [
            *(
                m.factor,
                m.second,
                wording.precise(m.est, m.se),
                wording.precise(m.se, m.se),
                p_value(m.p),
                rounded(m.d),
            ),
            *[rounded(m.partial_d), p_value(m.partial.p if m.partial else None), rounded(m.shift)] * freed,
        ]
        for m in result.means
    ]
    firsts = series(dict.fromkeys(m.first for m in result.means)) if rows else ""
    notes = [f"Each minus the mean in {firsts}, in the scalar model. Cohen's d uses the factor's pooled SD."]
    notes += ["The partial model frees the equalities that fail, and the shift is the change in d."] * freed
    columns = ["Factor", "In", "Difference", "SE", "p", "d", *["Partial d", "Partial p", "Shift"] * freed]
    return Table("Differences in the factors' means", columns, rows, notes, worded=2)


def models(result: CompareResult) -> Iterator[Block]:
    yield from _step_tables(result.steps, criteria=False)
    rows = [
        [
            *(pair.second, pair.first, pair.relation.replace("_", " ")),
            *(rounded(pair.aic_difference, 1), rounded(pair.bic_difference, 1)),
            *(
                [rounded(own.z), p_value(own.p), p_value(own.distinguishable_p)]
                if (own := pair.vuong)
                else [""] * 3
            ),
        ]
        for pair in result.pairs
    ]
    note = (
        "AIC and BIC are the model's minus the other's, so a negative value favours the model. A positive z "
        "of Vuong's test does too, if the last column shows that the two can be told apart."
    )
    columns = ["Model", "Other", "Relation", "AIC", "BIC", "Vuong z", "p", "p of same"]
    yield Table("Each pair", columns, rows, [note], worded=3)
    yield Items([pair.conclusion for pair in result.pairs])


def cutoffs(result: FitResult) -> Iterator[Block]:
    if not (found := result.cutoffs):
        return
    rows = [["Observed", "", *map(share, (result.fit.cfi, result.fit.rmsea, result.fit.srmr))]] * bool(
        found.levels
    )
    for before, own in zip([None, *found.levels], found.levels, strict=False):
        omitted = (
            "+ " * (own.level > 1) + ", ".join(own.omitted[len(before.omitted) :]) if before else "nothing"
        )
        rows.append([f"Level {own.level}", omitted, *map(share, (own.cfi, own.rmsea, own.srmr))])
    note = (
        "From complete, normal samples of this size. At level 0 the model is true, and 95% of samples fit "
        "better than the cut-off. At the others it omits the terms shown, and at least "
        "90% fit worse. An index "
        "that cannot detect a level has no cut-off for it."
    )
    yield Table("Simulated cut-offs", ["", "Omits", "CFI", "RMSEA", "SRMR"], rows, [note], worded=2)
    yield Paragraph(found.conclusion)


def cases(result: FitResult) -> Table:
    shown = result.cases[:MOST_CASES]
    paths = any(case.path for case in shown)
    rows = [
        [
            str(case.row),
            ", ".join(reason.replace("_", " ") for reason in case.reasons)
            + f" ({', '.join(case.columns)})" * bool(case.columns)
            + f" (as row {case.same_as})" * bool(case.same_as),
            *[case.path or ""] * paths,
            *[rounded(case.influence)] * paths,
            rounded(case.distance, 1),
        ]
        for case in shown
    ]
    used = [reason for reason in REASONS if any(reason in case.reasons for case in shown)]
    notes = [f"{reason.replace('_', ' ').capitalize()}: {REASONS[reason]}." for reason in used]
    notes += ["Rows count from 1 as received. The distance is Mahalanobis's, squared."]
    notes += ["A row moves the path by about that many standard errors."] * paths
    notes += [f"These are the worst {MOST_CASES}."] * (len(result.cases) > MOST_CASES)
    columns = ["Row", "Why", *["Path moved most", "By"] * paths, "Distance"]
    return Table("Rows that stand out", columns, rows, notes, worded=2 + paths)
