"""The Bayesian Interchange Format, as bnlearn, aGrUM, pgmpy and JavaBayes write it."""

import math
import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from agentd.errors import quote, suggest
from agentd.formats.export import row_texts
from agentd.formats.grammar import STRING, Block, Grammar, Token, without_comments, words
from agentd.formats.nodes import Document, Flaw, Node, Nodes, numbers
from agentd.formats.notes import IDENTIFIER, find_notes, with_notes

_GRAMMAR = Grammar(
    tokens={
        "NETWORK": r'network\b(?>(?:"[^"]*+"|[^{};"]++)*)\{',
        "VARIABLE": r'variable\b\s*+(?:"[^"]*+"|[^{};"]++)\s*+\{',
        "PROBABILITY": r'probability\s*+\((?>(?:"[^"]*+"|[^{};"]++)*)\{',
        "TYPE": r'type\s++discrete\s*+\[\s*+[0-9]{1,9}\s*+\]\s*+\{(?>(?:"[^"]*+"|[^{}"]++)*)\}\s*+;?',
        "ROWS": r'(?>(?:\((?>(?:[^;{}"]++|"[^"]*+")*);\s*+)+)',
        "TABLE": r"table\b[^;{}]*+;",
        "DEFAULT": r"default\b[^;{}]*+;",
        "PROPERTY": r'property\b(?>(?:"[^"\n]*+"|[^;"]++|")*);',
    },
    inside={
        "FILE": "NETWORK VARIABLE PROBABILITY",
        "NETWORK": "PROPERTY END",
        "VARIABLE": "TYPE PROPERTY END",
        "PROBABILITY": "ROWS TABLE DEFAULT PROPERTY END",
    },
    expected='a network, variable or probability block, whose statements end with ";"',
)
_COMMENT = re.compile(rf'({STRING}?|property\b(?>(?:"[^"\n]*+"|[^;\n"]++|")*))|//.*|/\*[\s\S]*?(?:\*/|\Z)')
_ROW = re.compile(r'\(((?>(?:[^;"]++|"[^"]*+")*));')


def read(text: str) -> Document:
    if "//" in text or "/*" in text:
        text = without_comments(text, _COMMENT)
    blocks = _GRAMMAR.parse(text)
    nodes = Nodes(_variable(block) for block in blocks if block.head.kind == "VARIABLE")
    name = ""
    for block in blocks:
        if block.head.kind == "PROBABILITY":
            _probability(block, nodes)
        elif block.head.kind == "NETWORK":
            name = _title(block)
    return Document(name, list(nodes.values()))


def _title(block: Block) -> str:
    return block.head[len(block.head.kind) : -1].strip().strip('"')


def _names(text: str, count: int) -> list[str]:
    """Commas are optional, but where they stand an unquoted name may hold spaces and brackets."""
    if '"' in text:
        return words(text)
    names = text.replace(",", " ").split()
    return names if len(names) == count else [name.strip() for name in text.split(",")]


def _variable(block: Block) -> Node:
    name = _title(block)
    types = [item for item in block.body if item.kind == "TYPE"]
    if len(types) != 1:
        raise Flaw(block.line, f"{name} needs one statement like `type discrete [ 2 ] {{ no, yes }};`")
    head, _, listed = types[0].partition("{")
    count = int(head[head.index("[") + 1 : head.index("]")])
    states = _names(listed.rpartition("}")[0], count)
    if len(states) != count:
        raise Flaw(types[0].line, f"{name} declares {count} states, and lists another number of them")
    node = Node(name, block.line, states=tuple(states))
    if len(block.body) > 1:
        node.notes = find_notes(item for item in block.body if item.kind == "PROPERTY")
    return node


def _probability(block: Block, nodes: Nodes) -> None:
    family = block.head[block.head.index("(") + 1 :].rpartition(")")[0]
    names = [name for name in words(family) if name != "|"] if '"' in family else _family(family, nodes)
    if not names:
        raise Flaw(block.line, "expected `probability ( variable | parents ) {`")
    node = nodes.define(names[0], names[1:], block.line)
    size = math.prod(nodes.shape(node)), len(node.states)
    stated: dict[int, list[str]] = {}
    rest = None
    for item in block.body:
        if item.kind == "ROWS":
            _rows(item, node, nodes, stated)
        elif item.kind != "PROPERTY":
            if rest is not None:
                raise Flaw(item.line, f"{node.name} has more than one `table` or `default`")
            rest = _whole_table(item, node, *size)
    node.values = _table(node, nodes, stated, rest, size)


