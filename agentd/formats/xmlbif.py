"""XMLBIF 0.3, as JavaBayes, Weka, SamIam, AIspace, aGrUM and pgmpy write it."""

from collections.abc import Iterator
from html import escape
from xml.etree.ElementTree import Element

from agentd.errors import quote
from agentd.formats.export import row_texts
from agentd.formats.markup import Tree, text_of, texts
from agentd.formats.nodes import Document, Flaw, Kind, Node, Nodes, numbers
from agentd.formats.notes import find_notes, with_notes

_KINDS: dict[str, Kind] = {
    "nature": "chance",
    "chance": "chance",
    "discrete": "chance",
    "decision": "decision",
    "utility": "utility",
}
_PRINTED = r"[^\s\x00-\x1f\ud800-\udfff\ufffe\uffff]+"


def read(text: str) -> Document:
    tree = Tree(text)
    root = tree.root
    if root.tag != "bif":
        raise Flaw(tree.lines[root], f"the file holds <{root.tag}>; an XMLBIF file holds <BIF>")
    network = tree.child(root, "network")
    variables, definitions = network.findall("variable"), network.findall("definition") + network.findall("probability")
    # The earliest files state no version, and have a variable's type as an element. Their tables are in another order.
    unversioned = "version" not in root.attrib and any(each.find("type") is not None for each in variables[:1])
    if unversioned or root.get("version") in ("0.1", "0.2"):
        raise Flaw(tree.lines[root], "this XMLBIF is older than version 0.3; save it as XMLBIF 0.3")
    tree.refuse_slips(root, ("variable", "outcome", "definition", "probability", "given"))
    tree.refuse_strays(("outcome",), variables, "a <variable> of the <network>")
    tree.refuse_strays(("given", "table"), definitions, "a <definition> of the <network>")
    nodes = Nodes(_variable(element, tree) for element in variables)
    for element in definitions:
        node = nodes.define(text_of(tree.child(element, "for")), texts(element, "given"), tree.lines[element])
        if node.kind != "decision":
            table = tree.child(element, "table")
            node.values = numbers(text_of(table).replace(",", " ").split(), tree.lines[table])
    return Document(network.findtext("name", "").strip(), list(nodes.values()))


def _variable(element: Element, tree: Tree) -> Node:
    name, kind = text_of(tree.child(element, "name")), element.get("type", "nature").lower()
    if kind not in _KINDS:
        raise Flaw(tree.lines[element], f"{name} is a node of type {quote(kind)}, which is not supported")
    states = tuple(texts(element, "outcome") + texts(element, "value"))
    return Node(name, tree.lines[element], _KINDS[kind], states, notes=find_notes(texts(element, "property")))


def write(document: Document) -> Iterator[str]:
    # XML could hold nearly any name, but aGrUM and Weka trim and squeeze spaces.
    name, nodes = with_notes(document, names=f"{_PRINTED}( {_PRINTED})*")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f'<BIF VERSION="0.3">\n<NETWORK>\n<NAME>{escape(name)}</NAME>'
    for node in nodes:
        yield f'<VARIABLE TYPE="nature">\n  <NAME>{escape(node.name)}</NAME>'
        yield from (f"  <OUTCOME>{escape(state)}</OUTCOME>" for state in node.states)
        for key, words in node.notes.items():
            yield f"  <PROPERTY>{key} = {words}</PROPERTY>"
        yield "</VARIABLE>"
    for node in nodes:
        yield f"<DEFINITION>\n  <FOR>{escape(node.name)}</FOR>"
        yield from (f"  <GIVEN>{escape(parent)}</GIVEN>" for parent in node.parents)
        yield "  <TABLE>"
        yield from (f"    {row}" for row in row_texts(node, " "))
        yield "  </TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"
