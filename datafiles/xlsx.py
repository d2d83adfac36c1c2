"""Adding rows to an .xlsx file by editing one sheet's XML.

Loading and saving it with a library would drop its charts, and the stored results of its formulas.
"""

import io
import re
from collections import Counter
from collections.abc import Sequence
from xml.dom.minidom import Element

from pdecm.datafiles.faults import FileFault
from pdecm.datafiles.header import NewRows
from pdecm.datafiles.sheet_marks import sheet_marks
from pdecm.datafiles.xlsx_archive import Archive, find_all, new_element
from pdecm.datafiles.xlsx_parts import column_letters, column_number, sheet_part
from pdecm.datafiles.xlsx_ranges import (
    TablePlace,
    calculation_settings,
    stretch_filter_name,
    stretch_sheet,
    stretch_tables,
)

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_SHEET_NAME = re.compile(r"(?!')[^\\/*?:\[\]\x00-\x1f]{1,31}(?<!')")
_STYLE_SAMPLE = 20  # rows


def new_workbook(columns: Sequence[str], rows: NewRows, sheet: str | None = None) -> bytes:
    from openpyxl import Workbook

    book = Workbook()
    stream = io.BytesIO()
    if sheet is not None:
        if not _SHEET_NAME.fullmatch(sheet):
            raise FileFault(
                f"cannot have a sheet named `{sheet}`", "use up to 31 characters, and none of \\ / * ? : [ ]"
            )
        book.active.title = sheet
    book.save(stream)
    block = TablePlace(header=0, last=0, new_last=len(rows) + 1, columns=range(1, len(columns) + 1))
    return with_sheet_rows(stream.getvalue(), book.sheetnames[0], block, [columns, *rows])


def with_sheet_rows(raw: bytes, sheet: str, block: TablePlace, rows: NewRows) -> bytes:
    """`rows` go under the block. Each has a cell for each of the sheet's columns, from the first."""
    part = sheet_part(raw, sheet)
    if part is None:
        raise FileFault("is a kind of workbook that rows cannot be added to", "save it as .xlsx or CSV")
    archive = Archive(raw)
    root = archive.edit(part)
    workbook = archive.edit("xl/workbook.xml")
    _add_rows(root, block, rows, stretch_tables(archive, part, block))
    stretch_sheet(root, block)
    stretch_filter_name(workbook, sheet, block)
    for dimension in find_all(root, "dimension"):  # optional, and some readers stop at a stale one
        root.removeChild(dimension)
    return _recalculating(raw, archive, workbook)


def _recalculating(raw: bytes, archive: Archive, workbook: Element) -> bytes:
    """Ask Excel to calculate on opening. The stored results stay, since they are all that other readers have."""
    settings = calculation_settings(workbook)
    settings.setAttribute("fullCalcOnLoad", "1")
    grown = archive.saved()
    sheets = [sheet.getAttribute("name") for sheet in find_all(workbook, "sheet")]
    if all(set(sheet_marks(grown, name).uncalculated) <= set(sheet_marks(raw, name).uncalculated) for name in sheets):
        return grown
    # With that mark, true zeros would pass for results never calculated. Excel also recalculates an older engine's.
    settings.removeAttribute("fullCalcOnLoad")
    settings.setAttribute("calcId", "0")
    return archive.saved()


def _add_rows(root: Element, block: TablePlace, rows: NewRows, formulas: dict[int, str]) -> None:
    [data] = find_all(root, "sheetData")
    existing = _numbered(data, "row")
    styles = _column_styles(root, existing, block)
    for number, values in enumerate(rows, block.last + 1):
        row = _child(data, existing, "row", number, str(number))
        for attribute in filter(row.hasAttribute, ("spans", "hidden")):
            row.removeAttribute(attribute)
        cells = _numbered(row, "c")
        if number in block.footer and any(cells[column].childNodes for column in block.columns if column in cells):
            raise block.no_room(number)
        for column in block.columns:
            value = values[column - 1]
            if not (value != "" or styles[column] or column in formulas):
                continue
            cell = _child(row, cells, "c", column, f"{column_letters(column)}{number}")
            if styles[column] and cell.getAttribute("s") in ("", "0"):
                cell.setAttribute("s", styles[column])
            if find_all(cell, "f"):
                if isinstance(value, str) and value:
                    raise FileFault("a formula stands where the new rows would go", "add them by hand", number)
            elif column in formulas and not (isinstance(value, str) and value):
                _fill_formula(cell, formulas[column], number - block.header - 1)
            elif value != "":
                _fill(cell, value)


def _column_styles(root: Element, rows: dict[int, Element], block: TablePlace) -> dict[int, str]:
    """The style that most of a column's last cells have, so that one highlighted row does not spread."""
    whole = dict.fromkeys(block.columns, "")
    for span in find_all(root, "col"):
        for column in block.columns:
            if int(span.getAttribute("min")) <= column <= int(span.getAttribute("max")):
                whole[column] = span.getAttribute("style")
    numbers = range(block.last, block.header, -1)[:_STYLE_SAMPLE]
    sample = [_numbered(rows[number], "c") for number in numbers if number in rows]
    styles = {}
    for column, style in whole.items():
        seen = Counter(cells[column].getAttribute("s") for cells in sample if column in cells)
        commonest = seen.most_common(1)[0][0] if seen else ""
        styles[column] = style if commonest in ("", "0") else commonest
    return styles


def _fill(cell: Element, value: str | float) -> None:
    """Text is typed as text, so it is never taken for a formula."""
    if not isinstance(value, str) or _WHOLE_NUMBER.fullmatch(value):
        _replace_content(cell, "n", new_element(cell, "v", str(value)))
    else:
        string = new_element(cell, "is")
        string.appendChild(new_element(cell, "t", value))
        _replace_content(cell, "inlineStr", string)


def _fill_formula(cell: Element, formula: str, rows_down: int) -> None:
    """Its result is an empty text until a spreadsheet calculates it, and so reads as an empty cell."""
    from openpyxl.formula.translate import Translator

    moved = Translator(f"={formula}", "A1").translate_formula(row_delta=rows_down).removeprefix("=")
    _replace_content(cell, "str", new_element(cell, "f", moved), new_element(cell, "v"))


def _replace_content(cell: Element, kind: str, *content: Element) -> None:
    cell.setAttribute("t", kind)
    for child in list(cell.childNodes):
        cell.removeChild(child)
    for element in content:
        cell.appendChild(element)


def _numbered(parent: Element, name: str) -> dict[int, Element]:
    """Rows by number, or cells by column. One with no address follows the one before."""
    found: dict[int, Element] = {}
    number = 0
    for element in find_all(parent, name):
        address = element.getAttribute("r")
        if not address:
            number += 1
        else:
            number = int(address) if address.isdigit() else column_number(address.rstrip("0123456789"))
        found[number] = element
    return found


def _child(parent: Element, children: dict[int, Element], name: str, number: int, address: str) -> Element:
    if number not in children:
        following = min((other for other in children if other > number), default=None)
        children[number] = new_element(parent, name)
        children[number].setAttribute("r", address)
        parent.insertBefore(children[number], None if following is None else children[following])
    return children[number]
