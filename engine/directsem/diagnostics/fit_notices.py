"""Warnings from the tests of a fit."""

from collections.abc import Iterator, Sequence

from directsem.errors import listing, series, within_group
from directsem.schema.base import Notice
from directsem.schema.equations import Equation
from directsem.schema.fit import OverallFit, Suggestion


def _names(equations: Sequence[Equation]) -> str:
    return listing(dict.fromkeys(e.dependent for e in equations))


def _term(suggestion: Suggestion) -> str:
    return f"{suggestion.lhs} {suggestion.op} {suggestion.rhs}".strip()


def p_text(p: float) -> str:
    return "p < .001" if p < 0.001 else f"p = {p:.3f}"


def _indices_text(fit: OverallFit) -> str:
    shown = {"CFI": fit.cfi, "RMSEA": fit.rmsea, "SRMR": fit.srmr}
    return "".join(f", {name} {value:.3f}" for name, value in shown.items() if value is not None)


def rejection(code: str, what: str, overall: OverallFit, p: float, hint: str = "") -> Notice:
    """The misfit that a test found is grave if it is also large, both by RMSEA's lower bound and by CFI."""
    message = f"The test of overall fit rejects the {what} ({p_text(p)}{_indices_text(overall)})."
    least, cfi = overall.rmsea_lower or 0.0, 1.0 if overall.cfi is None else overall.cfi
    if not ((least > 0.05 and cfi < 0.9) or (least > 0.1 and cfi < 0.95)):
        return Notice(code=code, message=message + hint)
    return Notice(
        code=code,
        message=f"{message} It fits badly, so its estimates may be far off.{hint}",
        severity="untrustworthy",
        next_step="Revise the model before you interpret it. Start from its modification indices and its "
        "largest residual correlations.",
    )


def about_instruments(equations: Sequence[Equation]) -> Iterator[Notice]:
    """For a fit whose estimates come from these equations."""
    if weak := [e for e in equations if any(s.f is not None and s.f < 10 for s in e.first_stage)]:
        yield Notice(
            code="weak_instruments",
            message="The instruments are weak or many (first-stage F below 10) in the equation of "
            f"{_names(weak)}. Such estimates "
            "lean towards least squares; the default intervals and the Anderson-Rubin sets allow for that.",
        )
    if spanning := [e for e in equations if any(s.df2 < 1 for s in e.first_stage)]:
        yield Notice(
            code="instruments_span_rows",
            message=f"The instruments span all rows in the equation of {_names(spanning)}, so its fit equals "
            "(penalised) least squares and has no Sargan test.",
        )


def about_tests(
    equations: Sequence[Equation],
    overall: OverallFit,
    suggestions: Sequence[Suggestion],
    differing: Sequence[str],
    robust: bool,
) -> Iterator[Notice]:
    """`differing` are the paths that stand out in Hausman's test."""
    best = ""
    if suggestions:
        best = (
            " The addition that would help most is "
            f"'{_term(suggestions[0])}'{within_group(suggestions[0].group)}."
        )
    if overall.convergence is None and overall.note:
        yield Notice(code="no_overall_fit", message=overall.note)
    test = overall.chi_square if overall.chi_square.p is not None else overall.browne
    if test and test.p is not None and test.p < 0.05:
        what = "model" if overall.scope == "model" else "measurement model"
        yield rejection("model_rejected", what, overall, test.p, best)
    if overall.hausman and overall.hausman.p is not None and overall.hausman.p < 0.05:
        yield Notice(
            code="paths_differ",
            message="The standardised paths differ from those of the model's "
            f"{str(overall.estimator).upper()} fit by more than chance (Hausman's test): "
            f"{series(differing[:5])}. Both are right if the model is, so this is a sign of misfit, which "
            f"that fit spreads over more parameters.{best}",
        )
    tests = [e.robust_overidentification if robust else e.sargan for e in equations]
    if rejected := [
        e for e, test in zip(equations, tests, strict=True) if test.p_holm is not None and test.p_holm < 0.05
    ]:
        causes = [_term(s.explanations[0]) for e in rejected for s in e.suspects[:1] if s.explanations]
        hint = f" Adding {listing(dict.fromkeys(causes), 5)} would explain it." if causes else ""
        yield Notice(
            code="overidentification_rejected",
            message=f"The local test rejects the equation of {_names(rejected)} (Holm-adjusted p below "
            "0.05): its error correlates with a variable that the model says it does not, so its loadings or "
            f"paths may be biased.{hint}",
        )
