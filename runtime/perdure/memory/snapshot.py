"""The rows that one scope and filter match, kept between searches of the embedded store. It holds no text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perdure.memory.pool import Floats, Indexes, Pool

_BLOCK_BYTES = 2**21  # New vectors are copied onto the last block while it is smaller than this.


class Snapshot(NamedTuple):
    stamp: str
    stored_at: int = 0
    good_until: float = np.inf
    pool: Pool | None = None
    blocks: tuple[bytes, ...] = ()
    sizes: Indexes = np.zeros(0, np.intp)
    """The bytes of each memory's vectors."""

    def extended(self, rows: Sequence[Sequence[Any]], stored_at: int) -> "Snapshot":
        """Each row is a memory's traits, its expiry and its vectors."""
        if not rows:
            return self._replace(stored_at=stored_at)
        *traits, expiries, blobs = zip(*rows, strict=True)
        full = len(self.blocks) - bool(self.blocks and len(self.blocks[-1]) < _BLOCK_BYTES)
        return Snapshot(
            self.stamp,
            stored_at,
            min([self.good_until, *filter(None, expiries)]),
            Pool(traits, self.pool),
            (*self.blocks[:full], b"".join([*self.blocks[full:], *blobs])),
            np.concatenate([self.sizes, np.fromiter(map(len, blobs), np.intp, len(blobs))]),
        )

    def similarity(self, vector: Floats | None) -> Floats:
        if vector is None:
            return np.zeros(len(self.sizes))
        matrices = (np.frombuffer(block, dtype="<f4").reshape(-1, len(vector)) for block in self.blocks)
        # einsum, because BLAS would start threads that cost more than this product does.
        cosines = np.concatenate([np.einsum("ij,j->i", matrix, vector) for matrix in matrices])
        firsts = (np.cumsum(self.sizes) - self.sizes) // (4 * len(vector))
        mean: Floats = (cosines[firsts] + np.maximum.reduceat(cosines, firsts)) / 2
        return mean

    def bytes_held(self) -> int:
        return (
            500 + sum(map(len, self.blocks)) + (2 * self.pool.terms.nbytes + 300 * self.pool.size if self.pool else 0)
        )
