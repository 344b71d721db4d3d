"""obstore, which is Rust's object_store. It speaks the XML API."""

import functools
import importlib.util
import mmap
import os
from pathlib import Path

from gcsperf.declarations.client import Client, Target

_WITH_OBJECT_STORE = ("obstore", "deltalake", "icechunk", "lance")


@functools.cache
def _has_an_old_build() -> bool:
    """Returns whether a package has an object_store that takes its endpoint only from a key."""
    specs = filter(None, map(importlib.util.find_spec, _WITH_OBJECT_STORE))
    for library in (file for spec in specs for file in Path(spec.origin or "").parent.glob("*.so")):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
            if code.find(b"google_base_url") < 0:
                return True
    return False


def environment(target: Target) -> dict[str, str]:
    variables = {"GOOGLE_BASE_URL": target.url} if target.url else {}
    if target.is_local:
        # Without a token it asks the metadata server, even when told to sign nothing.
        variables |= {"GOOGLE_BEARER_TOKEN": "local", "GOOGLE_ALLOW_HTTP": "true"}
    # Any build refuses a key's file beside a key, so it gets one only where there is no other way.
    if target.key_file and "GOOGLE_SERVICE_ACCOUNT_KEY" not in os.environ and _has_an_old_build():
        variables["GOOGLE_SERVICE_ACCOUNT"] = target.key_file
    return variables


CLIENT = Client(
    "obstore",
    packages=("obstore",),
    environment=environment,
    preload=("obstore",),
    bucket_types=("flat", "hns"),
)
