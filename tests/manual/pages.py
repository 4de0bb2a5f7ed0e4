"""The manual's pages, and the fenced examples on them."""

import re
from collections import namedtuple

from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

Example = namedtuple("Example", "language text line")


def examples(page):
    text = page.read_text(encoding="utf-8")
    found = list(re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE))
    assert 2 * len(found) == text.count("```"), f"{page.name} has a fence that is indented, or not closed"
    return [Example(match[1], match[2], text.count("\n", 0, match.start()) + 1) for match in found]


def first(page, language):
    """The text of a page's first example in this language."""
    return next(example.text for example in examples(ROOT / page) if example.language == language)
