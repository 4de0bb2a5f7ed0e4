"""`AGENTD_MQTT__PASSWORD` and the like: keys of the agent file, set from the environment."""

import os
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from agentd.agentfile.document import Builder, scalar
from agentd.errors import BadInput

PREFIX = "AGENTD_"
_ALWAYS_TEXT = ("password", "username", "topic", "request", "value", "listen")


class Override(NamedTuple):
    variable: str
    path: tuple[str | int, ...]
    in_file: int  # how many keys of the path the file itself has

    def explains(self, path: Sequence[str | int]) -> bool:
        """Whether a mistake at this path is in what the environment gave, not in the file."""
        depth = min(self.in_file + 1, len(self.path))
        return tuple(path[:depth]) == self.path[:depth] and tuple(path[: len(self.path)]) == self.path[: len(path)]


def apply_overrides(document: dict, environ: Mapping[str, str], top_keys: Collection[str]) -> list[Override]:
    """Edits the document. A name of one part that is no key is not ours: Kubernetes sets AGENTD_PORT, for one."""
    overrides = []
    for variable in sorted(name for name in environ if name.startswith(PREFIX)):
        keys = variable.removeprefix(PREFIX).split("__")
        if keys[0].lower() == "generation":
            raise BadInput(f"{variable}: the generation belongs to the file's tables; write it in the file")
        if len(keys) > 1 or keys[0].lower() in top_keys:
            overrides.append(_apply(document, keys, environ[variable], variable))
    return overrides


def _apply(holder: Any, names: list[str], text: str, variable: str) -> Override:
    path: list[str | int] = []
    in_file = 0
    for name in names[:-1]:
        path.append(key := _key(holder, name, variable))
        inner = holder[key] if isinstance(holder, list) else holder.get(key)
        in_file += isinstance(inner, dict | list)
        holder[key] = copy(inner) if isinstance(inner, dict | list) else {}  # a copy, since an alias may share it
        holder = holder[key]
    key = _key(holder, names[-1], variable)
    if key in _ALWAYS_TEXT:
        holder[key] = text
    else:
        holder[key] = Builder.parse(os.fsencode(text), variable) if text.startswith(("[", "{")) else scalar(text)
    return Override(variable, (*path, key), in_file)


def _key(holder: dict | list, name: str, variable: str) -> Any:
    if isinstance(holder, dict):
        return name if name in holder else next((key for key in holder if key.lower() == name.lower()), name.lower())
    if not name.isdecimal() or int(name) >= len(holder):
        raise BadInput(f"{variable}: {name} stands for an item of a list; write a position below {len(holder)}")
    return int(name)
