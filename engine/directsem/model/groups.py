"""What a model and its options say of each group, and of how the groups are tied."""

from collections.abc import Callable, Sequence

from directsem.errors import invalid, listing
from directsem.limits import Limits
from directsem.model.defaults import Key, Roles
from directsem.model.levels import at_level
from directsem.model.reading import Reading
from directsem.model.statements import Parameter, Statements, merged
from directsem.model.syntax import parse
from directsem.model.tokens import quote

_CLASSES: dict[str, Callable[[Parameter, bool], bool]] = {
    "loadings": lambda p, latent: p.op == "=~",
    "regressions": lambda p, latent: p.op == "~",
    "thresholds": lambda p, latent: p.op == "|",
    "intercepts": lambda p, latent: p.op == "~1" and not latent,
    "means": lambda p, latent: p.op == "~1" and latent,
    "residuals": lambda p, latent: p.op == "~~" and not latent and p.lhs == p.rhs,
    "residual_covariances": lambda p, latent: p.op == "~~" and not latent and p.lhs != p.rhs,
    "variances": lambda p, latent: p.op == "~~" and latent and p.lhs == p.rhs,
    "covariances": lambda p, latent: p.op == "~~" and latent and p.lhs != p.rhs,
}


def count_groups(statements: Statements, reading: Reading) -> int:
    """Refuses c() and blocks that do not match the data's groups."""
    count = statements.groups if reading.groups is None else len(reading.groups)
    have = (
        f"there are {count}: {listing(reading.groups or range(1, count + 1))}"
        if count > 1
        else "'group' is not set"
    )
    for p in statements.parameters:
        if p.each and len(p.each) != count:
            raise p.place.error("invalid_model", f"'{p}' has modifiers for {len(p.each)} groups, but {have}.")
        if (blocks := statements.blocks if p is statements.parameters[0] else []) and (
            p.block is None or len(blocks) != count
        ):
            problem = (
                f"'{p}' stands before the first block"
                if p.block is None
                else f"it has {len(blocks)}, but {have}"
            )
            raise p.place.error(
                "invalid_model", f"The model needs one 'group:' block for each group, and {problem}."
            )
    return count


def stated_for(statements: Statements, reading: Reading, group: int) -> list[Parameter]:
    """Blocks go with the groups of their names, or if they have other names, in order."""
    blocks, names = statements.blocks, ["".join(str(name).split()) for name in reading.groups or ()]
    named = {"".join(block.split()): block for block in blocks}
    block = (
        named[names[group]] if blocks and named.keys() == set(names) else blocks[group] if blocks else None
    )
    return [merged(p, p.each[group]) if p.each else p for p in statements.parameters if p.block == block]


def labels_within(statements: Statements, reading: Reading, count: int) -> set[str]:
    """The labels that hold within each group. In lavaan there are none: a single label ties the groups."""
    single = [p for p in statements.parameters if p.label and p.block is None] if count > 1 else []
    if single and reading.group_labels is None and reading.groups:
        label = quote(single[0].label or "")
        raise single[0].place.error(
            "ambiguous_label",
            f"In a model with groups, the single label '{single[0].label}' can mean two things. Set "
            '"group_labels": "equal" for one value in all groups, as in lavaan, or "separate" for a value in '
            "each. "
            f"Or write c({label}, {label}) to tie two groups, and two labels to keep them apart.",
        )
    return {p.label or "" for p in single} if reading.group_labels == "separate" else set()


def equal_keys(parameters: Sequence[Parameter], roles: Roles, reading: Reading, limits: Limits) -> set[Key]:
    """The parameters that `group_equal` ties. One that c() labels or fixes for each group is left to that."""
    keys: set[Key] = set()
    modelled = [p for p in parameters if p.lhs not in roles.exogenous or p.op in ("=~", "~")]
    for kind in reading.group_equal:
        members = [p for p in modelled if _CLASSES[kind](p, p.lhs in roles.indicators)]
        if not members and reading.groups:
            raise invalid(f"'group_equal' names '{kind}', but the model has none.")
        keys |= {
            p.key
            for p in members
            if not any(q.label or q.value is not None for q in p.each) and not p.derived
        }
    for text in reading.group_partial:
        for p in parse(text, limits).parameters:
            # With levels it frees the parameter at each.
            named = {p.key, at_level(p, 1).key, at_level(p, 2).key}
            if keys.isdisjoint(named) and reading.groups:
                raise invalid(f"'group_partial' names '{p}', which 'group_equal' does not tie.")
            keys -= named
    return keys
