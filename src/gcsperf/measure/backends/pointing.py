"""Points a program at a local store, and keeps the user's Google credentials from it."""

import functools
import json
import os
import socket
import ssl
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import certifi

from gcsperf.base.errors import StoreError
from gcsperf.declarations.client import Client, Target, environment_for
from gcsperf.measure.backends.admin import Admin
from gcsperf.service.bucket_types import FLAT, BucketType
from gcsperf.store import CONTROL, PRODUCTION_PATH

# Where the user has set one of these, the program gets the store's key file, key or token in it.
_KEY_FILES = (
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
)
_KEYS = ("GOOGLE_SERVICE_ACCOUNT_KEY",)
_TOKENS = ("GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN", "GCS_OAUTH_TOKEN")


class Pointing:
    """Makes the variables that point a program at a local store, and the files that they name."""

    def __init__(
        self, admin: Admin, clients: Iterable[Client], has_own_credentials: bool, project: str
    ) -> None:
        self._admin = admin
        self._clients = list(clients)
        self._has_own_credentials = has_own_credentials
        self._project = project
        self._folder = tempfile.TemporaryDirectory(prefix="gcsperf-")

    @property
    def grpc_store(self) -> str:
        """Returns the address at which the store speaks gRPC, or "" for a third-party emulator."""
        return urlsplit(self._admin.endpoint).netloc if self._trust else ""

    def environment(self, bucket_type: BucketType, as_an_emulator: bool) -> dict[str, str]:
        url = self._admin.endpoint
        is_secure = bool(self._trust)
        secure_url = f"https://{self._secure_address}{PRODUCTION_PATH}" if is_secure else None
        credentials = {} if self._has_own_credentials else self._credentials
        key_file = credentials.get("GOOGLE_APPLICATION_CREDENTIALS")
        target = Target(url, True, secure_url, key_file, Path(self._folder.name))
        variables = environment_for(self._clients, target, self._project)
        variables |= self._for_googles_commands | credentials | self._trust
        if is_secure and bucket_type.is_zonal:
            # On a zonal bucket tensorstore speaks gRPC too, from native code and with no endpoint
            # to set.
            variables |= {"grpc_proxy": url, "GOOGLE_CLOUD_DISABLE_DIRECT_PATH": "true"}
        # A suite expects an emulator at STORAGE_EMULATOR_HOST, and may test what holds without it.
        # Clients learn of any type of bucket but the flat one only over TLS.
        if as_an_emulator and bucket_type is FLAT:
            return {name: each for name, each in variables.items() if PRODUCTION_PATH not in each}
        return variables

    def close(self) -> None:
        self._folder.cleanup()

    def _write(self, name: str, text: str) -> str:
        path = Path(self._folder.name, name)
        path.write_text(text)
        return str(path)

    @functools.cached_property
    def _secure_address(self) -> str:
        """Returns the store's host and port for TLS."""
        url = urlsplit(self._admin.endpoint)
        host = url.hostname or ""
        # A container's name may have an underscore, and a name in a certificate may not.
        return url.netloc.lower().replace(host, socket.gethostbyname(host) if "_" in host else host)

    @functools.cached_property
    def _trust(self) -> dict[str, str]:
        """Returns the variables that add the store's certificate to those each library trusts.

        An emulator has no certificate, and so gets no variables.
        """
        if not self._admin.endpoint.startswith("http://"):
            return {}
        try:
            authority = self._admin.call(
                "POST",
                f"{CONTROL}/certificate",
                allow=(501,),
                headers={"Host": self._secure_address},
            ).text
        except (StoreError, socket.gaierror):
            return {}
        if not authority.startswith("-----BEGIN CERTIFICATE"):
            return {}
        usual = {
            "SSL_CERT_FILE": ssl.get_default_verify_paths().cafile or certifi.where(),
            "REQUESTS_CA_BUNDLE": os.environ.get("CURL_CA_BUNDLE") or certifi.where(),
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": certifi.where(),
        }
        variables = {}
        for name, default in usual.items():
            own = Path(os.environ.get(name) or default)
            others = own.read_text(errors="replace") if own.is_file() else ""
            variables[name] = self._write(f"{name}.pem", authority + others)
        return variables

    @functools.cached_property
    def _credentials(self) -> dict[str, str]:
        """Returns the variables for a service account that only the store knows, not Google."""
        key = json.dumps(
            {
                "type": "service_account",
                "project_id": self._project,
                "client_email": "local@gcsperf.invalid",
                "client_id": "0",
                "private_key_id": "0",
                "private_key": _private_key(),
                "token_uri": f"{self._admin.endpoint}{CONTROL}/token",
                # Older builds of Rust's object_store, as in icechunk, take no other endpoint.
                "gcs_base_url": self._admin.endpoint,
                "disable_oauth": True,
            }
        )
        key_file = self._write("key.json", key)
        replaced = dict.fromkeys(_KEY_FILES, key_file) | dict.fromkeys(_KEYS, key)
        replaced |= dict.fromkeys(_TOKENS, "local")
        return {
            **{name: value for name, value in replaced.items() if name in os.environ},
            "GOOGLE_APPLICATION_CREDENTIALS": key_file,
            "CLOUDSDK_CONFIG": str(Path(self._folder.name, "gcloud")),
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
            "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
            "NO_GCE_CHECK": "true",
            # Not GCE_METADATA_HOST, through which a TPU's runtime finds its slice.
            "GCE_METADATA_ROOT": urlsplit(self._admin.endpoint).netloc,
        }

    @functools.cached_property
    def _for_googles_commands(self) -> dict[str, str]:
        """Returns the variables for `gcloud storage`, and for `gsutil`, which speaks only TLS."""
        url = urlsplit(self._admin.endpoint)
        settings = ["[Credentials]"]
        for api in ("gs", "gs_json"):
            settings += [f"{api}_host = {url.hostname}", f"{api}_port = {url.port or 443}"]
        settings += ["[Boto]", "https_validate_certificates = False"]
        settings += ["[GSUtil]", "software_update_check_period = 0"]
        settings += [f"state_dir = {self._folder.name}/gsutil"]
        return {
            "BOTO_CONFIG": self._write("boto", "\n".join(settings)),
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"{self._admin.endpoint}/storage/v1/",
            "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
            "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        }


@functools.cache
def _private_key() -> str:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    layout = serialization.PrivateFormat.PKCS8
    return key.private_bytes(
        serialization.Encoding.PEM, layout, serialization.NoEncryption()
    ).decode()
