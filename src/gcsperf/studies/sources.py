"""The option --from, by which a command shows local files in the store."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import Location, parse_value

if TYPE_CHECKING:
    from gcsperf.measure.backends.filling import File


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="DIR=gs://BUCKET/PREFIX",
        help="fill the store from a local folder or file",
    )


def parse(text: str) -> "tuple[Location, dict[str, File]]":
    """Returns the folder in the store that a --from names, and the files to show in it."""
    from gcsperf.measure.backends import filling

    name, equals, url = text.rpartition("=gs://")
    if not (equals and name):
        raise UsageError(f"--from {text}: write DIR=gs://BUCKET/PREFIX")
    path = Path(name).expanduser()
    if not os.path.lexists(path):
        raise UsageError(f"--from {text}: {name} does not exist")
    place = parse_value(parsing.location, url, "--from")
    files = filling.files_under(path)
    folder, _, last = place.prefix.rpartition("/")
    is_named_like_a_file = last == path.name or bool(Path(last).suffix)
    if not path.is_dir() and is_named_like_a_file and not url.endswith("/"):
        return Location(place.bucket, folder), {last: files[path.name]}
    return place, files
