"""Fits each step, finds the equalities that fail, and compares the means with and without them."""

from collections.abc import Iterator
from functools import cached_property

from directsem.analyses.assessed import Assessed
from directsem.analyses.differences import step
from directsem.analyses.invariance.fitting import aligned, estimator_for, started
from directsem.analyses.invariance.items import Release, ScoreTests, effects
from directsem.analyses.invariance.means import mean_differences
from directsem.analyses.invariance.models import Family, Ladder, Rung
from directsem.diagnostics.hypotheses import add_holm
from directsem.diagnostics.solution_notices import about_estimates
from directsem.errors import DirectSEMError
from directsem.estimators.likelihood.iterative import Iterative
from directsem.inference.fit import IMPROPER
from directsem.numerics.failures import Failure
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice, Test
from directsem.schema.invariance import ItemTest, LatentMean
from directsem.schema.request import ModelOptions
from directsem.schema.steps import Step

_SCALED = "The indices are the scaled ones, since the robust ones ignore thresholds."
_ANCHORS = 2
"""Partial invariance needs this many equal loadings and intercepts a factor (Byrne et al. 1989)."""


def _explained(estimator: Iterative, failure: Failure) -> str:
    """The ladder takes no bounds, so it must not advise one."""
    return estimator.explain(failure).replace(", or bound a variance with lower(0)", "")


