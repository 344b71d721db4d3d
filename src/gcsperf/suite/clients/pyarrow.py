"""pyarrow's GcsFileSystem, which is Google's C++ client."""

import json

from gcsperf.declarations.client import Client, Target
from gcsperf.store import CONTROL


def environment(target: Target) -> dict[str, str]:
    if not (target.url and target.folder):
        return {}
    # It wants a token even for an emulator. These credentials have it ask the store for one.
    keys = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "local")
    user = {"type": "authorized_user", "token_uri": f"{target.url}{CONTROL}/token", **keys}
    if not (file := target.folder / "pyarrow.json").exists():
        file.write_text(json.dumps(user))
    return {
        "CLOUD_STORAGE_EMULATOR_ENDPOINT": target.url,
        # In place of gcloud's file, for the C++ client alone.
        "GOOGLE_GCLOUD_ADC_PATH_OVERRIDE": str(file),
    }


CLIENT = Client(
    "pyarrow",
    packages=("pyarrow",),
    environment=environment,
    preload=("pyarrow.fs",),
    bucket_types=("flat", "hns"),
)
