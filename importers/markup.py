"""XML, with the place of each element and of each error."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pdecm.grammar.diagnostics import ModelError, Span

_PLACE = " place"  # no attribute can have this name


def parse_xml(text: str) -> Element:
    """ElementTree's own parser does not say where an element stands."""
    start = len(text) - len(text.lstrip())
    skipped = text.count("\n", 0, start)
    builder = TreeBuilder()
    parser = expat.ParserCreate()

    def begin(tag: str, attributes: dict[str, str]) -> None:
        attributes[_PLACE] = f"{parser.CurrentLineNumber + skipped} {parser.CurrentColumnNumber + 1}"
        builder.start(tag, attributes)

    parser.buffer_text = True
    parser.StartElementHandler = begin
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text[start:], True)
    except expat.ExpatError as error:
        line = error.lineno + skipped
        span = Span(line, error.offset + 1, line, error.offset + 2)
        raise ModelError.at(span, f"this is not well-formed XML: {expat.ErrorString(error.code)}") from None
    return builder.close()


def span_of(element: Element) -> Span:
    line, column = map(int, element.attrib[_PLACE].split())
    return Span(line, column, line, column + 1 + len(element.tag))
