"""The works that a methods paragraph can cite."""

from dataclasses import dataclass

from markupsafe import Markup


@dataclass(frozen=True, order=True)
class Work:
    authors: str
    year: int
    before: str
    italic: str
    after: str

    def citation(self) -> str:
        surnames = [name.removeprefix("& ") for name in self.authors.split(", ")[::2]]
        return f"{' & '.join(surnames) if len(surnames) < 3 else f'{surnames[0]} et al.'}, {self.year}"

    def entry(self) -> Markup:
        return Markup("{} ({}). {} <i>{}</i>{}.").format(
            self.authors, self.year, self.before, self.italic, self.after.replace("-", "\u2013")
        )


def _article(authors: str, year: int, title: str, journal_and_volume: str, pages: str) -> Work:
    return Work(authors, year, f"{title}.", journal_and_volume, f", {pages}")


BOLLEN_1995 = _article(
    "Bollen, K. A.",
    1995,
    "Structural equation models that are nonlinear in latent variables: A least-squares estimator",
    "Sociological Methodology, 25",
    "223-251",
)
BOLLEN_1996 = _article(
    "Bollen, K. A.",
    1996,
    "An alternative two stage least squares (2SLS) estimator for latent variable equations",
    "Psychometrika, 61",
    "109-121",
)
BOLLEN_STINE = _article(
    "Bollen, K. A., & Stine, R. A.",
    1992,
    "Bootstrapping goodness-of-fit measures in structural equation models",
    "Sociological Methods & Research, 21",
    "205-229",
)
BROWNE = _article(
    "Browne, M. W.",
    1984,
    "Asymptotically distribution-free methods for the analysis of covariance structures",
    "British Journal of Mathematical and Statistical Psychology, 37",
    "62-83",
)
CROON = Work(
    "Croon, M.",
    2002,
    "Using predicted latent scores in general latent structure models. "
    "In G. A. Marcoulides & I. Moustaki (Eds.),",
    "Latent variable and latent structure models",
    " (pp. 195-223). Erlbaum",
)
DIJKSTRA = _article(
    "Dijkstra, T. K., & Schermelleh-Engel, K.",
    2014,
    "Consistent partial least squares for nonlinear structural equation models",
    "Psychometrika, 79",
    "585-604",
)
EFRON = Work(
    "Efron, B., & Tibshirani, R. J.", 1993, "", "An introduction to the bootstrap", ". Chapman & Hall"
)
FULLER = Work("Fuller, W. A.", 1987, "", "Measurement error models", ". Wiley")
JOHNSON_NEYMAN = _article(
    "Johnson, P. O., & Neyman, J.",
    1936,
    "Tests of certain linear hypotheses and their application to some educational problems",
    "Statistical Research Memoirs, 1",
    "57-93",
)
JUNG = _article(
    "Jung, S.",
    2013,
    "Structural equation modeling with small sample sizes using two-stage ridge least-squares estimation",
    "Behavior Research Methods, 45",
    "75-81",
)
MORRIS = _article(
    "Morris, T. P., White, I. R., & Crowther, M. J.",
    2019,
    "Using simulation studies to evaluate statistical methods",
    "Statistics in Medicine, 38",
    "2074-2102",
)
RAO_WU = _article(
    "Rao, J. N. K., & Wu, C. F. J.",
    1988,
    "Resampling inference with complex survey data",
    "Journal of the American Statistical Association, 83",
    "231-241",
)
SANDERSON = _article(
    "Sanderson, E., & Windmeijer, F.",
    2016,
    "A weak instrument F-test in linear IV models with multiple endogenous variables",
    "Journal of Econometrics, 190",
    "212-221",
)
SARGAN = _article(
    "Sargan, J. D.",
    1958,
    "The estimation of economic relationships using instrumental variables",
    "Econometrica, 26",
    "393-415",
)
SAVALEI = _article(
    "Savalei, V., & Bentler, P. M.",
    2009,
    "A two-stage approach to missing data: Theory and application to auxiliary variables",
    "Structural Equation Modeling, 16",
    "477-497",
)
GRAHAM = _article(
    "Graham, J. W.",
    2003,
    "Adding missing-data-relevant variables to FIML-based structural equation models",
    "Structural Equation Modeling, 10",
    "80-100",
)
HAUSMAN = _article(
    "Hausman, J. A.", 1978, "Specification tests in econometrics", "Econometrica, 46", "1251-1271"
)
MUTHEN = _article(
    "Muthén, B.",
    1984,
    "A general structural equation model with dichotomous, ordered categorical, and continuous latent "
    "variable indicators",
    "Psychometrika, 49",
    "115-132",
)
YUAN_BENTLER = _article(
    "Yuan, K.-H., & Bentler, P. M.",
    2000,
    "Three likelihood-based methods for mean and covariance structure analysis with nonnormal missing data",
    "Sociological Methodology, 30",
    "165-200",
)
BROSSEAU_LIARD = _article(
    "Brosseau-Liard, P. E., & Savalei, V.",
    2014,
    "Adjusting incremental fit indices for nonnormality",
    "Multivariate Behavioral Research, 49",
    "460-470",
)
SAVALEI_INDICES = _article(
    "Savalei, V.",
    2021,
    "Improving fit indices in structural equation modeling with categorical data",
    "Multivariate Behavioral Research, 56",
    "390-407",
)
KLEIN = _article(
    "Klein, A., & Moosbrugger, H.",
    2000,
    "Maximum likelihood estimation of latent interaction effects with the LMS method",
    "Psychometrika, 65",
    "457-474",
)
BARNARD_RUBIN = _article(
    "Barnard, J., & Rubin, D. B.",
    1999,
    "Small-sample degrees of freedom with multiple imputation",
    "Biometrika, 86",
    "948-955",
)
CHAN_MENG = _article(
    "Chan, K. W., & Meng, X.-L.",
    2022,
    "Multiple improvements of multiple imputation likelihood ratio tests",
    "Statistica Sinica, 32",
    "1489-1514",
)
HAYES = _article(
    "Hayes, A. F.",
    2015,
    "An index and test of linear moderated mediation",
    "Multivariate Behavioral Research, 50",
    "1-22",
)
MUTHEN_LEVELS = _article(
    "Muthén, B.",
    1994,
    "Multilevel covariance structure analysis",
    "Sociological Methods & Research, 22",
    "376-398",
)
