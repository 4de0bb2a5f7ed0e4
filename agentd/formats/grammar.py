"""The text formats are all blocks in braces, which hold statements and further blocks.

A token costs a microsecond, so the grammars make one of a whole run of statements or table rows.
"""

import re
from typing import NamedTuple

from agentd.errors import quote
from agentd.formats.nodes import Flaw, slip_for

# Groups repeat inside (?>...), since before Python 3.11.5 a possessive group can match wrongly.
STRING = r'"(?>(?:[^"\\]++|\\[\s\S])*)"'
VALUE = rf'(?>(?:[^;{{}}"]++|{STRING})*)'
# A lone "=" in a value is that of the next statement, which a missing ";" would make part of this one.
ATTRIBUTES = rf'(?>(?:[^\s={{}}();"]++\s*+=(?>(?:[^=<>!;{{}}"]++|{STRING}|[=<>!]=|[<>!])*);[\s;]*+)+)'
_ATTRIBUTE = re.compile(rf"([^\s=;]++)\s*+=({VALUE});")
_WORD = re.compile(rf'{STRING}?|[^\s,()"]+')
_ESCAPE = re.compile(r"\\(\n\s*|.)")
_SEPARATORS = str.maketrans("(),", "   ")


class Token(str):
    """Text that the pattern named `kind` has matched."""

    __slots__ = ("kind", "line")
    kind: str
    line: int


class Block(NamedTuple):
    head: Token
    body: list  # of Token and Block

    @property
    def line(self) -> int:
        return self.head.line

    @property
    def title(self) -> list[str]:
        """The words before the brace."""
        return words(self.head[:-1].replace("|", " | "))

    def attributes(self) -> dict[str, str]:
        """The values of the statements `name = value;`."""
        return dict(_ATTRIBUTE.findall("".join([item for item in self.body if isinstance(item, Token)])))

    def checked_attributes(self, name: str, known: tuple[str, ...]) -> dict[str, str]:
        """The same, if no key is a slip for a `known` one that is absent. Users' own keys have quoted values."""
        attributes = self.attributes()
        for key, value in attributes.items():
            if (meant := slip_for(key, known)) and meant not in attributes and not value.lstrip().startswith('"'):
                raise Flaw(self.line, f'{name} has {quote(key)}; did you mean "{meant}"?')
        return attributes

    def blocks(self) -> list["Block"]:
        return [item for item in self.body if isinstance(item, Block)]


class Grammar:
    """`inside` has the kinds of token that may stand in the FILE, and in the block that each kind of head opens.

    They are tried in that order. `expected` says in words what the format is made of.
    """

    def __init__(self, tokens: dict[str, str], inside: dict[str, str], expected: str) -> None:
        tokens, self._expected = tokens | {"END": r"\}[\s;]*"}, expected
        self._patterns = {
            head: re.compile(r"\s*+(?:" + "|".join(f"(?P<{kind}>{tokens[kind]})" for kind in kinds.split()) + ")")
            for head, kinds in inside.items()
        }

    def parse(self, text: str) -> list[Block]:
        """The top-level blocks."""
        pattern, blocks = self._patterns["FILE"], list[Block]()
        body: list = blocks
        outer: list[tuple[re.Pattern[str], list]] = []
        at, line, counted = 0, 1, 0
        while match := pattern.match(text, at):
            kind, at = match.lastgroup or "", match.end()
            if kind == "END":
                pattern, body = outer.pop()
                continue
            line += text.count("\n", counted, counted := match.start(kind))
            token = Token(match[kind])
            token.kind, token.line = kind, line
            if kind in self._patterns:
                outer.append((pattern, body))
                body.append(block := Block(token, []))
                pattern, body = self._patterns[kind], block.body
            else:
                body.append(token)
        if rest := text[at:].lstrip():
            found, line = rest[:100].partition("\n")[0].strip(), text.count("\n", 0, -len(rest)) + 1
            raise Flaw(line, f"cannot read {quote(found)}; expected {self._expected}")
        if outer:
            raise Flaw(text.rstrip().count("\n") + 1, 'the file ends inside a block; a "}" is missing')
        return blocks


def without_comments(text: str, pattern: re.Pattern[str]) -> str:
    """Drops the matches of the pattern but for its first group, which guards strings. Lines keep their numbers."""
    return pattern.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def words(text: str) -> list[str]:
    """The items of a list, however it is nested and separated, with their quotes taken off."""
    if '"' not in text:
        return text.translate(_SEPARATORS).split()
    return [_unquote(word) if word[0] == '"' else word for word in _WORD.findall(text)]


def _unquote(string: str) -> str:
    if "\\" not in string:
        return string[1:-1]
    return _ESCAPE.sub(lambda match: "" if match[1][0] == "\n" else match[1].replace("n", "\n"), string[1:-1])
