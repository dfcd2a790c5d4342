"""The methods text. Every sentence follows from the result, which holds the options that really ran."""

from collections.abc import Iterator, Sequence

from directsem.errors import series
from directsem.estimators import references as works
from directsem.estimators.base import Context, Options
from directsem.estimators.registry import ESTIMATORS
from directsem.report.outline import outline
from directsem.report.preparation import preparation
from directsem.report.wording import INTERVALS, counted, has_instruments, percent
from directsem.schema.results import CompareResult, FitResult, StudyResult, named_fits

_CENTERING = {
    True: "Variables were centred in product terms.",
    False: "Variables were not centred in product terms; a factor's mean was 0 unless the model freed it.",
}
_MEANING: dict[tuple[str, object], str] = {
    (
        "model_type",
        "growth",
    ): "As in any growth model, the factors' intercepts were free and the items' were 0, "
    "unless the model said otherwise.",
    (
        "scaling",
        "variance",
    ): "Each factor was scaled by fixing its variance, or that of its disturbance, at 1.",
    ("scaling", "effects"): "Each factor was scaled by effects coding, so that its loadings averaged 1.",
    ("orthogonal", True): "Factors were uncorrelated unless the model said otherwise.",
}
_MISSING = {
    "listwise": "Incomplete rows were deleted listwise",
    "two_stage": "Missing cells were handled in two stages, from EM estimates of the moments",
    "fiml": "Missing cells were handled by full-information maximum likelihood",
    "available": "Every row with at least one item for each factor was kept, with its own error variances",
    "auto": "Missing cells were handled in two stages (EM) where the model and the sample size allowed it, "
    "and otherwise listwise",
}


