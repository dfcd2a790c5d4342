import numpy as np
import pytest
from tests.files.surveys import AGREEMENT, cells, prepared

from directsem.data.columns import Column
from directsem.errors import DirectSEMError

SEVEN = [*AGREEMENT[:2], "Somewhat disagree", "Neutral", "Somewhat agree", *AGREEMENT[3:]]


def scores(data, repeats=30, **options):
    """The distinct scores of each item, when each of its labels is answered many times."""
    rows = repeats * max(map(len, data.values()))
    result = prepared({name: (labels * rows)[:rows] for name, labels in data.items()}, **options)
    return {name: cells(result.columns[name])[: len(labels)] for name, labels in data.items()}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (AGREEMENT, [1, 2, 3, 4, 5]),
        (SEVEN, [1, 2, 3, 4, 5, 6, 7]),
        (SEVEN[2:], [3, 4, 5, 6, 7]),
        (AGREEMENT[2:], [3, 4, 5]),
        (["Strongly disagree", "Disagree", "Agree", "Strongly agree"], [1, 2, 3, 4]),
        (["always", "NEVER", "Often", "Rarely", "Sometimes"], [5, 1, 4, 2, 3]),
        (["Not at all", "Several days", "Nearly every day"], [0, 1, 3]),
        (["1 - Strongly disagree", "2", "Strongly agree (7)"], [1, 2, 7]),
        (["AO01", "AO03", "AO02"], [1, 3, 2]),
        (["Yes", "No"], [1, 0]),
    ],
)
def test_known_scales_are_numbered_in_their_own_order(labels, expected):
    assert scores({"x": labels}) == {"x": expected}


AGREEING = [
    "Stimme überhaupt nicht zu|Stimme eher nicht zu|Teils/teils|Stimme eher zu|Stimme voll und ganz zu",
    "Trifft gar nicht zu|Trifft eher nicht zu|Weder noch|Trifft eher zu|Trifft vo\u0308llig zu",
    "Pas du tout d\u2019accord|Plutôt pas d'accord|Ni d'accord ni pas d'accord|Plutôt d'accord"
    "|Tout a fait d'accord",
    "Totalmente en desacuerdo|En desacuerdo|Ni de acuerdo ni en desacuerdo|De acuerdo|Muy de acuerdo",
    "Discordo totalmente|Discordo|Não concordo nem discordo|Concordo|Concordo totalmente",
    "Per niente d'accordo|In disaccordo|Né d'accordo né in disaccordo|D'accordo|Completamente d'accordo",
    "Helemaal mee oneens|Mee oneens|Neutraal|Mee eens|Helemaal mee eens",
    "非常不同意|不同意|一般|同意|非常同意",
    "|".join(AGREEMENT),
]
HOW_OFTEN = [
    "Nie|Selten|Manchmal|Oft|Immer",
    "Jamais|Rarement|Parfois|Souvent|Toujours",
    "Nunca|Rara vez|A veces|A menudo|Siempre",
    "Nunca|Raramente|Às vezes|Frequentemente|Sempre",
    "Mai|Raramente|A volte|Spesso|Sempre",
    "Nooit|Zelden|Soms|Vaak|Altijd",
    "从不|很少|有时|经常|总是",
    "Never|Rarely|Sometimes|Often|Always",
]


@pytest.mark.parametrize(
    "versions",
    [
        *([each] for each in (*AGREEING, *HOW_OFTEN, "Nunca|Casi nunca|A veces|Casi siempre|Siempre")),
        # Together, "agree" and "stimme eher zu" must not pass for two points of a longer scale.
        [AGREEING[0], AGREEING[-1]],
        [AGREEING[0], *AGREEING[2:]],
        HOW_OFTEN,
    ],
)
def test_scales_are_known_in_eight_languages_also_within_one_column(versions):
    labels = "|".join(versions).split("|")
    assert scores({"x": labels}) == {"x": [1, 2, 3, 4, 5] * len(versions)}


def test_seven_points_in_two_languages_stay_seven():
    dutch = [
        "Helemaal oneens",
        "Oneens",
        "Enigszins oneens",
        "Neutraal",
        "Enigszins eens",
        "Eens",
        "Helemaal eens",
    ]
    assert scores({"x": SEVEN + dutch}) == {"x": [1, 2, 3, 4, 5, 6, 7] * 2}


def test_the_mapping_is_reported():
    (note,) = prepared({"x": AGREEMENT * 30}).notes
    assert "'Strongly disagree' = 1, 'Disagree' = 2, 'Neutral' = 3, 'Agree' = 4, 'Strongly agree' = 5" in note


def test_items_of_a_battery_share_one_coding():
    data = {"q_1": SEVEN[:4], "q_2": SEVEN[3:], "q_3": ["Agree", "Strongly agree"]}
    assert scores(data) == {"q_1": [1, 2, 3, 4], "q_2": [4, 5, 6, 7], "q_3": [6, 7]}


def test_a_small_sample_item_that_skips_points_follows_its_battery():
    assert scores({"q1": SEVEN, "q2": AGREEMENT}, repeats=3)["q2"] == [1, 2, 4, 6, 7]


def test_two_batteries_keep_their_own_scales():
    assert scores({"trust1": SEVEN, "loyal1": AGREEMENT})["loyal1"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("data", "repeats"),
    [
        ({"x": ["Agree", "Strongly agree"]}, 30),
        ({"x": AGREEMENT}, 1),
        ({"q1": SEVEN, "x": AGREEMENT}, 5),
        ({"x1": SEVEN, "x2": AGREEMENT}, 30),
    ],
)
def test_labels_that_fit_several_scales_are_refused(data, repeats):
    with pytest.raises(DirectSEMError, match="more than one way"):
        scores(data, repeats)


@pytest.mark.parametrize(
    "labels",
    [
        ["low", "medium", "high"],
        ["6 months", "2 years"],
        ["1 = Never", "5 = Always", "6 = Don't know"],
        ["Slightly agree", "Somewhat agree", "Strongly agree"],
        ["En desacuerdo", "Neutral", "De acuerdo", "Muy de acuerdo", "Totalmente de acuerdo"],
        ["Stimme gar nicht zu", "Stimme eher nicht zu", "Stimme eher zu", "Trifft nicht zu"],
        ["Nie", "Selten", "Manchmal", "Oft", "Immer", "Weiß nicht"],
    ],
)
def test_other_labels_are_listed_and_never_ordered_by_alphabet(labels):
    with pytest.raises(DirectSEMError) as refusal:
        scores({"x": labels})
    assert refusal.value.code == "unmapped_labels"
    assert all(label in refusal.value.detail for label in labels)


def test_a_rated_predictor_is_a_number_and_a_coded_one_is_categories():
    result = prepared(
        {"rating": AGREEMENT * 30, "site": ["A1", "A2", "A3"] * 50}, predictors=["rating", "site"]
    )
    assert cells(result.columns["rating"])[:5] == [1, 2, 3, 4, 5]
    assert result.columns["site"].levels == ("A1", "A2", "A3")


def test_codes_out_of_scale_order_are_refused_until_mapped():
    codes = [1.0, 2.0, 6.0, 3.0, 4.0]
    data = {"x": Column(np.array(codes), value_labels=dict(zip(codes, AGREEMENT, strict=True)))}
    with pytest.raises(DirectSEMError, match="out of scale order"):
        prepared(data)
    labels = {"x": {label: code for code, label in enumerate(AGREEMENT, 1)}}
    assert cells(prepared(data, labels=labels).columns["x"]) == [1, 2, 3, 4, 5]
