"""Netica's DNET-1 text format."""

import math
import re
from itertools import pairwise

import numpy as np

from agentd.errors import quote
from agentd.formats.grammar import ATTRIBUTES, STRING, VALUE, Block, Grammar, without_comments, words
from agentd.formats.nodes import Document, Flaw, Kind, Node, Nodes, certain, numbers
from agentd.model.variable import MAX_STATES

_GRAMMAR = Grammar(
    tokens={"HEAD": rf"\w{VALUE}\{{", "ATTRIBUTES": ATTRIBUTES},
    inside={"FILE": "HEAD", "HEAD": "ATTRIBUTES HEAD END"},
    expected='a block like "node Name {", or a statement like "name = value;"',
)
_COMMENT = re.compile(rf"({STRING}?)|//.*|/\*[\s\S]*?(?:\*/|\Z)")
_KINDS: dict[str, Kind] = {"NATURE": "chance", "DECISION": "decision", "UTILITY": "utility"}
_NODE_KEYS = (
    *("kind", "discrete", "states", "statetitles", "numstates", "levels"),
    *("parents", "delays", "probs", "numcases", "functable", "equation"),
)
_UNSTATED = ("*", "@imposs", "@undef")

Attributes = dict[str, str]


def read(text: str) -> Document:
    outermost = _GRAMMAR.parse(without_comments(text, _COMMENT))
    networks = [block for block in outermost if block.title[0] == "bnet"]
    if len(networks) != 1:
        raise Flaw(1, f'the file must hold one "bnet" block, and has {len(networks)}')
    blocks = networks[0].blocks()
    defined = [block for block in blocks if block.title[:2] == ["define", "node"]]
    classes = {block.title[-1]: block.checked_attributes(block.title[-1], _NODE_KEYS) for block in defined}
    declared = [(block, _attributes(block, classes)) for block in blocks if block.title[0] in ("node", "param")]
    _refuse_strays(outermost, [*networks, *defined, *(block for block, _ in declared)], classes)
    # A constant that is nobody's parent is a caption, or a number for equations: no part of the distribution.
    parents = {parent for _, attributes in declared for parent in _list(attributes, "parents")}
    declared = [
        (block, attributes)
        for block, attributes in declared
        if _list(attributes, "kind") not in (["CONSTANT"], ["ASSUME"]) or block.title[1] in parents
    ]
    nodes = Nodes(_node(block, attributes) for block, attributes in declared)
    for node, (_, attributes) in zip(nodes.values(), declared, strict=True):
        if node.kind != "decision":
            _table(node, attributes, nodes)
    return Document(networks[0].title[-1], list(nodes.values()))


def _refuse_strays(outermost: list[Block], taken: list[Block], classes: dict[str, Attributes]) -> None:
    """Blocks for layout and the like are passed over, but not a node that lacks its keyword or is out of place."""
    waiting, known = list(outermost), set(map(id, taken))
    while waiting:
        block = waiting.pop()
        title = block.title
        if title[0] == "user":  # its keys are the user's own
            continue
        waiting += block.blocks()
        if id(block) not in known and (
            title[0] == "node" or block.attributes().keys() & _NODE_KEYS or _inherits(title, classes)
        ):
            found = quote(" ".join(title))
            raise Flaw(block.line, f'{found} seems to be a node; write "node Name {{", directly in the "bnet" block')


def _inherits(title: list[str], classes: dict[str, Attributes]) -> bool:
    return title[0] not in ("visual", "NodeSet") and any(name in classes for name in title[1:])


def _attributes(block: Block, classes: dict[str, Attributes]) -> Attributes:
    """`node Name (Class)` starts from what `define node Class` says."""
    if len(block.title) < 2:
        raise Flaw(block.line, "this node has no name")
    attributes: Attributes = {}
    for name in block.title[2:]:
        if name not in classes:
            raise Flaw(block.line, f"{block.title[1]} inherits from {quote(name)}, which is not defined")
        attributes |= classes[name]
    return attributes | block.checked_attributes(block.title[1], _NODE_KEYS)


