"""Tests of the variables that point a program at a local store."""

import contextlib
import socket

import requests

from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.pointing import Pointing
from gcsperf.service.bucket_types import BUCKET_TYPES
from tests.conftest import CLIENTS


def test_tls_works_with_a_store_whose_host_name_has_an_underscore(serve, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
    monkeypatch.setattr(socket, "gethostbyname", {"gcs_store": "127.0.0.1"}.__getitem__)
    admin = Admin(serve().endpoint.replace("127.0.0.1", "gcs_store"))
    with contextlib.closing(Pointing(admin, CLIENTS, False, "project")) as pointing:
        variables = pointing.environment(next(iter(BUCKET_TYPES.values())), False)
        url = next(each for each in variables.values() if each.startswith("https://"))
        assert requests.get(f"{url}/storage/v1/b/shared", verify=variables["SSL_CERT_FILE"]).ok
