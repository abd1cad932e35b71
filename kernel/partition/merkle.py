"""Merkle trees as RFC 6962 defines them, built from a stream of leaves.

Every `leaf` here is a leaf's hash, from `leaf_hash`. Proofs list their hashes from the leaf up.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Self

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()

_SIZE_BYTES = 8
_MAX_SIZE = 2**64 - 1

_Span = tuple[int, int]  # the subtree over the leaves from start up to, but without, end


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Frontier:
    """A growing tree that keeps only the peaks of its full subtrees: one for each 1 in its size."""

    def __init__(self) -> None:
        self._size = 0
        self._peaks: list[bytes] = []

    @property
    def size(self) -> int:
        return self._size

    def append(self, leaf: bytes) -> None:
        if len(leaf) != HASH_BYTES:
            raise ValueError(f"A leaf is {HASH_BYTES} bytes, not {len(leaf)}: use leaf_hash(data).")
        self._size += 1
        node, width = leaf, 1
        while self._size % (2 * width) == 0:
            node = self._join(self._peaks.pop(), node, width)
            width *= 2
        self._peaks.append(node)

    def root(self) -> bytes:
        return _fold(self._peaks) if self._peaks else EMPTY_ROOT

    def to_bytes(self) -> bytes:
        """The size as eight big-endian bytes, then the peaks from left to right."""
        return self._size.to_bytes(_SIZE_BYTES) + b"".join(self._peaks)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        tree = cls()
        tree._size = int.from_bytes(data[:_SIZE_BYTES])
        if len(data) != _SIZE_BYTES + HASH_BYTES * tree._size.bit_count():
            raise ValueError("These bytes are not a saved frontier. Rebuild it from the leaves.")
        starts = range(_SIZE_BYTES, len(data), HASH_BYTES)
        tree._peaks = [data[start : start + HASH_BYTES] for start in starts]
        return tree

    def _join(self, left: bytes, right: bytes, width: int) -> bytes:
        return _node_hash(left, right)


class Prover(Frontier):
    """A frontier that can prove things about the leaves that were marked as they went by.

    One pass serves any number of proofs, at O(log n) hashes for each mark. Neither the marks nor
    the final size need be known at the start. `to_bytes` saves the frontier and not the marks.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last_mark = -1
        self._kept: dict[_Span, bytes] = {}

    def append(self, leaf: bytes, *, mark: bool = False) -> None:
        if mark:
            self._last_mark = self._size
        super().append(leaf)

    def inclusion_proof(self, index: int) -> list[bytes]:
        """That the marked leaf `index`, counted from 0, is in the tree as it now stands."""
        if not 0 <= index < self._size:
            raise ValueError(f"A tree of {self._size} leaves has no leaf {index}.")
        return self._hashes(_inclusion_spans(index, self._size), index)

    def consistency_proof(self, old_size: int) -> list[bytes]:
        """That the tree has only grown since it had `old_size` leaves, the last of them marked."""
        if not 0 <= old_size <= self._size:
            raise ValueError(f"A tree of {self._size} leaves never had {old_size}.")
        return self._hashes(_consistency_spans(old_size, self._size), old_size - 1)

    def _join(self, left: bytes, right: bytes, width: int) -> bytes:
        start, middle = self._size - 2 * width, self._size - width
        if self._last_mark >= start:
            self._kept[start, middle], self._kept[middle, self._size] = left, right
        return _node_hash(left, right)

    def _hashes(self, spans: list[_Span], index: int) -> list[bytes]:
        edge, end = {}, self._size
        for peak in reversed(range(len(self._peaks))):
            start = end & (end - 1)
            edge[start, end] = self._peaks[peak]
            edge[start, self._size] = _fold(self._peaks[peak:])
            end = start
        try:
            return [edge.get(span) or self._kept[span] for span in spans]
        except KeyError:
            raise ValueError(f"This proof needs leaf {index} appended with mark=True.") from None


def grown(peaks: bytes, size: int, leaf: bytes) -> bytes:
    """A frontier as a plain value: the joined peaks of `size` leaves, after one more."""
    end = len(peaks)
    while size & 1:
        leaf = _node_hash(peaks[end - HASH_BYTES : end], leaf)
        size, end = size >> 1, end - HASH_BYTES
    return peaks[:end] + leaf


def root_of(peaks: bytes) -> bytes:
    starts = range(0, len(peaks), HASH_BYTES)
    return _fold([peaks[start : start + HASH_BYTES] for start in starts]) if peaks else EMPTY_ROOT


def inclusion_proof(leaves: Iterable[bytes], index: int) -> list[bytes]:
    return _marked(leaves, index).inclusion_proof(index)


def consistency_proof(leaves: Iterable[bytes], old_size: int) -> list[bytes]:
    return _marked(leaves, old_size - 1).consistency_proof(old_size)


def verify_inclusion(
    *, leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether `leaf` is at `index`. Take `size` and `root` together from a source you trust."""
    if not 0 <= index < size <= _MAX_SIZE:
        return False
    spans = _inclusion_spans(index, size)
    if len(proof) != len(spans) or not _are_hashes(leaf, *proof):
        return False
    node = leaf
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = _node_hash(sibling, node) if start < index else _node_hash(node, sibling)
    return node == root


def verify_consistency(
    *, old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the old tree's leaves are the first leaves of the new one."""
    if not 0 <= old_size <= size <= _MAX_SIZE:
        return False
    spans = _consistency_spans(old_size, size)
    if len(proof) != len(spans) or not _are_hashes(old_root, root, *proof):
        return False
    if old_size == 0:
        return old_root == EMPTY_ROOT and (size > 0 or root == EMPTY_ROOT)
    old = new = old_root
    for (_, end), node in zip(spans, proof, strict=True):
        if end == old_size:  # the old tree's last peak, given first unless it is the old root
            old = new = node
        elif end < old_size:
            old, new = _node_hash(node, old), _node_hash(node, new)
        else:
            new = _node_hash(new, node)
    return (old, new) == (old_root, root)


def _marked(leaves: Iterable[bytes], index: int) -> Prover:
    prover = Prover()
    for leaf in leaves:
        prover.append(leaf, mark=prover.size == index)
    return prover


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


def _consistency_spans(old_size: int, size: int) -> list[_Span]:
    """The old tree's last peak, unless that is all of it, and then the way from there up."""
    if old_size in (0, size):
        return []
    peak_start = old_size & (old_size - 1)
    above = [
        (start, end)
        for start, end in _inclusion_spans(old_size - 1, size)
        if not peak_start <= start < old_size
    ]
    return [(peak_start, old_size), *above] if peak_start else above


def _fold(peaks: Sequence[bytes]) -> bytes:
    node = peaks[-1]
    for peak in reversed(peaks[:-1]):
        node = _node_hash(peak, node)
    return node


def _are_hashes(*values: bytes) -> bool:
    return all(len(value) == HASH_BYTES for value in values)