def _family(text: str, nodes: Nodes) -> list[str]:
    text = text.replace("|", ",")
    names = [name.strip() for name in text.split(",")]
    return names if all(name in nodes for name in names) else text.replace(",", " ").split()


def _whole_table(item: Token, node: Node, rows: int, states: int) -> np.ndarray:
    """`default` is one row for all. In `table` the variable's own state varies slowest."""
    values = numbers(words(item[len(item.kind) : -1]), item.line)
    needed = states * rows if item.kind == "TABLE" else states
    if len(values) != needed:
        raise Flaw(item.line, f"the table of {node.name} has {len(values)} numbers; it needs {needed}")
    return values.reshape(states, -1).T


def _rows(run: Token, node: Node, nodes: Nodes, stated: dict[int, list[str]]) -> None:
    """Adds a run of `(states) numbers;` to the stated rows, by position."""
    parents = [nodes[name] for name in node.parents]
    positions = [parent.positions for parent in parents]
    width, depth = len(node.states), len(parents)
    for number, text in enumerate(_ROW.findall(run)):
        key, _, listed = text.rpartition(")")
        given, entries = _names(key, depth), listed.replace(",", " ").split()
        row = 0
        try:
            for position, state in zip(positions, given, strict=True):
                row = row * len(position) + position[state]
        except (KeyError, ValueError):
            raise Flaw(_row_line(run, number), _bad_key(node, parents, given)) from None
        if len(entries) != width or stated.setdefault(row, entries) != entries:
            why = "is given twice" if row in stated else f"has {len(entries)} numbers; it needs {width}"
            raise Flaw(_row_line(run, number), f"{nodes.row_name(node, row)} {why}")


def _row_line(run: Token, number: int) -> int:
    return run.line + run.count("\n", 0, list(_ROW.finditer(run))[number].start())


def _bad_key(node: Node, parents: list[Node], given: list[str]) -> str:
    if len(given) != len(parents):
        return f"a row of {node.name} must begin with a state for each of its {len(parents)} parents, in brackets"
    parent, state = next(pair for pair in zip(parents, given, strict=True) if pair[1] not in pair[0].positions)
    return f"{parent.name} has no state {quote(state)}{suggest(state, parent.states)}"


def _table(
    node: Node, nodes: Nodes, stated: dict[int, list[str]], rest: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray:
    """The stated rows, with `rest` for the others."""
    if len(stated) == size[0]:
        return numbers([entry for row in range(size[0]) for entry in stated[row]], node.table_line)
    if rest is None:
        missing = next(row for row in range(size[0]) if row not in stated)
        raise node.flaw(f"{nodes.row_name(node, missing)} is missing, so it sums to 0, not 1")
    table = np.empty(size)
    table[:] = rest
    for row, entries in stated.items():
        table[row] = numbers(entries, node.table_line)
    return table.ravel()


def write(document: Document) -> Iterator[str]:
    name_pattern = rf"(?!(network|variable|probability|property|type|discrete|default|table)$){IDENTIFIER}"
    name, nodes = with_notes(document, names=name_pattern, states=rf"{name_pattern}|0|[1-9][0-9]{{0,8}}")
    states = {node.name: node.states for node in nodes}
    yield f"network {name} {{\n}}"
    for node in nodes:
        yield f"variable {node.name} {{\n  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};"
        yield from (f'  property {key} = "{note}";' for key, note in node.notes.items())
        yield "}"
    for node in nodes:
        rows = row_texts(node, ", ")
        if node.parents:
            yield f"probability ( {node.name} | {', '.join(node.parents)} ) {{"
            keys = product(*(states[parent] for parent in node.parents))
            yield from (f"  ({', '.join(key)}) {row};" for key, row in zip(keys, rows, strict=True))
        else:
            yield f"probability ( {node.name} ) {{\n  table {rows[0]};"
        yield "}"
