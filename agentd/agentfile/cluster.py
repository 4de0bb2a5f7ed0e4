"""The `cluster` section of an agent file."""

from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from agentd.agentfile.section import Duration, Section, Size
from agentd.errors import BadInput


def _servers(url: str) -> list[str]:
    return url.replace(",", " ").split()


def _is_server(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and len(parts.path) < 2)
    except ValueError:
        return False


def _checked_url(url: str) -> str:
    """The URL may hold a password, so no message repeats any of it."""
    if not _servers(url) or not all(map(_is_server, _servers(url))):
        raise BadInput("the URL is not a NATS server's; write it like nats://HOST:4222, with commas between several")
    return url


class Cluster(Section):
    url: Annotated[str, AfterValidator(_checked_url), Field(repr=False)]
    ca_file: Path | None = None
    partitions: Annotated[int, Field(ge=1, le=256)] = 8
    replicas: Annotated[int, Field(ge=1, le=5)] = 3  # a NATS server that stands alone keeps one
    lease: Annotated[Duration, Field(ge=1, le=600)] = 4.0
    merge: Annotated[Duration, Field(ge=0.1, le=3600)] = 2.0
    backlog: Annotated[Size, Field(ge=4 * 10**6, le=2**50)] = 64 * 10**6  # bytes in each partition's inbox
    split: tuple[str, ...] = ()  # topic filters, each of which has an ingress of its own

    @property
    def servers(self) -> list[str]:
        return _servers(self.url)

    @property
    def address(self) -> str:
        """The servers without users and passwords, so that they can be shown."""
        return ", ".join(urlsplit(server).netloc.rpartition("@")[2] for server in self.servers)

    @property
    def credentials(self) -> dict[str, str]:
        """Those of the first server that has any, percent-decoded. A user without a password is a token."""
        for parts in map(urlsplit, self.servers):
            if parts.username and parts.password is not None:
                return {"user": unquote(parts.username), "password": unquote(parts.password)}
            if parts.username:
                return {"token": unquote(parts.username)}
        return {}

    @property
    def tls(self) -> bool:
        return any(server.startswith("tls:") for server in self.servers)

    def relative_to(self, folder: Path) -> "Cluster":
        return self.model_copy(update={"ca_file": self.ca_file and folder / self.ca_file.expanduser()})

    @model_validator(mode="after")
    def _consistent(self) -> "Cluster":
        if self.ca_file and not self.tls:
            raise BadInput("certificates are used with TLS only; start the URL with tls://")
        if len(set(self.split)) < len(self.split):
            raise BadInput("split names a filter twice, so its messages would count twice; keep one")
        return self
