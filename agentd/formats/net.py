"""Hugin's NET language, as Hugin, SamIam, UnBBayes, bnlearn and aGrUM write it."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from agentd.errors import quote
from agentd.formats.continuous import read_normals
from agentd.formats.export import row_texts
from agentd.formats.grammar import ATTRIBUTES, STRING, Block, Grammar, without_comments, words
from agentd.formats.nodes import Document, Flaw, Kind, Node, Nodes, numbers
from agentd.formats.notes import COUNTS, IDENTIFIER, with_notes

_GRAMMAR = Grammar(
    tokens={"CLASS": r"class\s++\w++\s*+\{", "HEAD": r'\w[^{}"]*+\{', "ATTRIBUTES": ATTRIBUTES},
    inside={"FILE": "CLASS HEAD", "CLASS": "ATTRIBUTES CLASS HEAD END", "HEAD": "ATTRIBUTES END"},
    expected='a net, node or potential block, made of statements like "name = value;"',
)
_COMMENT = re.compile(rf"({STRING}?)|%.*|//.*")
_NO_KEYWORD = r"(?!(net|node|potential|decision|utility|discrete|continuous|class|instance|function|data|experience)$)"
_KINDS: dict[str, Kind] = {
    "node": "chance",
    "discrete node": "chance",
    "continuous node": "Gaussian",
    "decision": "decision",
    "discrete decision": "decision",
    "utility": "utility",
}


def read(text: str) -> Document:
    if "%" in text or "//" in text:
        text = without_comments(text, _COMMENT)
    blocks = _GRAMMAR.parse(text)
    name = ""
    if len(blocks) == 1 and blocks[0].head.kind == "CLASS":
        name, blocks = blocks[0].title[1], blocks[0].blocks()
    nodes, potentials = Nodes(), []
    for block in blocks:
        title = block.title
        if title[0] == "potential":
            potentials.append((title, block))
        elif title == ["net"]:
            name = " ".join(words(block.attributes().get("name", "")))
        else:
            nodes.add(_node(title, block))
    for title, block in potentials:
        _potential(title[1:], block, nodes)
    return Document(name, list(nodes.values()))


def _node(title: list[str], block: Block) -> Node:
    kind, name = " ".join(title[:-1]), title[-1]
    if title[0] in ("instance", "class", "temporal"):
        raise Flaw(block.line, f"{quote(' '.join(title[:2]))} is not supported; save the network as one plain domain")
    if kind not in _KINDS:
        raise Flaw(block.line, f"{name} is a node of kind {quote(kind)}, which is not supported")
    attributes = block.checked_attributes(name, ("states", "state_values", "subtype"))
    node = Node(name, block.line, _KINDS[kind], tuple(words(attributes.get("states", ""))))
    node.notes = {key: item.strip(' "') for key, item in attributes.items() if key.startswith("agentd_")}
    if "state_values" in attributes:
        _name_by_values(node, attributes["state_values"])
    elif "boolean" in attributes.get("subtype", "") and not any(node.states):
        node.states = ("false", "true")
    if not all(node.states):
        node.states = tuple(state or f"state{position}" for position, state in enumerate(node.states))
    return node


def _name_by_values(node: Node, attribute: str) -> None:
    """Numbered and interval nodes need no labels. Hugin's intervals are [a, b), as bins are."""
    values = words(attribute)
    if len(values) == len(node.states) + 1:
        node.set_bins(numbers(values[1:-1], node.line))
        values = [f"{low}..{high}" for low, high in pairwise(values)]
    if len(values) == len(node.states) and not any(node.states):
        node.states = tuple(values)


def _potential(family: list[str], block: Block, nodes: Nodes) -> None:
    if not family or "|" in family[:1] + family[2:] or family[1:2] not in ([], ["|"]):
        raise Flaw(block.line, "expected `potential (node | parents)`, for one node")
    node = nodes.define(family[0], family[2:], block.line)
    if node.kind == "decision":
        return
    attributes = block.checked_attributes(node.name, ("data", "experience", "model_data", "model_nodes"))
    if "data" in attributes and node.kind == "Gaussian":
        node.values = read_normals(node, attributes["data"], nodes)
    elif "data" in attributes:
        node.values = numbers(words(attributes["data"]), block.line)
        if node.kind == "chance" and len(node.values) and node.values[0].is_integer():
            _scale_weights(node, node.values)
    elif any(words(attributes.get("model_data", ""))):
        raise node.flaw(f"{node.name} has an expression and no table; generate its table in Hugin and save again")
    else:
        node.blank = True
    if "experience" in attributes:
        counts = numbers(words(attributes["experience"]), block.line)
        node.counts = np.where(counts < 0, np.inf, counts)  # a negative count turns learning off


def _scale_weights(node: Node, values: np.ndarray) -> None:
    """Hugin takes any weights. Whole numbers are counts, percentages or its initial ones; a fraction is a slip."""
    if len(values) % len(node.states) or not np.all((values >= 0) & (values < 1e15) & (values == values.round())):
        return
    rows = values.reshape(-1, len(node.states))
    if rows.max() > 1:
        rows = np.where(rows.any(axis=1, keepdims=True), rows, 1)  # parent states that were never counted
    node.values = (rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)).ravel()


def write(document: Document) -> Iterator[str]:
    # Hugin takes any quoted state, but pgmpy trips on spaces, brackets and keywords.
    name, nodes = with_notes(document, names=_NO_KEYWORD + IDENTIFIER, states=_NO_KEYWORD + r"[A-Za-z0-9_<>=.+/-]+")
    sizes = {node.name: len(node.states) for node in nodes}
    yield f'net\n{{\n  name = "{name}";\n  node_size = (100 40);\n}}'
    for node in nodes:
        states = " ".join(f'"{state}"' for state in node.states)
        yield f"\nnode {node.name}\n{{\n  states = ({states});"
        yield f"  position = ({node.position[0]} {node.position[1]});"
        yield from (f'  {key} = "{note}";' for key, note in node.notes.items() if not key.startswith(COUNTS))
        yield "}"
    for node in nodes:
        shape = [sizes[parent] for parent in node.parents]
        counts = np.asarray(node.counts)
        experience = [repr(count) for count in np.where(np.isinf(counts), -1, counts).tolist()]
        yield f"\npotential ({' '.join([node.name, '|', *node.parents] if shape else [node.name])})\n{{"
        yield f"  data = {_nested([f'({row})' for row in row_texts(node, ' ')], shape)};"
        yield f"  experience = {_nested(experience, shape or [1])};\n}}"


def _nested(items: list[str], shape: list[int]) -> str:
    for size in reversed(shape):
        gap = "\n    " if items[0][0] == "(" else " "
        items = [f"({gap.join(items[start : start + size])})" for start in range(0, len(items), size)]
    return items[0]
