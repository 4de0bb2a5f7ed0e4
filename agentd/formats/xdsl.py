"""GeNIe's and SMILE's XDSL. Nodes and states go by their ids, since display names need not be unique."""

from collections.abc import Iterator
from html import escape
from xml.etree.ElementTree import Element

import numpy as np

from agentd.formats.export import row_texts
from agentd.formats.markup import Tree, texts
from agentd.formats.nodes import Document, Flaw, Kind, Node, Nodes, certain, numbers
from agentd.formats.notes import IDENTIFIER, with_notes
from agentd.model.table import first_bad_row

_KINDS: dict[str, Kind] = {
    "cpt": "chance",
    "deterministic": "chance",
    "noisymax": "chance",
    "decision": "decision",
    "utility": "utility",
}
_TABLES = ("probabilities", "utilities", "resultingstates", "parameters")


def read(text: str) -> Document:
    tree = Tree(text)
    root = tree.root
    if root.tag != "smile":
        raise Flaw(tree.lines[root], f"the file holds <{root.tag}>; an XDSL file holds <smile>")
    elements = list(listed := tree.child(root, "nodes"))
    nodes = Nodes(_node(element, tree.lines[element]) for element in elements)
    tree.refuse_slips(listed, ("state", "parents", *_KINDS, *_TABLES))
    tree.refuse_strays(("parents", *_TABLES), elements, "a node that stands directly in <nodes>")
    for element, node in zip(elements, nodes.values(), strict=True):
        if element.tag == "cpt":
            node.values = numbers(_words(element, "probabilities"), node.line)
        elif element.tag == "utility":
            node.values = numbers(_words(element, "utilities"), node.line)
        elif element.tag == "deterministic":
            certain(node, _words(element, "resultingstates"), nodes)
        elif element.tag == "noisymax":
            node.values = _noisy_max(element, node, nodes)
    return Document(root.get("id", ""), list(nodes.values()))


def _words(element: Element, tag: str) -> list[str]:
    return " ".join(texts(element, tag)).split()


def _node(element: Element, line: int) -> Node:
    name = element.get("id")
    if not name:
        raise Flaw(line, f"<{element.tag}> has no id")
    if element.tag not in _KINDS:
        raise Flaw(line, f"{name} is a node of kind <{element.tag}>, which is not supported")
    if "dynamic" in element.attrib:
        raise Flaw(line, f"{name} is a temporal node, which is not supported; unroll the network in GeNIe first")
    states = tuple([state.get("id", "") for state in element.findall("state")])
    if "" in states:
        raise Flaw(line, f"a state of {name} has no id")
    notes = {note.get("id", ""): note.text or "" for note in element.findall("property")}
    return Node(name, line, _KINDS[element.tag], states, tuple(_words(element, "parents")), notes=notes)


def _noisy_max(element: Element, node: Node, nodes: Nodes) -> np.ndarray:
    """The full table. States run from strongest to absent, so P(Y ≥ y | x) = P_leak(≥ y) Π_i P_i(≥ y | x_i).

    `parameters` has a row for each state of each parent, in the order that `strengths` lists them, then the leak's.
    """
    shape, width = nodes.shape(node), len(node.states)
    parameters = numbers(_words(element, "parameters"), node.line)
    if len(parameters) != (needed := (sum(shape) + 1) * width):
        raise node.flaw(f"the noisy-MAX node {node.name} has {len(parameters)} parameters; it needs {needed}")
    rows = parameters.reshape(-1, width)
    if bad := first_bad_row(rows):
        raise node.flaw(f"row {bad[0] + 1} of the parameters of {node.name} {bad[1]}")
    tails = np.cumsum(rows[:, ::-1], axis=1)[:, ::-1]
    tails = tails / tails[:, :1]
    strengths = numbers(_words(element, "strengths"), node.line)
    table, start = tails[-1], 0
    for size in shape:
        order = strengths[start : start + size]
        if len(strengths) != sum(shape) or sorted(order) != list(range(size)):
            raise node.flaw(f"the strengths of {node.name} must list the states of each parent once, by number")
        table = table[..., None, :] * tails[start + np.argsort(order)]
        start += size
    return np.abs(np.diff(table, append=0)).ravel()


def write(document: Document) -> Iterator[str]:
    name, nodes = with_notes(document, names=IDENTIFIER)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="{name}" numsamples="10000">\n  <nodes>'
    for node in sorted(nodes, key=lambda node: node.position[1]):  # SMILE reads a node only after its parents
        yield f'    <cpt id="{node.name}">'
        yield from (f'      <state id="{state}" />' for state in node.states)
        if node.parents:
            yield f"      <parents>{' '.join(node.parents)}</parents>"
        yield f"      <probabilities>{' '.join(row_texts(node, ' '))}</probabilities>"
        for key, words in node.notes.items():
            yield f'      <property id="{key}">{words}</property>'
        yield "    </cpt>"
    yield f'  </nodes>\n  <extensions>\n    <genie version="1.0" app="agentd" name="{name}">'
    for node in nodes:
        x, y = node.position
        yield f'      <node id="{node.name}">\n        <name>{escape(node.name)}</name>'
        yield '        <interior color="e5f6f7" />\n        <outline color="000080" />'
        yield '        <font color="000000" name="Arial" size="8" />'
        yield f"        <position>{x} {y} {x + 100} {y + 40}</position>\n      </node>"
    yield "    </genie>\n  </extensions>\n</smile>"
