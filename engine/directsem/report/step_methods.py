"""The methods text for tests of invariance, comparisons of models, and a fit's further checks."""

from collections.abc import Iterator, Sequence

from directsem.errors import series
from directsem.estimators.references import Work
from directsem.estimators.registry import ESTIMATORS
from directsem.report.steps import difference_kind
from directsem.report.wording import counted
from directsem.schema.results import CompareResult, FitResult, InvarianceResult
from directsem.schema.steps import Step

WU = Work(
    "Wu, H., & Estabrook, R.",
    2016,
    "Identification of confirmatory factor analysis models of different levels of invariance for ordered "
    "categorical outcomes.",
    "Psychometrika, 81",
    ", 1014-1045",
)
SATORRA_BENTLER = Work(
    "Satorra, A., & Bentler, P. M.",
    2001,
    "A scaled difference chi-square test statistic for moment structure analysis.",
    "Psychometrika, 66",
    ", 507-514",
)
SATORRA = Work(
    "Satorra, A.",
    2000,
    "Scaled and adjusted restricted tests in multi-sample analysis of moment structures. In",
    "Innovations in multivariate statistical analysis",
    " (pp. 233-247). Kluwer",
)
NYE = Work(
    "Nye, C. D., & Drasgow, F.",
    2011,
    "Effect size indices for analyses of measurement equivalence: Understanding the practical importance of "
    "differences between groups.",
    "Journal of Applied Psychology, 96",
    ", 966-980",
)
JORGENSEN = Work(
    "Jorgensen, T. D., Kite, B. A., Chen, P.-Y., & Short, S. D.",
    2018,
    "Permutation randomization methods for testing measurement equivalence and detecting differential item "
    "functioning in multiple-group confirmatory factor analysis.",
    "Psychological Methods, 23",
    ", 708-728",
)
NESTING = Work(
    "Bentler, P. M., & Satorra, A.",
    2010,
    "Testing model nesting and equivalence.",
    "Psychological Methods, 15",
    ", 111-123",
)
VUONG = Work(
    "Vuong, Q. H.",
    1989,
    "Likelihood ratio tests for model selection and non-nested hypotheses.",
    "Econometrica, 57",
    ", 307-333",
)
MCNEISH = Work(
    "McNeish, D., & Wolf, M. G.",
    2023,
    "Dynamic fit index cutoffs for confirmatory factor analysis models.",
    "Psychological Methods, 28",
    ", 61-88",
)
_MISSING = {
    "listwise": "Incomplete rows were deleted listwise.",
    "fiml": "Missing cells were handled by full-information maximum likelihood.",
    "available": "Each correlation used all rows that had both variables.",
}


class StepMethods:
    """`text` is a paragraph, which may be empty, and `cited` the works that it names."""

    def __init__(self, result: FitResult | CompareResult | InvarianceResult) -> None:
        self.cited: set[Work] = set()
        if isinstance(result, InvarianceResult):
            self.text = " ".join(self._invariance(result))
        else:
            self.text = " ".join(self._fit(result) if isinstance(result, FitResult) else self._models(result))

    def _cite(self, work: Work) -> str:
        self.cited.add(work)
        return f"({work.citation()})"

    def _differences(self, steps: Sequence[Step]) -> str:
        kind = difference_kind(steps)
        source = "" if kind == "plain" else f" {self._cite(SATORRA_BENTLER if kind == 'scaled' else SATORRA)}"
        return f"Nested models were compared by the {kind} chi-square difference test{source}."

    def _invariance(self, result: InvarianceResult) -> Iterator[str]:
        options = result.options
        across = [f"{len(result.groups)} groups of {options['group']}"] if result.groups else []
        across += [f"the waves {series(factors)}" for factors in options["waves"]]
        yield (
            f"Measurement invariance across {series(across)} was tested in {counted(result.n, 'row')} by "
            f"{ESTIMATORS[result.estimator].title}, in the steps "
            f"{series(step.name for step in result.steps)}."
        )
        yield from result.rows.notes
        if result.rows.missing_cells:
            yield _MISSING[result.rows.method]
        if design := [
            f"{name} ({options[name]})" for name in ("weights", "cluster", "strata") if options[name]
        ]:
            yield f"The tests allowed for the survey's {series(design)}."
        if options["replicate_weights"]:
            yield "Sampling variances came from replicate weights."
        if options["waves"]:
            yield "The errors of the same item covaried over time."
        if options["ordinal"]:
            yield (
                "Ordinal items were identified so that each step adds only its own "
                f"equalities {self._cite(WU)}."
            )
        if partial := options.get("group_partial"):
            yield f"In every step, {series(partial)} stayed free."
        yield self._differences(result.steps)
        yield f"Single equalities were examined by score tests and the effect size dMACS {self._cite(NYE)}."
        if permutations := options["permutations"]:
            yield (
                f"Each step was also tested by {permutations['draws']:,} permutations of "
                "the groups, with seed "
                f"{options['seed']} {self._cite(JORGENSEN)}."
            )
        yield f"All computations used DirectSEM {result.versions['directsem']}."

    def _models(self, result: CompareResult) -> Iterator[str]:
        if not result.steps:
            return
        yield f"The models {series(result.fits)} were fitted to the same {counted(result.n, 'row')}."
        yield f"Nesting and equivalence were checked numerically {self._cite(NESTING)}."
        if any(pair.difference for pair in result.pairs):
            yield self._differences(result.steps)
        if any(pair.vuong for pair in result.pairs):
            yield (
                f"Models that were not nested were compared by AIC, BIC and Vuong's test {self._cite(VUONG)}."
            )

    def _fit(self, result: FitResult) -> Iterator[str]:
        if result.wald:
            yield f"The equalities {series(result.options['wald'])} were tested jointly by a Wald test."
        if result.cutoffs and result.cutoffs.levels:
            yield (
                "Cut-offs for the fit indices were simulated for this model and sample size, from "
                f"{result.options['cutoffs']['draws']:,} samples at each level of misfit "
                f"{self._cite(MCNEISH)}."
            )
