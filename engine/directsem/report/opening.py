"""The few plain sentences with which a report opens: what was done, how far it holds, and what it found."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from directsem.errors import series
from directsem.estimators.registry import ESTIMATORS
from directsem.report import wording
from directsem.report.estimates import shown_effects
from directsem.report.studies import row_name, target_rows
from directsem.report.wording import counted, p_value, percent, precise, rounded, share
from directsem.schema.base import Test
from directsem.schema.estimates import StandardizedEstimate
from directsem.schema.probes import ConditionalEffect
from directsem.schema.results import CompareResult, FitResult, InvarianceResult, Result, StudyResult
from directsem.schema.steps import Step
from directsem.schema.studies import SampleSize

type Named = tuple[str, StandardizedEstimate]

MOST_EFFECTS = 6
_MEANINGS = {
    "configural": "the same pattern of loadings",
    "thresholds": "equal thresholds",
    "metric": "equal loadings",
    "scalar": "equal intercepts",
    "strict": "equal error variances",
}


def _title(estimator: str) -> str:
    return ESTIMATORS[estimator].title if estimator in ESTIMATORS else estimator


def _few(phrases: Sequence[str]) -> str:
    rest = len(phrases) - MOST_EFFECTS
    return "; ".join(phrases[:MOST_EFFECTS]) + f"; and {rest} more" * (rest > 0)


def _tested(test: Test) -> str:
    p = p_value(test.p)
    return f"{wording.statistic(test)}, p {p if p.startswith('<') else f'= {p}'}"


def _trust(result: Result) -> str:
    counts = Counter(notice.severity for notice in result.warnings)
    if counts["untrustworthy"]:
        return "These results cannot be trusted as they stand: see the first warning below."
    if counts["check"]:
        return f"Read the {counted(counts['check'], 'point')} to check under Warnings before you report this."
    return "No check found a reason to doubt the results."


def _model_and_rows(fit: FitResult) -> tuple[str, str]:
    factors = {p.lhs for p in fit.parameters if p.op == "=~"}
    observed = counted(len({each.name for each in fit.descriptives}), "observed variable")
    size = f"{counted(len(factors), 'factor')} and {observed}" if factors else observed
    groups = f" in {counted(len(fit.groups.n), 'group')}" if fit.groups else ""
    return f"A model with {size}", f"{counted(fit.n, 'case')}{groups}"


def _overall_fit(fit: FitResult) -> Iterator[str]:
    overall = fit.fit
    if overall.chi_square.p is None or not overall.chi_square.df:
        return
    subject = "the model" if overall.scope == "model" else "the measurement model"
    verdict = "rejects" if overall.chi_square.p < 0.05 else "does not reject"
    indices = {"CFI": overall.cfi, "RMSEA": overall.rmsea, "SRMR": overall.srmr}
    shown = "".join(f", {name} = {share(value)}" for name, value in indices.items() if value is not None)
    yield f"The test of exact fit {verdict} {subject}: {_tested(overall.chi_square)}{shown}."


def _sizes(rows: Sequence[Named]) -> str:
    """The largest first."""
    if any(row.std is None for _, row in rows):
        return "with unstandardised sizes: " + _few([f"{n} ({precise(row.est, row.se)})" for n, row in rows])
    ranked = sorted(rows, key=lambda named: -abs(named[1].std or 0))
    return "with standardised sizes: " + _few([f"{name} ({rounded(row.std)})" for name, row in ranked])


def _effects(what: str, rows: Sequence[Named], level: float) -> Iterator[str]:
    found = defaultdict[str, list[Named]](list)
    for name, row in rows:
        if row.ci_lower is None or row.ci_upper is None:
            found["untested"].append((name, row))
        else:
            found["unclear" if row.ci_lower <= 0 <= row.ci_upper else "clear"].append((name, row))
    clear, unclear, untested = found["clear"], found["unclear"], found["untested"]
    if clear:
        yield f"{what} whose {percent(level)} interval excludes zero, {_sizes(clear)}."
    if unclear:
        yield f"{what} whose interval includes zero: {_few([name for name, _ in unclear])}."
    if untested:
        yield f"{what} without an interval, {_sizes(untested)}."


def _moderated_mediation(fit: FitResult) -> Iterator[str]:
    """For the moderators that the probes take. A product is symmetric, so the rest would repeat them."""
    moderators, routes = (
        {probe.moderator for probe in fit.probes},
        defaultdict[str, list[ConditionalEffect]](list),
    )
    for e in fit.conditional_effects:
        if e.kind == "indirect" and len(e.at) == 1 and e.index.keys() & moderators:
            routes[wording.in_group(" → ".join([e.source, *e.through, e.outcome]), e.group)].append(e)
    for route, (first, *others) in routes.items():
        ((name, index),), last = first.index.items(), [first, *others][-1]
        ends = wording.interval(index.ci_lower, index.ci_upper, index.se)
        at = [f"{precise(e.est, e.se)} at {name} = {wording.number(e.at[name], 2)}" for e in (first, last)]
        yield (
            f"The indirect effect {route} is {series(dict.fromkeys(at))}. The index of moderated mediation "
            "is "
            + precise(index.est, index.se)
            + f", {percent(fit.options['level'])} interval {ends}" * (index.se is not None)
            + "."
        )


def _findings(fit: FitResult) -> Iterator[str]:
    paths = [
        (wording.in_group(wording.parameter(p), p.group), p) for p in fit.parameters if p.op == "~" and p.free
    ]
    indirect = [
        (wording.in_group(f"{e.source} → {e.target}", e.group), e)
        for e in shown_effects(fit)
        if e.kind == "indirect"
    ]
    defined = [(wording.in_group(p.lhs, p.group), p) for p in fit.parameters if p.op == ":="]
    caution = " The effects of a product's variables depend on each other: see Interactions." * bool(
        fit.probes
    )
    yield " ".join(_effects("Paths", paths, fit.options["level"])) + caution
    yield " ".join(_effects("Total indirect effects", indirect, fit.options["level"]))
    yield " ".join(islice(_moderated_mediation(fit), MOST_EFFECTS))
    yield " ".join(_effects("Defined parameters", defined, fit.options["level"]))
    loadings = [p.std for p in fit.parameters if p.op == "=~" and p.std is not None]
    if loadings and not paths:
        yield f"The standardised loadings run from {rounded(min(loadings))} to {rounded(max(loadings))}."


def _fit(fit: FitResult) -> Iterator[str]:
    model, rows = _model_and_rows(fit)
    yield " ".join(
        [f"{model} was fitted to {rows} by {_title(fit.estimator)}.", *_overall_fit(fit), _trust(fit)]
    )
    yield from _findings(fit)


def _comparison(result: CompareResult) -> Iterator[str]:
    model, rows = _model_and_rows(next(iter(result.fits.values())))
    if result.steps:
        yield f"{counted(len(result.fits), 'model')} were fitted to the same {rows}. {_trust(result)}"
        yield " ".join(pair.conclusion for pair in result.pairs[:MOST_EFFECTS])
        return
    yield f"{model} was fitted to {rows} by {series(result.estimators)}. {_trust(result)}"
    spreads = [
        (max(values) - min(values), wording.in_group(wording.parameter(p), p.group))
        for p in result.parameters
        if p.op in ("~", "=~") and (values := [e.std for e in p.estimates.values() if e.std is not None])[1:]
    ]
    if spreads:
        spread, name = max(spreads)
        yield f"Their standardised paths and loadings differ by at most {rounded(spread, 3)}, for {name}."


def _step(step: Step) -> str:
    test = step.difference if step.against else step.fit.chi_square
    name = f"{_MEANINGS[step.name]} ({step.name})" if step.name in _MEANINGS else step.name
    if not test or test.p is None:
        return f"There is no test of {name}."
    return f"The test {'rejects' if test.p < 0.05 else 'does not reject'} {name}: {_tested(test)}."


def _invariance(result: InvarianceResult) -> Iterator[str]:
    across = f"the groups {series(result.groups)}" if result.groups else "waves"
    done = f"Measurement invariance across {across} was tested in {counted(result.n, 'case')}."
    yield f"{done} {_trust(result)}"
    yield " ".join(map(_step, result.steps))


def _scales(result: StudyResult) -> Iterator[str]:
    """Each factor's items and omega, where each item has one factor and an error of its own."""
    first = result.population_values[0].group if result.population_values else None
    values = [row for row in result.population_values if row.std and row.group == first]
    loadings = [row for row in values if row.op == "=~"]
    items, factors = [row.rhs for row in loadings], dict.fromkeys(row.lhs for row in loadings)
    others = [r for r in values if r.op in ("~", "~~") and r.lhs != r.rhs and {r.lhs, r.rhs} & set(items)]
    if not items or others or len(set(items)) < len(items) or factors.keys() & items:
        return
    described: dict[str, list[str]] = {}
    for factor in factors:
        own = [abs(row.std or 0) for row in loadings if row.lhs == factor]
        omega = sum(own) ** 2 / (sum(own) ** 2 + sum(1 - loading**2 for loading in own))
        described.setdefault(
            f"{counted(len(own), 'item')} with a reliability of {share(omega, 2)}", []
        ).append(factor)
    for words, names in described.items():
        yield f"{series(names)}{' each' * (len(names) > 1)} measured by {words}"