def _list(attributes: Attributes, key: str) -> list[str]:
    return words(attributes.get(key, ""))


def _node(block: Block, attributes: Attributes) -> Node:
    name, kind = block.title[1], " ".join(_list(attributes, "kind")) or "NATURE"
    if kind == "DISCONNECTED":
        raise Flaw(block.line, f"{name} is a DISCONNECTED link, so the file is a fragment, not a complete network")
    if kind not in _KINDS:
        raise Flaw(block.line, f"{name} is a node of kind {quote(kind)}, which is not supported")
    if any(delay != "0" for delay in _list(attributes, "delays")):
        raise Flaw(block.line, f"{name} has time-delay links, which are not supported; expand the network in Netica")
    node = Node(name, block.line, _KINDS[kind], parents=tuple(_list(attributes, "parents")))
    if node.kind != "utility":
        node.states = tuple(_states(node, attributes))
    return node


def _states(node: Node, attributes: Attributes) -> list[str]:
    """Names, else titles, else levels, else numbers. The levels of a continuous node are the edges of its bins."""
    levels = _list(attributes, "levels")
    titles = _list(attributes, "statetitles")
    named = _list(attributes, "states") or (titles if all(titles) else [])
    if _list(attributes, "discrete") == ["FALSE"]:
        if len(levels) < 2 or (named and len(named) != len(levels) - 1):
            raise node.flaw(f"{node.name} is a continuous node without levels for its states; discretize it in Netica")
        edges = numbers(levels[1:-1], node.line)
        if np.all(np.diff(numbers(levels, node.line)) > 0):  # Netica also allows falling and repeated levels
            node.set_bins(edges)
        return named or [f"{low}..{high}" for low, high in pairwise(levels)]
    count = "".join(_list(attributes, "numstates"))
    unnamed = range(min(int(count), MAX_STATES + 1) if re.fullmatch("[0-9]{1,9}", count) else 0)
    return named or levels or [f"state{position}" for position in unnamed]


def _table(node: Node, attributes: Attributes, nodes: Nodes) -> None:
    rows = math.prod(nodes.shape(node))
    if "functable" in attributes and (node.kind == "utility" or "probs" not in attributes):
        _function(node, attributes, nodes)
    elif "probs" in attributes:
        node.values = _probabilities(node, attributes["probs"], rows)
        if "numcases" in attributes:
            counts = ["0" if word in _UNSTATED else word for word in _list(attributes, "numcases")]
            node.counts = numbers(counts, node.line)
    elif "equation" in attributes:
        raise node.flaw(f'{node.name} has an equation and no table; use "Equation to Table" in Netica and save again')
    else:
        node.blank = True


def _function(node: Node, attributes: Attributes, nodes: Nodes) -> None:
    """Each entry is a state's name, `#` and its position, or for a continuous node a number."""
    entries = _list(attributes, "functable")
    if node.kind == "utility":
        node.values = numbers(entries, node.line)
        return
    names = {f"#{position}": state for position, state in enumerate(node.states)}
    levels = _list(attributes, "levels")
    if node.edges is not None:
        measured = list({entry for entry in entries if entry not in names and entry not in node.positions})
        bins = np.searchsorted(node.edges, numbers(measured, node.line), side="right")
        names |= {entry: node.states[state] for entry, state in zip(measured, bins, strict=True)}
    elif len(levels) == len(node.states):
        names |= dict(zip(levels, node.states, strict=True))
    certain(node, [names.get(entry, entry) for entry in entries], nodes)


def _probabilities(node: Node, attribute: str, rows: int) -> np.ndarray:
    """Early files leave out the last number of each row. A row that is impossible or undefined is uniform."""
    entries, width = words(attribute), len(node.states)
    if len(entries) == rows * (width - 1) and width > 1:
        table = numbers(entries, node.line).reshape(rows, -1)
        rest = 1 - table.sum(axis=1)
        return np.column_stack((table, np.where(rest > 1e-12, rest, 0))).ravel()
    return numbers([repr(1 / width) if entry in _UNSTATED else entry for entry in entries], node.line)
