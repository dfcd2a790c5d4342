"""A report as a Word file, from the same blocks as its HTML. Tables are ruled as APA style asks."""

import io
import re
from collections.abc import Sequence
from itertools import count

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor
from docx.table import _Cell, _Row
from docx.text.paragraph import Paragraph as WordParagraph
from markupsafe import Markup

from directsem.report import svg
from directsem.report.blocks import Block, Code, Contents, Figure, Items, Paragraph, Table

PAGE, MARGIN = (210, 297), 20
"""In millimetres."""
TEXT_WIDTH = (PAGE[0] - 2 * MARGIN) * 72 / 25.4
TALLEST_FIGURE = 600
MOST_UNBROKEN_ROWS = 25
TABLE_POINTS, CELL_MARGIN = 9, 2
WIDER_FONT = 1.2
"""Room for a reader who has no Times New Roman."""
POINTS_PER_PIXEL = 0.75


def _rule(cell: _Cell, side: str) -> None:
    properties = cell._tc.get_or_add_tcPr()
    if (borders := properties.find(qn("w:tcBorders"))) is None:
        properties.append(borders := OxmlElement("w:tcBorders"))
    borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))


def _column_widths(table: Table) -> list[float]:
    """In points. Numbers get the room that they need; words share what is left, and wrap, as headings do."""
    headings = [max(name.split() or [""], key=len) for name in table.columns]
    rows = [headings, *(row for row in table.rows if not isinstance(row, str))]
    longest = (max(svg.width(cell, TABLE_POINTS) for cell in column) for column in zip(*rows, strict=True))
    needs = [WIDER_FONT * width + 2 * CELL_MARGIN + 2 for width in longest]
    words, numbers = needs[: table.worded], needs[table.worded :]
    room = max(TEXT_WIDTH - sum(numbers), 60 * len(words))
    words = [min(need, room) for need in words]
    widths = [need * min(1, room / sum(words)) for need in words] + numbers
    return [width * min(1.4, TEXT_WIDTH / sum(widths)) for width in widths]


