"""What is wrong with a page as a browser shows it or prints it."""

import re
import subprocess
import unicodedata
from html import unescape
from pathlib import Path
from typing import NamedTuple

DESKTOP, PHONE = 1280, 390
SMALLEST = 10  # px
PX = 96 / 72  # in a point
A4 = 794, 1123
UNPRINTABLE = 19  # px at a sheet's edges: 5 mm
FOOT = 62  # px at the bottom of a sheet, where its number stands

SHOWN_TEXT = Path(__file__).with_name("shown_text.js").read_text().partition("\n")[2]
SET_FOLDS = "(open) => [...document.querySelectorAll('details')].map(fold => fold.open = open).length"
# A plot leaves out the ticks and figures for which it has no room, but never its sites' numbers. A diagram has a second
# layout for phones, and a fold of rows prints without its title.
ALL_TEXT = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), texts = new Set();
  for (let node; (node = walker.nextNode()); )
    if (!node.parentElement.closest('style, title, .area, .narrow, .rows > summary')) texts.add(node.data);
  for (const area of document.querySelectorAll('.area'))
    texts.add([...area.querySelectorAll('.stop:not(.tight)')].map(stop => stop.textContent).join(' '));
  return [...texts];
}"""
HEADINGS = "() => [...document.querySelectorAll('h2, h3, figcaption, summary')].map(each => each.textContent)"
SHORTEN = """(most) => {
  document.querySelectorAll('.rows .rows:not(:last-child)').forEach(fold => fold.remove());
  document.querySelectorAll(`.rows tbody tr:nth-last-child(n + ${most + 1})`).forEach(row => row.remove());
}"""


class Text(NamedTuple):
    words: str
    left: float
    top: float
    right: float
    bottom: float
    size: float = SMALLEST
    is_cut: bool = False


def shorten(browser, rows):
    """Keep only the last rows of each long table's fold: thousands more of the same take minutes to print."""
    browser.run(SHORTEN, rows)


def faults_on_screen(browser, width):
    """With its folds closed, and then open."""
    browser.resize(width)
    found = []
    for is_open in False, True:
        if browser.run(SET_FOLDS, is_open) or not is_open:
            found += _faults([Text(*line) for line in browser.run(SHOWN_TEXT)])
    return list(dict.fromkeys(found))


def faults_on_paper(browser, pdf):
    """Prints it, with its folds closed, to that file."""
    browser.run(SET_FOLDS, False)
    pdf.write_bytes(browser.pdf())
    sheets = _sheets(pdf)
    found = [fault for words in sheets for fault in _faults(words)] + _small_print(pdf)
    bodies = [[word for word in words if word.top < A4[1] - FOOT or not _is_folio(word)] for words in sheets]
    printed = _letters("".join(word.words for words in bodies for word in words))
    found += [f"lost: {text.strip()!r}" for text in browser.run(ALL_TEXT) if _letters(text) not in printed]
    headings = {_letters(text): text for text in browser.run(HEADINGS)}
    for words in filter(None, bodies[:-1]):
        lowest = max(word.bottom for word in words)
        for lines in 1, 2:
            last = (word for word in words if word.bottom > lowest - (word.bottom - word.top) * (1.5 * lines - 1))
            if heading := headings.get(_letters("".join(word.words for word in last))):
                found.append(f"ends a sheet: {heading!r}")
    return list(dict.fromkeys(found))


def _faults(texts):
    found = [f"under {SMALLEST} px: {text.words!r}" for text in texts if text.size < SMALLEST - 0.01]
    found += [f"clipped: {text.words!r}" for text in texts if text.is_cut]
    above = []
    for text in sorted(map(_inked, texts), key=lambda text: text.top):
        above = [other for other in above if other.bottom > text.top]
        beside = (other for other in above if min(other.right, text.right) - max(other.left, text.left) > 1)
        found += [f"overlap: {other.words!r} and {text.words!r}" for other in beside]
        above.append(text)
    return found


def _inked(text):
    """A line's box has room above and below its letters."""
    slack = (text.bottom - text.top) / 6
    return text._replace(top=text.top + slack, bottom=text.bottom - slack)


def _output(*command):
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8", errors="replace").stdout


def _sheets(pdf):
    """The words of each, in the order in which they were drawn."""
    sheets = []
    for sheet in _output("pdftotext", "-raw", "-bbox", pdf, "-").split("<page ")[1:]:
        width, height = (float(size) * PX for size in re.match(r'width="(.*?)" height="(.*?)"', sheet).groups())
        assert abs(width - A4[0]) < 3 and abs(height - A4[1]) < 3
        sheets.append([])
        for *box, words in re.findall(r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', sheet):
            left, top, right, bottom = (float(side) * PX for side in box)
            is_cut = min(left, top, width - right, height - bottom) < UNPRINTABLE
            sheets[-1].append(Text(unescape(words), left, top, right, bottom, is_cut=is_cut))
    return sheets


def _small_print(pdf):
    """Chromium shrinks a page that is too wide, so the sizes are read from the PDF itself, in half px."""
    xml = _output("pdftohtml", "-xml", "-i", "-stdout", "-zoom", str(2 * PX), pdf)
    small = {font for font, size in re.findall(r'<fontspec id="(\d+)" size="(\d+)"', xml) if int(size) < 2 * SMALLEST}
    texts = re.findall(r'font="(\d+)">(.*?)</text>', xml)
    return [f"under {SMALLEST} px: {unescape(words)!r}" for font, words in texts if font in small and words.strip()]


def _is_folio(word):
    return bool(re.fullmatch(r"[\d/]+", word.words))


def _letters(text):
    return "".join(unicodedata.normalize("NFKC", text).split())
