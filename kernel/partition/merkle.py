"""Merkle trees as RFC 6962 defines them, built from a stream of leaves.

Every `leaf` here is a leaf's hash, from `leaf_hash`. Proofs list their hashes from the leaf up.
A growing tree is kept as its frontier: the peaks of its full subtrees, joined from left to right.
"""

import hashlib
from collections.abc import Callable, Sequence

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()

_MAX_SIZE = 2**64 - 1

_Span = tuple[int, int]  # the subtree over the leaves from start up to, but without, end


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def grown(
    peaks: bytes, size: int, leaf: bytes, join: Callable[[bytes, bytes], bytes] = node_hash
) -> bytes:
    """The frontier of a tree of `size` leaves, after one more."""
    end = len(peaks)
    while size & 1:
        leaf = join(peaks[end - HASH_BYTES : end], leaf)
        size, end = size >> 1, end - HASH_BYTES
    return peaks[:end] + leaf


def root_of(peaks: bytes) -> bytes:
    node = peaks[-HASH_BYTES:] or EMPTY_ROOT
    for end in range(len(peaks) - HASH_BYTES, 0, -HASH_BYTES):
        node = node_hash(peaks[end - HASH_BYTES : end], node)
    return node


class Prover:
    """Proves the leaves that were marked as they went by, at O(log n) hashes for each mark."""

    def __init__(self) -> None:
        self._peaks, self._size, self._last_mark = b"", 0, -1
        self._kept: dict[_Span, bytes] = {}

    def append(self, leaf: bytes, *, mark: bool = False, height: int = 0) -> None:
        """With a `height`, it is the root of a full subtree, whose own leaves are not at hand."""
        if len(leaf) != HASH_BYTES:
            raise ValueError(f"A leaf is {HASH_BYTES} bytes, not {len(leaf)}: use leaf_hash(data).")
        if mark:
            self._last_mark = self._size
        middle, end = self._size, self._size + (1 << height)

        def join(left: bytes, right: bytes) -> bytes:
            nonlocal middle
            start = 2 * middle - end
            if self._last_mark >= start:
                self._kept[start, middle], self._kept[middle, end] = left, right
            middle = start
            return node_hash(left, right)

        self._peaks, self._size = grown(self._peaks, self._size >> height, leaf, join), end

    def root(self) -> bytes:
        return root_of(self._peaks)

    def inclusion_proof(self, index: int) -> list[bytes]:
        """That the marked leaf `index`, counted from 0, is in the tree as it now stands."""
        if not 0 <= index < self._size:
            raise ValueError(f"A tree of {self._size} leaves has no leaf {index}.")
        edge, end = {}, self._size
        for at in reversed(range(0, len(self._peaks), HASH_BYTES)):
            start = end & (end - 1)
            edge[start, end] = self._peaks[at : at + HASH_BYTES]
            edge[start, self._size] = root_of(self._peaks[at:])
            end = start
        try:
            return [edge.get(it) or self._kept[it] for it in _inclusion_spans(index, self._size)]
        except KeyError:
            raise ValueError(f"This proof needs leaf {index} appended with mark=True.") from None


def verify_inclusion(
    *, leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether `leaf` is at `index`. Take `size` and `root` together from a source you trust."""
    if not 0 <= index < size <= _MAX_SIZE:
        return False
    spans = _inclusion_spans(index, size)
    if len(proof) != len(spans) or any(len(it) != HASH_BYTES for it in (leaf, *proof)):
        return False
    node = leaf
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = node_hash(sibling, node) if start < index else node_hash(node, sibling)
    return node == root


def _inclusion_spans(index: int, size: int) -> list[_Span]:
    """The sibling of each node on the way from a leaf to the root."""
    spans, start, end = [], 0, size
    while end - start > 1:
        middle = start + (1 << ((end - start - 1).bit_length() - 1))
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]
