"""The model file: a ZIP archive of one JSON document and NumPy arrays, sealed by a checksum."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from polymargin.limits import MAX_MODEL_BYTES, check_limit
from polymargin.storage.atomic import replacing
from polymargin.storage.codec import NotSuppliedError

FORMAT_VERSION = 2

_DOCUMENT = "model.json"
# The archive's comment, which ends the file: this mark, then the SHA-256 of all that is before.
_MARK = b"polymargin model sha256:"
_DIGEST_LENGTH = 64


def write(path: str | os.PathLike[str], document: Any, arrays: Sequence[np.ndarray]) -> None:
    """Write a model file atomically. Equal models give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        text = json.dumps({"format_version": FORMAT_VERSION, **document}, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
        archive.comment = _MARK + bytes(_DIGEST_LENGTH)
    check_limit(buffer.tell(), MAX_MODEL_BYTES, "bytes in the model")
    content = buffer.getbuffer()[:-_DIGEST_LENGTH]
    with replacing(path) as file:
        file.write(content)
        file.write(hashlib.sha256(content).hexdigest().encode())


def read(path: str | os.PathLike[str]) -> tuple[Any, list[np.ndarray]]:
    """Return the document and the arrays of a model file, after checking its seal and size."""
    size = os.path.getsize(path)
    check_limit(size, MAX_MODEL_BYTES, f"bytes in {path}")
    with open(path, "rb") as file:
        file.seek(max(0, size - len(_MARK) - _DIGEST_LENGTH))
        if file.read(len(_MARK)) != _MARK:
            raise ValueError(f"{path} is not a polymargin model file, or is damaged or cut short.")
        file.seek(0)
        content = file.read()
    digest = hashlib.sha256(memoryview(content)[:-_DIGEST_LENGTH]).hexdigest()
    if digest.encode() != content[-_DIGEST_LENGTH:]:
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    with blaming(path), zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > size:
            raise ValueError(f"it unpacks to {unpacked:,} bytes, but the limit is its own size")
        document = json.loads(archive.read(_DOCUMENT))
        if (version := document["format_version"]) in range(1, FORMAT_VERSION + 1):
            names = (f"{index}.npy" for index in range(len(archive.infolist()) - 1))
            arrays = (np.lib.format.read_array(archive.open(name)) for name in names)
            return document, [np.asarray(array, order="C") for array in arrays]
    # Outside `blaming`, as a newer file is not a damaged one.
    raise ValueError(
        f"{path} has format version {version}, and this polymargin reads up to version "
        f"{FORMAT_VERSION}. Upgrade polymargin to open it."
    )


@contextmanager
def blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong while interpreting a file's content as damage to that file."""
    try:
        yield
    except NotSuppliedError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
