"""The user's own WikiText-2 and MNIST files. A fingerprint is of the data, not of its packing."""

import functools
import gzip
import hashlib
import math
import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcsperf import parsing
from gcsperf.errors import UsageError

BLOCK = 35
TEXT_NAMES = ("wiki.train.tokens", "wiki.train.raw", "wikitext-2.txt", "train.txt")

Array = NDArray[np.generic]


def fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


@functools.cache
def read_tokens(folder: Path) -> NDArray[np.int64]:
    """Words numbered as Lightning's demo numbers them, with an end mark after each line."""
    found = [path for name in TEXT_NAMES for path in sorted(folder.rglob(name))]
    found = found or (texts if len(texts := list(folder.glob("*.txt"))) == 1 else [])
    if not found:
        raise UsageError(f"wikitext_dir: {folder} has none of {', '.join(TEXT_NAMES)}")
    try:
        text = parsing.decode(found[0].read_bytes())
    except (OSError, UnicodeError) as error:
        raise UsageError(f"wikitext_dir: {found[0]} is not readable UTF-8 text ({error})") from None
    numbers: dict[str, int] = {}
    tokens = [
        numbers.setdefault(word, len(numbers))
        for line in re.split(r"\r\n|\r|\n", text.removesuffix("\n").removesuffix("\r"))
        for word in (*line.split(), "<eos>")
    ]
    if len(tokens) <= BLOCK:
        raise UsageError(f"wikitext_dir: {found[0]} is too short; it needs over {BLOCK} words")
    return np.array(tokens, dtype=np.int64)


@functools.cache
def read_mnist(folder: Path) -> tuple[Array, ...]:
    """Training images and labels, then test images and labels."""
    arrays: list[Array] = []
    for split in ("train", "t10k"):
        images = _read_idx(folder, f"{split}-images", (28, 28))
        labels = _read_idx(folder, f"{split}-labels", ())
        if len(images) != len(labels) or not len(labels) or labels.max() > 9:
            raise UsageError(
                f"mnist_dir: {split} has {len(images)} images and {len(labels)} labels; "
                "each image needs one label from 0 to 9"
            )
        arrays += [images, labels]
    return tuple(arrays)


def _read_idx(folder: Path, stem: str, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    # torchvision keeps them under MNIST/raw, and some mirrors write a dot before `idx`.
    found = sorted(path for path in folder.rglob(f"{stem}[-.]idx?-ubyte*") if path.is_file())
    if not found:
        raise UsageError(f"mnist_dir: {folder} has no {stem}-idx{len(item_shape) + 1}-ubyte[.gz]")
    try:
        data = found[0].read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        dimensions = len(item_shape) + 1
        shape = tuple(map(int, np.frombuffer(data, ">u4", dimensions, offset=4)))
        if data[:4] != bytes([0, 0, 8, dimensions]) or shape[1:] != item_shape:
            raise ValueError("its header is not MNIST's")
        if len(data) != (start := 4 + 4 * dimensions) + math.prod(shape):
            raise ValueError("its length does not match its header")
        return np.frombuffer(data, np.uint8, offset=start).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UsageError(f"mnist_dir: {found[0]} is damaged ({error}); get it again") from None
