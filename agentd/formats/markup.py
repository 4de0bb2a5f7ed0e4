"""XML, read without entities or external references, and with the line of each element."""

import re
from itertools import chain
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from agentd.formats.nodes import Flaw, slip_for

MAX_DEPTH = 100
# Some writers put space before the declaration, and JavaBayes writes it in capitals. The text is decoded already.
_DECLARATION = re.compile(r"\A(\s*+)<\?xml\s[^>\n]*+>", re.IGNORECASE)


class Tree:
    """Tags and attribute names are in lower case, since writers disagree."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Element, int] = {}
        lines, depth = self.lines, 0
        builder = TreeBuilder()
        parser = DefusedXMLParser(target=builder)
        expat = parser.parser

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            depth += 1
            if depth > MAX_DEPTH:
                raise Flaw(expat.CurrentLineNumber, f"elements are nested more than {MAX_DEPTH} deep")
            if attributes:
                attributes = {name.lower(): value for name, value in attributes.items()}
            lines[builder.start(tag.rpartition("}")[2].lower(), attributes)] = expat.CurrentLineNumber

        def end(tag: str) -> None:
            nonlocal depth
            depth -= 1
            builder.end(tag)

        expat.StartElementHandler, expat.EndElementHandler, expat.ordered_attributes = start, end, False
        try:
            parser.feed(_DECLARATION.sub(r"\1", text, count=1))
            self.root: Element = parser.close()
        except ParseError as error:
            raise Flaw(expat.CurrentLineNumber, f"this is not well-formed XML: {ErrorString(error.code)}") from None
        except DefusedXmlException:
            raise Flaw(expat.CurrentLineNumber, "XML entities are not allowed; write their text in place") from None

    def child(self, element: Element, tag: str) -> Element:
        """The one element of this tag in another."""
        found = element.findall(tag)
        if len(found) != 1:
            raise Flaw(self.lines[element], f"<{element.tag}> needs one <{tag}>, and has {len(found)}")
        return found[0]

    def refuse_slips(self, within: Element, known: tuple[str, ...]) -> None:
        for tag in dict.fromkeys([element.tag for element in within.iter()]):
            if meant := slip_for(tag, known):
                raise Flaw(self.lines[next(within.iter(tag))], f"<{tag}> is not known; did you mean <{meant}>?")

    def refuse_strays(self, tags: tuple[str, ...], owners: list[Element], place: str) -> None:
        """Other elements are passed over, but these would be missed unless they stand directly in one of `owners`."""
        placed = set(chain.from_iterable(owners))
        for element in chain.from_iterable(map(self.root.iter, tags)):
            if element not in placed:
                raise Flaw(self.lines[element], f"this <{element.tag}> is out of place; it belongs in {place}")


def text_of(element: Element) -> str:
    return (element.text or "").strip()


def texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]
