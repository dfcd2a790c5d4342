"""Writes SVG. A point is a complex number, x + yj, with y downwards.

Only presentation attributes are used, so a figure needs no style sheet and passes a strict security policy.
"""

import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from unicodedata import east_asian_width
from xml.etree import ElementTree

from markupsafe import Markup
lazy from resvg_py import svg_to_bytes

INK, GREY, FAINT, WHITE = "#1c2430", "#5f6b7a", "#e3e7ec", "#ffffff"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def legal(text: str) -> str:
    """With a mark in place of each character that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


def _escaped(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(legal(str(value)))


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """Children that are not markup are text. An attribute of None is left out."""
    written = "".join(
        f' {name.replace("_", "-")}="{_escaped(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    inside = "".join(child if isinstance(child, Markup) else _escaped(child) for child in children)
    return Markup(f"<{tag}{written}>{inside}</{tag}>")


def points(some: Iterable[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in some)


def text(
    at: complex,
    words: str,
    size: int = 12,
    anchor: str = "middle",
    turned: bool = False,
    **attributes: object,
) -> Markup:
    """Text that is centred vertically on `at`."""
    return element(
        "text",
        words,
        x=at.real,
        y=at.imag + 0.35 * size,
        font_size=size,
        text_anchor=anchor,
        transform=f"rotate(-90 {points([at])})" if turned else None,
        **attributes,
    )


def box(center: complex, half: complex, *children: str, **attributes: object) -> Markup:
    corner = center - half
    return element(
        "rect",
        *children,
        x=corner.real,
        y=corner.imag,
        width=2 * half.real,
        height=2 * half.imag,
        **attributes,
    )


def width(words: str, size: int = 12) -> float:
    """An estimate for Arial, since the reader's font cannot be measured here."""

    def ems(character: str) -> float:
        if character in "mwMW@%…→↔" or east_asian_width(character) in "WF":
            return 0.95
        return 0.32 if character in " .,:;'()[]*fijlt" else 0.7 if character.isupper() else 0.56

    return size * sum(map(ems, words))


def document(corner: complex, size: complex, title: str, parts: Iterable[Markup]) -> Markup:
    return element(
        "svg",
        element("title", title),
        box(corner + size / 2, size / 2, fill=WHITE),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=points([corner, size]).replace(",", " "),
        width=round(size.real),
        height=round(size.imag),
        role="img",
        font_family="Arial, Helvetica, 'Liberation Sans', sans-serif",
        fill=INK,
    )


def png(picture: str) -> bytes:
    """At about 300 dots an inch. Arimo has Arial's measures, and is there even on a server without fonts."""
    fonts = str(files("fontpkg_arimo"))
    return svg_to_bytes(picture, zoom=3, font_dirs=[fonts], sans_serif_family="Arimo")


def size_of(picture: str) -> complex:
    """Of a `document`, in pixels."""
    root = ElementTree.fromstring(picture)
    return complex(float(root.attrib["width"]), float(root.attrib["height"]))
