"""Recognises rating scales from their labels, and says when the labels leave the coding open."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from directsem.data.cells import folded, read_cell
from directsem.data.wordings import ENGLISH, NO_ANSWER, languages

NON_ANSWERS = frozenset(
    {"don't know", "dont know", "do not know", "i don't know", "dk", "no answer", "not answered", "refused"}
    | {"refusal", "not applicable", "n/a", "does not apply", "prefer not to say", "prefer not to answer"}
    | {"missing", "skipped", "not asked", "no response", "can't choose"}
    | NO_ANSWER
)
# With fewer answers than this, a point may well go unused by chance.
_ENOUGH_ANSWERS = 20
# With this many, an inner point that nobody chose was probably never offered.
_MANY_ANSWERS = 100


@dataclass(frozen=True, eq=False)
class Scale:
    """Numbers for folded labels. Wordings of one point share a number."""

    name: str
    codes: Mapping[str, float]

    @property
    def ends(self) -> tuple[float, float]:
        return min(self.codes.values()), max(self.codes.values())


def _scale(kind: str, *points: str, start: int = 1) -> Scale:
    codes = {word: float(code) for code, point in enumerate(points, start) for word in point.split("|")}
    codes |= {word: codes[english] for word, english in ENGLISH.items() if english in codes}
    return Scale(f"{len(points)}-point {kind} scale", codes)


def _bipolar(kind: str, low: str, high: str, blended: bool = False) -> list[Scale]:
    def graded(adverbs: str) -> tuple[str, str]:
        down, up = (
            "|".join(f"{adverb} {pole}|{pole} {adverb}" for adverb in adverbs.split()) for pole in (low, high)
        )
        return down, up

    strong = graded("strongly completely totally very extremely")
    moderate, slight, weak = graded("moderately mostly"), graded("slightly"), graded("somewhat slightly")
    weak = (f"{weak[0]}|tend to {low}|{low} a little", f"{weak[1]}|tend to {high}|{high} a little")
    middle = "|".join(
        ["neutral", "undecided"]
        + [f"neither {a} {word} {b}" for a, b in ((low, high), (high, low)) for word in ("nor", "or")]
    )
    plain = (low, high)
    grades = [(strong, plain), (strong, weak), (strong, plain, weak), (strong, moderate, slight)]
    if blended:
        grades = [(strong, (f"{low}|{weak[0]}", f"{high}|{weak[1]}"))]
    return [
        _scale(kind, *(pair[0] for pair in pairs), *centre, *(pair[1] for pair in reversed(pairs)))
        for pairs in grades
        for centre in ([middle], [])
    ]


_RARELY, _SOMETIMES, _OFTEN = "rarely|seldom", "sometimes|occasionally", "often|frequently"
_SCALES = (
    *_bipolar("agreement", "disagree", "agree"),
    *_bipolar("satisfaction", "dissatisfied", "satisfied"),
    *_bipolar("likelihood", "unlikely", "likely"),
    _scale("frequency", "never", _RARELY, _SOMETIMES, _OFTEN, "always|very often|almost always"),
    _scale("frequency", "never", _RARELY, _SOMETIMES, "usually|most of the time|very often", "always"),
    _scale("frequency", "never", _RARELY, _SOMETIMES, _OFTEN, "very often|usually", "always"),
    _scale("frequency", "never", _SOMETIMES, _OFTEN, "always|almost always"),
    _scale("frequency", "never", "almost never", "sometimes", "fairly often", "very often"),
    _scale("frequency", "never", "sometimes", "about half the time", "most of the time", "always"),
    _scale(
        "frequency", "never", "rarely", "occasionally", "sometimes", _OFTEN, "usually", "every time|always"
    ),
    _scale("frequency", *(f"{share} of the time" for share in ("none", "a little", "some", "most", "all"))),
    _scale("frequency", "not at all", "several days", "more than half the days", "nearly every day", start=0),
    _scale("frequency", "never", "almost never|rarely", "sometimes", "almost always", "always"),
    _scale("quality", "poor", "fair", "good", "very good", "excellent"),
)
_BLENDS = _bipolar("agreement", "disagree", "agree", blended=True)
"""Where one language says "agree", the translation of the same point often says "somewhat agree"."""
_YES_NO = _scale("yes-or-no", "no|n|unchecked|not selected", "yes|y|checked", start=0)
SCALE_WORDS = frozenset(word for scale in _SCALES for word in scale.codes)

_NUMBERED = re.compile(
    r"\(?(?P<before>-?\d+)(?:\s*[-\u2013=:.)]\s*|\s+)\(?(?P<words>[^\W\d][^()]*)\)?"
    r"|(?P<first>[^\W\d][^()]*?)\s*\((?P<after>-?\d+)\)"
)
_LIMESURVEY_CODE = re.compile(r"ao?(\d{1,3})")


@dataclass(frozen=True)
class Answers:
    """A text column's distinct labels, and how many cells hold one."""

    labels: Collection[str]
    count: int


def recognise(items: Mapping[str, Answers]) -> dict[str, list[Scale]]:
    """For each item, the scales that its labels may come from: one if it is recognised.

    Items of one battery pool their labels, so that an item which shows only some points is coded like its
    neighbours.
    """
    words = {name: {folded(label) for label in item.labels} for name, item in items.items()}
    found = {name: [scale] for name in items if (scale := _numbered(words[name]))}
    batteries = _batteries({name: labels for name, labels in words.items() if name not in found})
    pools = [set[str]().union(*(words[name] for name in battery)) for battery in batteries]
    seen_whole = {scale for pool in pools for scale in _holding(pool) if _is_whole(scale, pool)}
    for battery, pool in zip(batteries, pools, strict=True):
        scales = _plausible(pool, sum(items[name].count for name in battery), seen_whole)
        for name in battery:
            own = [scale for scale in _holding(words[name]) if _is_whole(scale, words[name])]
            # Numbered questions (Q1, Q2) look like a battery even where their scales differ.
            rivals = own if items[name].count >= _MANY_ANSWERS else []
            found[name] = _distinct([*scales, *rivals], words[name])
    return found