class Methods:
    """`paragraphs` is the text, and `cited` the works that it names."""

    def __init__(
        self, result: FitResult | CompareResult | StudyResult, reading_notes: Sequence[str] = ()
    ) -> None:
        self.cited: set[works.Work] = set()
        self._reading_notes, self._centered = reading_notes, result.options.get("center") is not False
        table = outline(result)
        self._products, self._has_factors = table.products, bool(table.latent)
        self._n = None if isinstance(result, StudyResult) else result.n
        self._widened = isinstance(result, StudyResult) or all(
            f.fit.estimator for f in named_fits(result).values()
        )
        self._level = percent(result.options["level"])
        meaning = [text for (name, value), text in _MEANING.items() if result.options.get(name) == value]
        parts: list[list[str]]
        if isinstance(result, StudyResult):
            parts = [[*self._study(result), *meaning]]
            for options in result.options["estimators"]:
                parts.append([f"{options['name']}:", *self._estimator(options), *self._errors(options, None)])
        elif isinstance(result, CompareResult):
            first = result.fits[result.estimators[0]]
            same = " and the same draws" * bool(first.bootstrap)
            parts = [[f"The estimators {series(result.estimators)} were applied to the same rows{same}."]]
            parts[0] += [*self._data(first), *meaning]
            parts += [[f"{name}:", *self._fit(fit)] for name, fit in result.fits.items()]
        else:
            parts = [[*self._data(result), *meaning, *self._fit(result), *self._judging(result)]]
        parts[-1].append(f"All computations used DirectSEM {result.versions['directsem']}.")
        self.paragraphs = [" ".join(part) for part in parts]

    def _cite(self, work: works.Work) -> str:
        self.cited.add(work)
        return f"({work.citation()})"

    def _missing(self, method: str, ordinal: bool) -> str:
        if method == "available" and ordinal:
            return "Each correlation used all rows that had both variables."
        return _MISSING[method] + (f" {self._cite(works.SAVALEI)}." if method == "two_stage" else ".")

    def _data(self, fit: FitResult) -> Iterator[str]:
        rows, options = fit.rows, fit.options
        if rows.method == "moments":
            yield f"The analysis used the summary statistics of {counted(fit.n, 'case')}."
            return
        yield from preparation(fit, self._reading_notes)
        if any(rows.missing_cells.values()):
            yield self._missing(rows.method, self._polychoric(options))
            yield from (
                [f"This assumes that {rows.assumption[0].lower()}{rows.assumption[1:]}"]
                if rows.assumption
                else []
            )
        yield from self._ordinal(options)
        if fit.imputations:
            what = "sets of plausible values" if options.get("plausible_values") else "imputed data sets"
            yield (
                f"The model was fitted to each of {fit.imputations} {what}, and the results were pooled by "
                f"Rubin's rules with small-sample degrees of freedom {self._cite(works.BARNARD_RUBIN)}. "
                f"Tests of fit were pooled from the stacked data {self._cite(works.CHAN_MENG)}."
            )
        if fit.fit.levels and fit.design:
            how = "" if fit.estimator == "ml" else ", found by analysis of variance"
            yield (
                f"The model had random intercepts for {fit.design.clusters:,} clusters "
                f"({options['cluster']}), and was fitted to the moments within and between them{how} "
                f"{self._cite(works.MUTHEN_LEVELS)}."
            )
        design = [f"sampling weights ({options['weights']})"] if options["weights"] else []
        if fit.design and options["cluster"] and not fit.fit.levels:
            design.append(f"{fit.design.clusters:,} clusters ({options['cluster']})")
        if fit.design and options["strata"]:
            design.append(f"{fit.design.strata:,} strata ({options['strata']})")
        if options.get("finite_population"):
            design.append(f"a finite-population correction ({options['finite_population']})")
        if design:
            yield f"The survey design had {series(design)}."
        if fit.design and fit.design.df is not None and options["se"] != "none":
            yield f"Tests and intervals used {fit.design.df:,} design degrees of freedom."
        if fit.groups:
            kinds = [kind.replace("_", " ") for kind in options["group_equal"]]
            equal = f", with {series(kinds)} held equal" if kinds else ""
            equal += f" except {series(partial)}" if (partial := options.get("group_partial")) else ""
            yield f"The model was fitted in {len(fit.groups.n)} groups of {options['group']}{equal}."

    def _polychoric(self, options: Options) -> bool:
        """With products of factors, ordinal items enter the likelihood itself."""
        return bool(options["ordinal"]) and not (self._products and self._has_factors)

    def _ordinal(self, options: Options) -> Iterator[str]:
        if ordinal := ", ".join(options["ordinal"]):
            how = (
                "by polychoric and polyserial correlations" if self._polychoric(options) else "as categories"
            )
            yield f"Ordinal items ({ordinal}) entered {how}."

    def _context(self, options: Options) -> Context:
        return Context(options, self._products, self._has_factors, self._n, self._cite, self._widened)

    def _estimator(self, options: Options) -> Iterator[str]:
        yield from ESTIMATORS[options["estimator"]].methods_text(self._context(options))
        if self._products:
            yield _CENTERING[self._centered]

    def _bootstrap(self, options: Options, fit: FitResult | None) -> Iterator[str]:
        settings = options["bootstrap"]
        source = f"{settings['draws']:,} bootstrap draws {self._cite(works.EFRON)}"
        if fit and fit.design and fit.design.strata is not None:
            units = "clusters" if options["cluster"] else "rows"
            source += f", by rescaled resampling of {units} within any strata {self._cite(works.RAO_WU)}"
        kind = INTERVALS[settings["interval"]]
        yield f"Standard errors and {self._level} {kind} intervals came from {source}."
        if fit and (draws := fit.bootstrap):
            yield (
                f"Of the draws (seed {options['seed']}), {draws.draws - draws.used:,} failed and were left "
                f"out, and {draws.improper:,} with an improper value were kept."
            )
        if fit and fit.bootstrap and fit.bootstrap.p_from == "wald":
            yield "The p-values are from Wald tests with the bootstrap standard error."
        else:
            yield "The p-values were found by inverting these intervals."

    def _errors(self, options: Options, fit: FitResult | None) -> Iterator[str]:
        se = options["se"]
        if se == "none":
            yield "No standard errors were computed."
            return
        if se == "bootstrap":
            yield from self._bootstrap(options, fit)
        else:
            if se == "replicate":
                weights = options["replicate_weights"]
                stated = [f"method {weights['method']}"] * bool(weights["method"])
                stated += [f"{k} = {weights[k]:g}" for k in ("rho", "scale") if weights.get(k) is not None]
                stated += ["a scale for each replicate"] * bool(weights.get("scales"))
                source = f"{len(weights['columns'])} replicate weights ({', '.join(stated)})"
            elif se == "jackknife":
                source = "the jackknife"
            elif fit and fit.fit.levels:
                source = "normal theory" if se == "standard" else "a sandwich estimator over clusters"
            elif fit and fit.design:
                source = "design-based linearisation"
            elif fit and fit.rows.method == "moments":
                source = "normal theory"
            else:
                source = ESTIMATORS[options["estimator"]].errors_text(self._context(options))
            yield f"Standard errors, Wald tests and {self._level} intervals came from {source}."

    def _fit(self, fit: FitResult) -> Iterator[str]:
        yield from self._estimator(fit.options)
        yield from self._errors(fit.options, fit)
        if fit.fit.chi_square.statistic is not None:
            part = "model" if fit.fit.scope == "model" else "measurement part"
            tests = {
                None: works.BROWNE,
                "dwls": works.MUTHEN,
                "ml": fit.fit.unadjusted and works.YUAN_BENTLER,
            }
            source = f" {self._cite(own)}" if (own := tests.get(fit.fit.estimator)) else ""
            yield f"The fit of the {part} was tested with {fit.fit.method}{source}."
            if fit.fit.unadjusted and fit.fit.robust:
                work = works.SAVALEI_INDICES if fit.fit.estimator == "dwls" else works.BROSSEAU_LIARD
                yield f"CFI, TLI and RMSEA are the robust versions {self._cite(work)}."

    def _judging(self, fit: FitResult) -> Iterator[str]:
        if fit.fit.bollen_stine and fit.fit.bollen_stine.p is not None:
            draws = fit.options["bollen_stine"]["draws"]
            yield f"Fit was also tested by a bootstrap of {draws:,} draws {self._cite(works.BOLLEN_STINE)}."
        if fit.fit.hausman and fit.fit.hausman.p is not None:
            yield f"The paths were checked against those of that fit {self._cite(works.HAUSMAN)}."
        if any(e.sargan.statistic is not None for e in fit.equations):
            how = ", by two-stage least squares" * (not has_instruments(fit))
            yield f"Overidentified equations were tested one by one{how} {self._cite(works.SARGAN)}."
        if has_instruments(fit) and any(
            stage.f is not None for e in fit.equations for stage in e.first_stage
        ):
            yield f"Instrument strength was judged by conditional F statistics {self._cite(works.SANDERSON)}."
        if any(probe.regions for probe in fit.probes):
            regions = f"regions of significance {self._cite(works.JOHNSON_NEYMAN)}"
            yield f"Products were probed by simple slopes and {regions}."
        if any(effect.index for effect in fit.conditional_effects):
            yield f"Moderated mediation was tested by its index {self._cite(works.HAYES)}."

    def _study(self, study: StudyResult) -> Iterator[str]:
        options, sizes = study.options, series(f"{n:,}" for n in study.n)
        yield (
            f"From the population model, {study.replications:,} samples were drawn at "
            f"{'each of ' * (len(study.n) > 1)}N = {sizes} (seed {options['seed']})."
        )
        if (shape := options["distribution"]) and (shape["skewness"] or shape["kurtosis"]):
            kurtosis = (
                "the kurtosis of a gamma distribution"
                if shape["kurtosis"] is None
                else f"excess kurtosis {shape['kurtosis']:g}"
            )
            yield f"Every independent source of variation had skewness {shape['skewness']:g} and {kurtosis}."
        else:
            yield "Every independent source of variation was normal."
        if groups := options.get("groups") or {row.group: 1 for row in study.population_values if row.group}:
            shares = series(
                f"{percent(round(own / sum(groups.values()), 3))} in group {name}"
                for name, own in groups.items()
            )
            yield f"Each sample had {shares}."
        if clusters := options.get("clusters"):
            icc = (
                ""
                if clusters.get("icc") is None
                else f", with an intraclass correlation of {clusters['icc']:.2g}"
            )
            yield f"Cases came in clusters of {clusters['size']}{icc}."
        if likert := options["likert"]:
            yield f"Items were cut into {likert['categories'] or len(likert['thresholds']) + 1} categories."
        yield from self._ordinal(options)
        if gaps := options["missing_cells"]:
            how = (
                f"more often where {gaps['depends_on']} was high"
                if gaps["depends_on"]
                else "completely at random"
            )
            rate = gaps["rate"]
            removed = (
                series(f"{percent(round(own, 3))} of {name}" for name, own in rate.items())
                if isinstance(rate, dict)
                else percent(rate)
            )
            yield f"Of the items' cells, {removed} were removed, {how}."
            methods = dict.fromkeys(
                "fiml"
                if options["missing"] == "auto" and "fiml" in ESTIMATORS[own["estimator"]].missing_methods
                else options["missing"]
                for own in options["estimators"]
            )
            yield from ["Their treatment depended on the estimator."] * (len(methods) > 1)
            yield from (self._missing(method, self._polychoric(options)) for method in methods)
        if options["standardized"]:
            yield "Results are for standardised estimates."
        if target := options["target"]:
            yield (
                f"The N for {percent(target['power'])} power for {target['parameter']} was read from "
                "a probit curve in the square root of N, fitted to the simulated power."
            )
        yield f"Performance is reported with Monte Carlo errors {self._cite(works.MORRIS)}."
