"""A client: a library or program that talks to the store."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from packaging.specifiers import SpecifierSet

from gcsperf.service.bucket_types import BUCKET_TYPES

PROJECT = "GOOGLE_CLOUD_PROJECT"


@functools.cache
def installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


@dataclass(frozen=True)
class Workaround:
    name: str
    versions: Mapping[str, str]
    """It applies only where each of these packages has a version in its range."""
    patch: Callable[[], None] | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables that the client needs on a local store."""
    is_for_emulators: bool = False
    """Only a store without TLS and gRPC needs it."""
    after: str = ""
    """The module on whose import the patch runs. Without one it runs before the client's tests."""

    def is_needed(self, version_of: Callable[[str], str | None] = installed) -> bool:
        for package, wanted in self.versions.items():
            version = version_of(package)
            if not version or not SpecifierSet(wanted).contains(version, prereleases=True):
                return False
        return True


@dataclass(frozen=True)
class Target:
    """The store to point a client at."""

    url: str | None
    """None for Cloud Storage at its public address."""
    is_local: bool
    """A local store takes no credentials, and nothing may leave the machine to look for them."""
    secure_url: str | None = None
    """The same local store over TLS, with gRPC on its port, for a client that would take other
    paths at a plain address. None where the store has no TLS."""
    key_file: str | None = None
    """The key of a service account that only the local store knows."""
    folder: Path | None = None
    """A folder for a client's own files, which lasts as long as the local store is in use."""


@dataclass(frozen=True)
class Client:
    name: str
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Those that steer it, one by one: a pattern would sooner or later match a secret."""
    environment: Callable[[Target], Mapping[str, str]] | None = None
    reset: Callable[[], None] | None = None
    """Makes it cold. Called before each round."""
    preload: tuple[str, ...] = ()
    workarounds: tuple[Workaround, ...] = ()
    python: str = ""
    """The Python versions that it supports, such as `<3.13`."""
    bucket_types: tuple[str, ...] = tuple(BUCKET_TYPES)
    """Those that it can write to."""
    agent: str = ""
    """The first word of its User-Agent, by which `gcsperf tune` sees that a program uses it."""
    tunable: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    """The variables that change its speed, each with the values that `gcsperf tune` tries."""

    def needed_workarounds(self) -> list[Workaround]:
        return [workaround for workaround in self.workarounds if workaround.is_needed()]


def environment_for(clients: Iterable[Client], target: Target, project: str) -> dict[str, str]:
    """Clients are set up through variables, so that the processes that ranks start inherit it."""
    variables = {PROJECT: project}
    if target.is_local and target.url:
        inherited = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        direct = ",".join(filter(None, [inherited, urlsplit(target.url).hostname, "localhost"]))
        variables |= {"no_proxy": direct, "NO_PROXY": direct}
    for client in clients:
        if client.environment:
            variables |= client.environment(target)
        if target.is_local:
            for workaround in client.needed_workarounds():
                if not (workaround.is_for_emulators and target.secure_url):
                    variables |= workaround.environment
    return variables
