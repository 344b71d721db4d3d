"""Clients are set up through variables, so that the processes that ranks start inherit it."""

import os
from urllib.parse import urlsplit

from gcsperf.clients import workarounds

PROJECT = "GOOGLE_CLOUD_PROJECT"


def for_local_store(endpoint: str) -> dict[str, str]:
    """Send every request to `endpoint`, and look for no credential or metadata server."""
    direct = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), urlsplit(endpoint).hostname]
    no_proxy = ",".join(filter(None, [*direct, "localhost"]))
    variables = {
        "STORAGE_EMULATOR_HOST": endpoint,
        "NO_GCE_CHECK": "true",
        "FSSPEC_GS_TOKEN": "anon",
        "FSSPEC_GCS_TOKEN": "anon",
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        PROJECT: "gcsperf",
    }
    if workarounds.GCSFS_NO_GRPC.is_needed():
        variables["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
    return variables


def for_cloud_storage(project: str, endpoint: str | None) -> dict[str, str]:
    # Left to itself, gcsfs falls back to anonymous access in silence.
    variables = {PROJECT: project}
    for protocol in ("GS", "GCS"):
        variables[f"FSSPEC_{protocol}_TOKEN"] = "google_default"
        if endpoint:
            variables[f"FSSPEC_{protocol}_ENDPOINT_URL"] = endpoint
    return variables


def project() -> str:
    return os.environ[PROJECT]
