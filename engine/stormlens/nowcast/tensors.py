"""Files of arrays: safetensors, with a JSON description and a checksum in the header."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from stormlens.kernels.jit import Array

LARGEST_FILE_BYTES = 1 << 34


class Tensors(NamedTuple):
    arrays: Mapping[str, Array]
    about: Any

    def sha256(self) -> str:
        digest = hashlib.sha256(json.dumps(self.about, sort_keys=True).encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        record = json.dumps({"about": self.about, "sha256": self.sha256()})
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays, {"stormlens": record})

    def under(self, prefix: str) -> dict[str, Array]:
        arrays = self.arrays.items()
        return {name.removeprefix(prefix): a for name, a in arrays if name.startswith(prefix)}


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def from_bytes(content: bytes) -> Tensors | None:
    """None unless stormlens wrote them, and they are as it wrote them."""
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        record = json.loads(header["__metadata__"]["stormlens"])
        found = Tensors(safetensors.numpy.load(content), record["about"])
        return found if found.sha256() == record["sha256"] else None
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError):
        return None
