"""MurmurHash2 with Kafka's seed, by which Kafka's own clients place a key on a partition."""

import struct

_SEED, _FACTOR, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def murmur2(data: bytes) -> int:
    whole = len(data) - len(data) % 4
    mixed = _SEED ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * _FACTOR & _WORD
        mixed = (mixed * _FACTOR ^ (word ^ word >> 24) * _FACTOR) & _WORD
    if rest := data[whole:]:
        mixed = (mixed ^ int.from_bytes(rest, "little")) * _FACTOR & _WORD
    mixed = (mixed ^ mixed >> 13) * _FACTOR & _WORD
    return mixed ^ mixed >> 15
