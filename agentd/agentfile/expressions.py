"""Checks an input's JMESPath when the file is read, so that no message is the first to find it wrong."""

from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from agentd.errors import BadInput, quote, suggest

MAX_EXPRESSION = 1000  # characters


def checked_expression(source: str) -> str:
    if len(source) > MAX_EXPRESSION:
        raise BadInput(f"the expression has {len(source)} characters; the limit is {MAX_EXPRESSION}")
    try:
        _check_functions(jmespath.compile(source).parsed)
    except (JMESPathError, RecursionError):
        hint = """put a key with a space, -, : or a leading digit in double quotes, as in '"SHT3X-0x44".Humidity'"""
        raise BadInput(f"{quote(source)} is not JMESPath; {hint}") from None
    return source


def _check_functions(node: Any) -> None:
    if isinstance(node, dict):
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise BadInput(
                f"JMESPath has no function {node['value']}{suggest(node['value'], Functions.FUNCTION_TABLE)}"
            )
        for child in node["children"]:
            _check_functions(child)
