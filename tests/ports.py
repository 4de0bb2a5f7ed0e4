"""Loopback ports that stay free until a test's server binds them, and while it restarts.

A port that the system chose could go to another test meanwhile, or be chosen twice. So these lie below those that it
chooses from, and a process claims a block of them by holding the UDP port at its start.
"""

import socket
from contextlib import suppress

_BLOCKS = range(20_000, 32_000, 100)


def free_port():
    return next(_ports)


def _unclaimed():
    claims = []
    for start in _BLOCKS:
        claims.append(claim := socket.socket(type=socket.SOCK_DGRAM))
        if _binds(claim, start):
            yield from filter(_is_free, range(start, start + _BLOCKS.step))
        else:
            claims.pop().close()


def _is_free(port):
    with socket.socket() as probe:
        return _binds(probe, port)


def _binds(end, port):
    with suppress(OSError):
        end.bind(("127.0.0.1", port))
        return True
    return False


_ports = _unclaimed()