def _assumptions(result: StudyResult) -> str:
    options, paths = (
        result.options,
        [r for r in result.population_values if r.op == "~" and r.std is not None],
    )
    sizes = [f"{rounded(r.std)} for {row_name(r)}" for r in paths]
    answers = [
        "skewed or heavy-tailed" if options.get("distribution") else "normal",
        "incomplete" if options.get("missing_cells") else "complete",
    ]
    assumed = [
        *(["standardised paths of " + series(sizes)] if sizes else []),
        *_scales(result),
        f"{', '.join(answers)} answers" + " cut into categories" * bool(options.get("likert")),
    ]
    return f"It assumed {'; '.join(assumed)}."


def _plan(result: StudyResult, size: SampleSize) -> str:
    """Worded for a preregistration."""
    if size.n is None:
        return (
            f"No sample size was found for {size.parameter} with {_title(size.estimator)}. {size.note or ''}"
        )
    row = next(iter(target_rows(result)), None)
    name = size.parameter if row is None else row.lhs if row.op == ":=" else row_name(row)
    scale = "a standardised" if result.options.get("standardized") else "a"
    effect = (
        f"{scale} value of {wording.number(row.true)} for {name}" if row and row.true is not None else name
    )
    return (
        f"A Monte Carlo study with {result.replications:,} replications for each sample size found that N = "
        f"{size.n:,} gives {percent(size.power)} power to detect {effect}, by a two-sided test at the "
        f"{percent(round(1 - result.options['level'], 9))} level with {_title(size.estimator)} "
        f"(95% interval for the simulation's error: {size.n_lower:,} to {size.n_upper:,}). "
        + _assumptions(result)
    )


def _study(result: StudyResult) -> Iterator[str]:
    yield from (_plan(result, size) for size in result.sample_size)
    sizes = (
        f"N = {result.n[0]:,}"
        if len(result.n) == 1
        else f"{len(result.n)} sizes from N = {result.n[0]:,} to {result.n[-1]:,}"
    )
    done = f"{result.replications:,} samples were simulated at {sizes}"
    yield f"{done}, and fitted by {series(result.estimators)}. {_trust(result)}"
    powers = [
        f"{share(row.power, 2)} for {row_name(row)}"
        for row in result.summary
        if (row.estimator, row.n) == (result.estimators[0], result.n[-1])
        and row.op in ("~", ":=")
        and row.true
        and row.power is not None
    ]
    if powers and not result.sample_size:
        yield f"At N = {result.n[-1]:,}, the power of {result.estimators[0]} is {_few(powers)}."


def opening(result: Result) -> Iterator[str]:
    """Paragraphs, of which some may be empty."""
    match result:
        case FitResult():
            return _fit(result)
        case CompareResult():
            return _comparison(result)
        case InvarianceResult():
            return _invariance(result)
    return _study(result)
