"""polars reads the variables that name a local store only if it has no credential provider."""

from __future__ import annotations

from typing import Any

from .patching import after_import


def _hook(polars: Any) -> None:
    if hasattr(polars.Config, "set_default_credential_provider"):  # Older ones have none.
        polars.Config.set_default_credential_provider(None)


def install() -> None:
    after_import("polars", _hook)
