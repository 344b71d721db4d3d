"""Orbax. Its arrays go through tensorstore, and its folders through etils and gcsfs."""

import os

from gcsperf.clients import gcsfs
from gcsperf.declarations.client import Client, Target, Workaround


def environment(target: Target) -> dict[str, str]:
    # Else it asks the service whether the bucket is zonal, and etils prefers TensorFlow's client.
    return {"TENSORSTORE_GCS_BACKEND": "gcs", "EPATH_USE_TF": "false"} if target.is_local else {}


def ask_without_grpc() -> None:
    """It asks for a bucket's layout over gRPC, always of the real service, or else over HTTP."""
    from orbax.checkpoint._src.path import gcs_utils

    if "STORAGE_EMULATOR_HOST" in os.environ:
        gcs_utils._get_storage_control_client = lambda: None


CLIENT = Client(
    "orbax",
    packages=("orbax-checkpoint", "etils"),
    environment=environment,
    reset=gcsfs.reset,
    preload=("orbax.checkpoint", "gcsfs", "google.cloud.storage"),
    workarounds=(Workaround("orbax-no-grpc", {"orbax-checkpoint": ">=0.11"}, ask_without_grpc),),
)
