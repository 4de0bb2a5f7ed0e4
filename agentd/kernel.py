"""The one way that functions are compiled: cached on disk, free of the GIL, announced once."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from stat import S_IFDIR
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numba.core import config, event

from agentd import compiler
from agentd.compiler import Kernel, Subkernel

F = TypeVar("F", bound=Callable[..., Any])

_INTERPRETED = vars(config)["DISABLE_JIT"]

_stamps: dict[str, set[str]] = {}  # by module

int64 = cast(Callable[[Any], int], np.int64)  # for kernels, in which `int` leaves a narrow integer as it is


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile with Numba. `options` are those of `numba.njit`.

    `_nrt=False` suits a kernel that allocates nothing: it drops the reference counting of every array passed on.
    """

    def compile_(function: F) -> F:
        # Numba watches the kernel's own file only, and would keep a stale copy of a callee from another.
        stamp = sorted(_stamp(function))
        try:
            return cast(F, Kernel(function, options, stamp))
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            vars(config)["CACHE_DIR"] = os.environ["NUMBA_CACHE_DIR"] = _private_folder()
            return cast(F, Kernel(function, options, stamp))

    return _as_it_is if _INTERPRETED else compile_


def subkernel(**options: Any) -> Callable[[F], F]:
    """A kernel that allocates nothing and that only other kernels call. It is compiled and cached as part of them.

    It is inlined, since passing a tuple of arrays costs more than most kernels' work. Signed integers reach it as
    int64.
    """

    def compile_(function: F) -> F:
        _stamp(function)
        return cast(F, Subkernel(function, {"_nrt": False, "forceinline": True, **options}))

    return _as_it_is if _INTERPRETED else compile_


def entry(compiled: Any, *example: Any) -> Callable[..., Any]:
    """A kernel's machine code for arguments of just the types of `example`.

    A plain call looks at each argument's type, which takes longer than a small query.
    """
    return compiled if _INTERPRETED else compiled.compile(tuple(map(compiled.typeof_pyval, example)))


def _as_it_is(function: F) -> F:
    return function


def _private_folder() -> str:
    """A temporary folder that lasts between runs, unless another user could have put code in it."""
    folder = Path(tempfile.gettempdir(), f"agentd-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    return str(folder) if (status.st_uid, status.st_mode) == (os.getuid(), S_IFDIR | 0o700) else tempfile.mkdtemp()


def _stamp(function: Callable[..., Any]) -> set[str]:
    """What goes into a function's code: the compiler, its file, and the functions and constants that its module has.

    An imported function brings its own stamp.
    """
    stamp = _stamps.setdefault(function.__module__, {*map(_digest, (function.__code__.co_filename, compiler.__file__))})
    for name, value in function.__globals__.items():
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        stamp |= _stamps.get(home, set())
        if isinstance(value, FunctionType) and home.startswith("agentd."):  # it may be compiled in another way
            stamp.add(_digest(value.__code__.co_filename))
        elif isinstance(value, int | float):
            stamp.add(f"{name}={value}")
    return stamp


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class _Announcer(event.Listener):
    """Tells why the first run is slow. `announce` is replaced by drivers that have a log."""

    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("agentd."):
            self.told = True
            self.announce("compiling kernels for this machine; later runs start at once")

    def on_end(self, ended: event.Event) -> None:
        pass

    def announce(self, message: str) -> None:
        print(f"agentd: {message}", file=sys.stderr, flush=True)


announcer = _Announcer()
event.register("numba:compile", announcer)