def by_position(labels: Iterable[str]) -> Scale | None:
    """Codings that suit an item but not a nominal predictor: yes or no, and LimeSurvey's answer codes."""
    words = {folded(label) for label in labels}
    if words <= _YES_NO.codes.keys():
        return _YES_NO
    codes = {word: float(match[1]) for word in words if (match := _LIMESURVEY_CODE.fullmatch(word))}
    if len(set(codes.values())) < len(words):
        return None
    return Scale("scale whose answer codes are assumed to be in order", codes)


def is_out_of_order(value_labels: Mapping[float, str]) -> bool:
    """Whether labelled codes of a known scale run neither up nor down it."""
    words = [folded(value_labels[code]) for code in sorted(value_labels)]
    words = [word for word in words if word in SCALE_WORDS]
    orders = [[scale.codes[word] for word in words] for scale in _holding(set(words))]
    return bool(orders) and not any(order in (sorted(order), sorted(order)[::-1]) for order in orders)


def stem(name: str) -> str:
    """What the names of a battery share: Q1_ for Q1_2, and Trust for 'Trust [a]'."""
    return re.sub(r"\s*\[.*\]$|\d+[a-zA-Z]?$|(?<=[\d_])[a-zA-Z]$", "", name)


def _batteries(words: Mapping[str, set[str]]) -> list[list[str]]:
    """Items with one stem whose labels fit one scale."""
    by_stem = defaultdict(list)
    for name in words:
        by_stem[stem(name)].append(name)
    batteries = []
    for names in by_stem.values():
        shared = _holding(set[str]().union(*(words[name] for name in names)))
        batteries += [names] if shared else [[name] for name in names]
    return batteries


def _holding(words: set[str]) -> list[Scale]:
    """The scales on which each word is a point of its own, among the words of its language."""
    # Beside "stimme zu", "trifft nicht zu" means that the question does not apply.
    if not words <= SCALE_WORDS or ("trifft nicht zu" in words and any("stimme" in word for word in words)):
        return []
    spoken = {language for word in words for language in languages(word)}
    versions = [{word for word in words if language in languages(word)} for language in spoken]
    is_mixed = bool(words) and words not in versions
    # In a mixed column, a word that several languages share, such as "neutral", may come from any of them.
    rivals = (
        [{w for w in words if languages(w) == languages(word)} for word in words] if is_mixed else [words]
    )
    scales = [
        scale
        for scale in (*_SCALES, *_BLENDS * is_mixed)
        if words <= scale.codes.keys() and all(len(_points(scale, own)) == len(own) for own in rivals)
    ]
    shown_whole = [scale for scale in scales if any(_is_whole(scale, own) for own in versions)]
    return shown_whole if is_mixed and shown_whole else scales


def _points(scale: Scale, words: set[str]) -> set[float]:
    return {scale.codes[word] for word in words}


def _is_whole(scale: Scale, words: set[str]) -> bool:
    low, high = scale.ends
    return len(_points(scale, words)) == high - low + 1


def _is_unbroken(scale: Scale, words: set[str]) -> bool:
    codes = _points(scale, words)
    return max(codes) - min(codes) + 1 == len(codes)


def _distinct(scales: Iterable[Scale], words: set[str]) -> list[Scale]:
    """The first of each set of scales that give these words the same numbers."""
    codings: dict[tuple[float, ...], Scale] = {}
    for scale in scales:
        codings.setdefault(tuple(scale.codes[word] for word in words), scale)
    return list(codings.values())


def _plausible(pool: set[str], answers: int, seen_whole: set[Scale]) -> list[Scale]:
    """Narrows the scales by two signs: no inner point is unused, and other items use the whole scale."""
    scales = _holding(pool)
    familiar = [scale for scale in scales if scale in seen_whole]
    whole = [scale for scale in scales if _is_whole(scale, pool)]
    if answers < _ENOUGH_ANSWERS:
        return scales if whole or not familiar else familiar
    if whole:
        return whole if answers >= _MANY_ANSWERS else familiar
    unbroken = [scale for scale in scales if _is_unbroken(scale, pool)]
    return [scale for scale in unbroken if scale in familiar] or [*unbroken, *familiar] or scales


def _numbered(words: set[str]) -> Scale | None:
    """Labels that carry their number, such as '1 = Never', '2' and 'Always (5)'."""
    codes: dict[str, float] = {}
    anchors = set()
    for word in words:
        if match := _NUMBERED.fullmatch(word):
            codes[word] = float(match["before"] or match["after"])
            anchors.add((match["words"] or match["first"]).strip())
        elif (number := read_cell(word)) is not None:
            codes[word] = number
        else:
            return None
    # Without a known anchor, '6 months' and '2 years' or '1 = North' would pass for a scale.
    known = anchors & (SCALE_WORDS | {"not at all", "extremely", "very much"})
    if not known or anchors & NON_ANSWERS or len(set(codes.values())) < len(codes):
        return None
    return Scale("scale whose labels carry their numbers", codes)