class Climb:
    """The ladder on one sample, with the families `given` free throughout. It ends at a step with no fit."""

    def __init__(self, ladder: Ladder, configural: Iterative, given: frozenset[Family]) -> None:
        self.ladder, self.configural, self.given = ladder, configural, given
        if failure := Failure(configural.estimated[1].max()):
            raise DirectSEMError(
                failure.name.lower(), f"The configural model: {_explained(configural, failure)}"
            )
        self.notices: list[Notice] = []
        self.rungs = {name: ladder.rung(name, given) for name in ladder.steps}
        self.fitted = {"configural": self._assessed("configural", configural)}
        values = aligned(ladder, configural.space.values(configural.minimum.point))
        for name in ladder.steps[1:]:
            if not (own := self._fit(name, self.rungs[name], values)):
                break
            self.fitted[name] = own
            values = own.space.values(own.estimator.minimum.point) if self.rungs[name].tied else values

    def _assessed(self, name: str, estimator: Iterative) -> Assessed:
        own = Assessed(estimator)
        if (scaled := own.overall.scaled) and estimator.table.ordinal:
            # The robust indices rest on the correlations alone, so unequal thresholds would not move them.
            own.overall = own.overall.model_copy(update=dict(scaled) | {"robust": None, "note": _SCALED})
        if own.fit.point.status[0] == IMPROPER and not self.notices:
            for notice in about_estimates(own.fit):
                self.notices.append(Notice(code=notice.code, message=f"The {name} step: {notice.message}"))
        return own

    def _fit(self, name: str, rung: Rung, start: Array) -> Assessed | None:
        first = self.configural
        if rung.table is first.table:
            return self.fitted["configural"]
        estimator = started(estimator_for(rung.table, first.sample, first.settings, first), start)
        if failure := Failure(estimator.estimated[1].max()):
            message = f"The {name} step has no fit. {_explained(estimator, failure)}"
            self.notices.append(Notice(code="no_fit_at_step", message=message))
            return None
        return self._assessed(name, estimator)

    def steps(self) -> list[Step]:
        pairs = list(self.fitted.items())
        return [
            step(name, self.ladder.syntax(self.rungs[name]), own, before)
            for (name, own), before in zip(pairs, [None, *pairs], strict=False)
        ]

    def _new(self, name: str) -> list[Family]:
        """The equalities that a step brings in. A binary item's three are one, listed as its intercept."""
        before = set(self.rungs[self.ladder.steps[self.ladder.steps.index(name) - 1]].tied)
        own = {"thresholds": "|", "metric": "=~", "scalar": "~1", "strict": "~~"}[name]
        return [family for family in self.rungs[name].tied if family not in before and family.first.op == own]

    @cached_property
    def _tests(self) -> dict[str, tuple[ScoreTests, list[Release]]]:
        found = {}
        for name, own in list(self.fitted.items())[1:]:
            if families := self._new(name):
                found[name] = (tests := ScoreTests(self.ladder, own)), tests.ranked(families)
        return found

    def place_names(self, name: str) -> list[str]:
        """Of each group and wave that has the factor or item `name`."""
        waves = self.ladder.same.get(name, (None,))
        return [", ".join(filter(None, (g, w))) for g in self.configural.sample.group_names for w in waves]

    def items(self) -> list[ItemTest]:
        releases = [(name, release) for name, (_, own) in self._tests.items() for release in own]
        releases.sort(key=lambda pair: -pair[1].strength)
        add_holm(tests := [Test(p=release.p) for _, release in releases])
        found = []
        for (name, release), test in zip(releases, tests, strict=True):
            p, sizes = release.family.first, effects(self.ladder, self.fitted[name], release)
            fields = {
                "lhs": p.lhs,
                "op": p.op,
                "rhs": p.rhs,
                "step": name,
                "p": test.p,
                "p_holm": test.p_holm,
            }
            fields |= {key: getattr(release, key) for key in ("statistic", "unadjusted", "df")}
            where = self.place_names(p.lhs)[1 + int(sizes.argmax())]
            found.append(ItemTest.model_validate(fields | {"effect": sizes.max(), "largest_in": where}))
        return found

    def _leaves_anchors(self, family: Family, freed: set[Family]) -> bool:
        ladder, p = self.ladder, family.first
        if p.op == "~~":
            return True
        if p.op == "|":
            return len(set(ladder.thresholds(p.lhs)) - freed) > _ANCHORS
        factors = [p.lhs] if p.op == "=~" else [own.first.lhs for own in ladder.loadings(p.lhs)]
        for factor in factors:
            items = [item for item in ladder.table.indicators[factor] if item in ladder.items]
            peers = {
                ladder.family("=~", factor, i) if p.op == "=~" else ladder.family("~1", i) for i in items
            }
            if len(peers - freed) <= _ANCHORS:
                return False
        return True

    @cached_property
    def failing(self) -> list[Family]:
        """Step by step, the worst equality is freed and the rest are tested again, while any passes
        Bonferroni's bound.
        """
        found: list[Family] = []
        bound = 0.05 / max(sum(len(releases) for _, releases in self._tests.values()), 1)
        for name, (tests, releases) in self._tests.items():
            for family in found:
                tests.free(family)
            releases = tests.ranked(self._new(name)) if found else releases
            while True:
                freed = {*self.given, *found}
                open_ = (r.family for r in releases if r.p < bound and self._leaves_anchors(r.family, freed))
                if (worst := next(open_, None)) is None:
                    break
                found.append(worst)
                tests.free(worst)
                releases = tests.ranked([r.family for r in releases if r.family != worst])
        return found

    @cached_property
    def _partial(self) -> tuple[Rung, Assessed] | None:
        freed = {family for family in self.failing if family.first.op != "~~"}
        if not freed or not (scalar := self.fitted.get("scalar")):
            return None
        rung = self.ladder.rung("scalar", self.given | freed)
        own = self._fit("partial scalar", rung, scalar.space.values(scalar.estimator.minimum.point))
        return (rung, own) if own else None

    def partial(self) -> Step | None:
        if not self._partial:
            return None
        rung, own = self._partial
        return step(
            "partial scalar", self.ladder.syntax(rung), own, ("configural", self.fitted["configural"])
        )

    def means(self, options: ModelOptions) -> Iterator[LatentMean]:
        if "scalar" not in self.fitted:
            return
        freed = mean_differences(self.ladder, *self._partial, options) if self._partial else ()
        partial = {(each.factor, each.place): each for each in freed}
        for own in mean_differences(self.ladder, self.rungs["scalar"], self.fitted["scalar"], options):
            names, other = self.place_names(own.factor), partial.get((own.factor, own.place))
            yield LatentMean(
                **dict(own.estimate),
                factor=own.factor,
                first=names[0],
                second=names[own.place],
                d=own.d,
                partial=other and other.estimate,
                partial_d=other and other.d,
                shift=other and other.d - own.d,
            )
