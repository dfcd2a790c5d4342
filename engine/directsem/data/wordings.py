"""The usual points of agreement and frequency scales in other languages, under their English wording."""

import unicodedata
from collections import defaultdict

from directsem.data.cells import folded


def _german(*adverbs: str) -> str:
    return "|".join(
        f"{verb} {adverb} zu" for adverb in adverbs for verb in ("stimme", "ich stimme", "trifft")
    )


def _joined(first: str, second: str) -> str:
    """Each of the first wordings before each of the second."""
    return "|".join(a + b for a in first.split("|") for b in second.split("|"))


_CHINESE_AGREE = "同意|赞同|贊同|赞成|贊成|符合|认同|認同"
_CHINESE_DISAGREE = _joined("不", _CHINESE_AGREE)
_CHINESE_STRONG, _CHINESE_WEAK = "非常|完全|十分|强烈|強烈|很", "比较|比較|有点|有點|有些|部分"

_POINTS = {
    "German": {
        "strongly disagree": _german("überhaupt nicht", "gar nicht", "ganz und gar nicht")
        + "|lehne stark ab|lehne völlig ab|starke ablehnung",
        "disagree": _german("nicht") + "|lehne ab|ablehnung",
        "somewhat disagree": _german("eher nicht") + "|lehne eher ab",
        "neutral": "neutral|teils/teils|teils-teils|teils teils|teils, teils|teils / teils|weder noch"
        "|weder/noch|unentschieden|stimme weder zu noch nicht zu|stimme weder zu noch lehne ich ab",
        "somewhat agree": _german("eher"),
        "agree": _german("") + "|zustimmung",
        "strongly agree": _german(
            "voll und ganz", "voll", "völlig", "vollkommen", "vollständig", "sehr", "stark"
        )
        + "|starke zustimmung",
        "never": "nie|niemals",
        "almost never": "fast nie",
        "rarely": "selten",
        "sometimes": "manchmal",
        "occasionally": "gelegentlich",
        "often": "oft|häufig",
        "fairly often": "ziemlich oft",
        "very often": "sehr oft|sehr häufig",
        "most of the time": "meistens",
        "almost always": "fast immer",
        "always": "immer",
    },
    "French": {
        "strongly disagree": "pas du tout d'accord|"
        + _joined("tout à fait|totalement|fortement|complètement|entièrement", " en désaccord"),
        "disagree": "pas d'accord|en désaccord",
        "somewhat disagree": "plutôt pas d'accord|plutôt en désaccord",
        "neutral": "neutre|ni d'accord ni pas d'accord|ni d'accord, ni pas d'accord"
        "|ni d'accord ni en désaccord|ni d'accord, ni en désaccord|ni en accord ni en désaccord"
        "|ni en désaccord ni d'accord",
        "somewhat agree": "plutôt d'accord|plutôt en accord",
        "agree": "d'accord|en accord",
        "strongly agree": _joined(
            "tout à fait|totalement|fortement|complètement|entièrement", " d'accord| en accord"
        ),
        "never": "jamais",
        "almost never": "presque jamais",
        "rarely": "rarement",
        "sometimes": "parfois|quelquefois|de temps en temps",
        "occasionally": "occasionnellement",
        "often": "souvent|fréquemment",
        "fairly often": "assez souvent",
        "very often": "très souvent",
        "most of the time": "la plupart du temps",
        "almost always": "presque toujours",
        "always": "toujours",
    },
    "Spanish": {
        "strongly disagree": _joined("totalmente|muy|completamente", " en desacuerdo"),
        "disagree": "en desacuerdo",
        "somewhat disagree": _joined("algo|parcialmente|más bien", " en desacuerdo"),
        "neutral": "neutral|neutro|indiferente|ni de acuerdo ni en desacuerdo"
        "|ni de acuerdo, ni en desacuerdo",
        "somewhat agree": _joined("algo|parcialmente|más bien", " de acuerdo"),
        "agree": "de acuerdo",
        "strongly agree": _joined("totalmente|muy|completamente", " de acuerdo"),
        "never": "nunca",
        "almost never": "casi nunca",
        "rarely": "rara vez|raramente|raras veces|pocas veces",
        "sometimes": "a veces|algunas veces|de vez en cuando",
        "occasionally": "ocasionalmente",
        "often": "a menudo|frecuentemente|con frecuencia|muchas veces",
        "very often": "muy a menudo|muy frecuentemente",
        "most of the time": "la mayoría de las veces",
        "almost always": "casi siempre",
        "always": "siempre",
    },
    "Portuguese": {
        "strongly disagree": _joined("discordo ", "totalmente|fortemente|completamente|plenamente"),
        "disagree": "discordo",
        "somewhat disagree": _joined("discordo ", "parcialmente|em parte|um pouco"),
        "neutral": "neutro|indiferente|nem concordo nem discordo|não concordo nem discordo"
        "|nem concordo, nem discordo|não concordo, nem discordo",
        "somewhat agree": _joined("concordo ", "parcialmente|em parte|um pouco"),
        "agree": "concordo",
        "strongly agree": _joined("concordo ", "totalmente|fortemente|completamente|plenamente"),
        "never": "nunca",
        "almost never": "quase nunca",
        "rarely": "raramente|poucas vezes",
        "sometimes": "às vezes|algumas vezes|por vezes|de vez em quando",
        "occasionally": "ocasionalmente",
        "often": "frequentemente|muitas vezes|com frequência",
        "very often": "muito frequentemente",
        "most of the time": "na maioria das vezes",
        "almost always": "quase sempre",
        "always": "sempre",
    },
    "Italian": {
        "strongly disagree": "per niente d'accordo|per nulla d'accordo|"
        + _joined("fortemente|completamente|totalmente|del tutto|molto", " in disaccordo"),
        "disagree": "in disaccordo|non sono d'accordo",
        "somewhat disagree": _joined("abbastanza|parzialmente|piuttosto", " in disaccordo")
        + "|poco d'accordo",
        "neutral": "neutrale|neutro|né d'accordo né in disaccordo|né d'accordo, né in disaccordo",
        "somewhat agree": _joined("abbastanza|parzialmente|piuttosto", " d'accordo"),
        "agree": "d'accordo|sono d'accordo",
        "strongly agree": _joined(
            "fortemente|completamente|totalmente|del tutto|pienamente|molto", " d'accordo"
        ),
        "never": "mai",
        "almost never": "quasi mai",
        "rarely": "raramente|di rado",
        "sometimes": "a volte|qualche volta|talvolta",
        "occasionally": "occasionalmente",
        "often": "spesso|frequentemente",
        "fairly often": "abbastanza spesso",
        "very often": "molto spesso",
        "almost always": "quasi sempre",
        "always": "sempre",
    },
    "Dutch": {
        "strongly disagree": _joined("helemaal|zeer|volledig|sterk", " oneens| mee oneens")
        + "|helemaal niet mee eens",
        "disagree": "oneens|mee oneens|niet mee eens",
        "somewhat disagree": _joined("enigszins|eerder|een beetje|beetje", " oneens| mee oneens"),
        "neutral": "neutraal|niet eens, niet oneens|niet mee eens, niet mee oneens|noch eens, noch oneens"
        "|noch eens noch oneens|niet eens en niet oneens",
        "somewhat agree": _joined("enigszins|eerder|een beetje|beetje", " eens| mee eens"),
        "agree": "eens|mee eens",
        "strongly agree": _joined("helemaal|zeer|volledig|sterk", " eens| mee eens"),
        "never": "nooit",
        "almost never": "bijna nooit",
        "rarely": "zelden",
        "sometimes": "soms",
        "occasionally": "af en toe",
        "often": "vaak|dikwijls",
        "fairly often": "vrij vaak",
        "very often": "heel vaak|zeer vaak",
        "most of the time": "meestal",
        "almost always": "bijna altijd",
        "always": "altijd",
    },
    "Chinese": {
        "strongly disagree": _joined(_CHINESE_STRONG, _CHINESE_DISAGREE),
        "disagree": _CHINESE_DISAGREE,
        "somewhat disagree": f"{_joined(_CHINESE_WEAK, _CHINESE_DISAGREE)}|{_joined('不太', _CHINESE_AGREE)}",
        "neutral": "一般|中立|普通|不确定|不確定|既不同意也不反对|既不同意也不反對",
        "somewhat agree": _joined(_CHINESE_WEAK, _CHINESE_AGREE),
        "agree": _CHINESE_AGREE,
        "strongly agree": _joined(_CHINESE_STRONG, _CHINESE_AGREE),
        "never": "从不|從不|从来没有|從來沒有|从未|從未",
        "almost never": "几乎不|幾乎不|几乎没有|幾乎沒有",
        "rarely": "很少|偶尔|偶爾",
        "sometimes": "有时|有時|有时候|有時候",
        "often": "经常|經常|常常",
        "almost always": "几乎总是|幾乎總是",
        "always": "总是|總是|一直",
    },
}
_NO_ANSWER = (
    "weiß nicht|ich weiß nicht|keine angabe|je ne sais pas|ne sait pas|sans réponse|no sé|no sabe|no contesta"
    "|ns/nc|no aplica|não sei|não sabe|não se aplica|non so|non risponde|weet niet|weet ik niet|geen antwoord"
    "|niet van toepassing|不知道|不适用|不適用|拒绝回答"
)


def _spellings(wordings: str) -> set[str]:
    """Each wording also without its accents."""
    words = {folded(word) for word in wordings.split("|")}
    bare = (
        "".join(c for c in unicodedata.normalize("NFD", w) if not unicodedata.combining(c)) for w in words
    )
    return {*words, *bare}


ENGLISH: dict[str, str] = {}
"""The English wording of each folded label."""
_LANGUAGES = defaultdict[str, set[str]](set)
for _language, _points in _POINTS.items():
    for _english, _wordings in _points.items():
        for _word in _spellings(_wordings):
            ENGLISH[_word] = _english
            _LANGUAGES[_word] |= {_language, "English"} if _word == _english else {_language}

NO_ANSWER = frozenset(_spellings(_NO_ANSWER))


def languages(word: str) -> set[str]:
    """Those in which a scale's point is written so."""
    return _LANGUAGES.get(word, {"English"})