class _Writer:
    def __init__(self, title: str) -> None:
        self.document = document = docx.Document()
        self._numbers = {"Table": count(1), "Figure": count(1)}
        properties = document.core_properties
        properties.title, properties.author, properties.comments = svg.legal(title), "", ""
        page = document.sections[0]
        page.page_width, page.page_height = map(Mm, PAGE)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(MARGIN)
        number = page.header.paragraphs[0]
        number.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        number._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"}))
        document.styles["Normal"].font.name = "Times New Roman"
        for name in ("Title", "Heading 1", "Heading 2", "Caption"):
            document.styles[name].font.color.rgb = RGBColor(0, 0, 0)
        document.styles["Caption"].font.size = Pt(11)
        document.styles["Caption"].paragraph_format.space_before = Pt(12)
        for name, points, around in (("Cell", TABLE_POINTS, 1), ("Note", 9, 4), ("Code", 8, 4)):
            style = document.styles.add_style(name, document.styles["Normal"].type)
            style.base_style, style.font.size = document.styles["Normal"], Pt(points)
            style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(around)
            style.paragraph_format.line_spacing = 1
        document.styles["Code"].font.name = "Courier New"
        self._cell_style = document.styles["Cell"].style_id

    def paragraph(self, text: str = "", style: str | None = None) -> WordParagraph:
        return self.document.add_paragraph(svg.legal(text), style)

    def _caption(self, kind: str, title: str) -> None:
        caption = self.paragraph(f"{kind} {next(self._numbers[kind])}\n", "Caption")
        words = caption.add_run(svg.legal(title))
        words.italic, words.bold, caption.paragraph_format.keep_with_next = True, False, True

    def _note(self, text: str) -> None:
        note = self.paragraph(style="Note")
        if text:
            note.add_run("Note. ").italic = True
            note.add_run(svg.legal(text))

    def _write(self, cell: _Cell, text: str, alignment: WD_ALIGN_PARAGRAPH, heads: bool = False) -> None:
        paragraph = cell.paragraphs[0]
        # Setting a style by name searches all of them, which for each cell would be most of the work.
        paragraph._p.style, paragraph.alignment = self._cell_style, alignment
        paragraph.paragraph_format.keep_with_next = heads or None
        paragraph.add_run(svg.legal(text)).bold = heads or None

    def _cells(self, row: _Row, texts: Sequence[str], worded: int, heads: bool = False) -> None:
        for index, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            self._write(
                cell, text, WD_ALIGN_PARAGRAPH.LEFT if index < worded else WD_ALIGN_PARAGRAPH.RIGHT, heads
            )

    def _spanning(self, row: _Row, spans: Sequence[tuple[str, int]], alignment: WD_ALIGN_PARAGRAPH) -> None:
        cells, start = row.cells, 0
        for text, span in spans:
            self._write(cells[start].merge(cells[start + span - 1]), text, alignment, heads=True)
            start += span

    def _table(self, block: Table) -> None:
        self._caption("Table", block.title)
        table = self.document.add_table(0, len(block.columns))
        table.autofit = False
        margins = OxmlElement("w:tblCellMar")
        for side in ("w:left", "w:right"):
            margins.append(OxmlElement(side, {qn("w:w"): str(Pt(CELL_MARGIN).twips), qn("w:type"): "dxa"}))
        table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
        for column, width in zip(table.columns, _column_widths(block), strict=True):
            column.width = Pt(width)
        if block.spanners:
            self._spanning(table.add_row(), block.spanners, WD_ALIGN_PARAGRAPH.CENTER)
        self._cells(table.add_row(), block.columns, block.worded, heads=True)
        heads = list(table.rows)
        for texts in block.rows:
            if isinstance(texts, str):
                self._spanning(table.add_row(), [(texts, len(block.columns))], WD_ALIGN_PARAGRAPH.LEFT)
            else:
                self._cells(table.add_row(), texts, block.worded)
        rows = list(table.rows)
        for index, row in enumerate(rows):
            flags = ["w:cantSplit", *["w:tblHeader"] * (index < len(heads))]
            row._tr.get_or_add_trPr().extend(map(OxmlElement, flags))
            # A short table stays on one page, and any table's last row stays with its note.
            if len(rows) <= MOST_UNBROKEN_ROWS or index == len(rows) - 1:
                for cell in row.cells:
                    cell.paragraphs[0].paragraph_format.keep_with_next = True
        for row, side in ((heads[0], "top"), (heads[-1], "bottom"), (table.rows[-1], "bottom")):
            for cell in dict.fromkeys(row.cells):
                _rule(cell, side)
        self._note(" ".join(block.notes))

    def _figure(self, block: Figure) -> None:
        self._caption("Figure", block.title)
        paragraph = self.paragraph()
        paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
        for panel in block.panels:
            size = svg.size_of(panel) * POINTS_PER_PIXEL
            width = size.real * min(1, TEXT_WIDTH / size.real, TALLEST_FIGURE / size.imag)
            picture = paragraph.add_run().add_picture(io.BytesIO(svg.png(panel)), Pt(width))
            picture._inline.docPr.set("descr", svg.legal(block.title))
        self._note(block.note)

    def _reference(self, entry: str) -> None:
        paragraph = self.paragraph()
        paragraph.paragraph_format.left_indent, paragraph.paragraph_format.first_line_indent = Mm(12), Mm(-12)
        for index, part in enumerate(re.split("</?i>", entry)):
            paragraph.add_run(Markup(part).unescape()).italic = index % 2 == 1

    def block(self, block: Block) -> None:
        match block:
            case Table():
                self._table(block)
            case Figure():
                self._figure(block)
            case Paragraph():
                self.paragraph(block.text)
            case Code():
                self.paragraph(block.title, "Heading 2")
                self.paragraph(block.text, "Code")
            case Items(style="references"):
                for entry in block.entries:
                    self._reference(entry)
            case Items():
                for entry in block.entries:
                    self.paragraph(entry, "List Bullet")


def word_file(contents: Contents) -> bytes:
    writer, file = _Writer(contents.title), io.BytesIO()
    writer.paragraph(contents.title, "Title")
    writer.paragraph("\n".join(f"{name}: {value}" for name, value in contents.facts.items()))
    for section in contents.sections:
        writer.paragraph(section.title, "Heading 1")
        for block in section.blocks:
            writer.block(block)
    writer.document.save(file)
    return file.getvalue()
