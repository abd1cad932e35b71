"""The streaming tree against the recursive definitions of RFC 6962, section 2.1."""

import random
import tracemalloc
from hashlib import sha256

import pytest

from remit.kernel.partition.merkle import Prover, leaf_hash, verify_inclusion

# The RFC prints no hashes. These are the Certificate Transparency project's test vectors for it.
CT_LEAVES = ",00,10,2021,3031,40414243,5051525354555657,606162636465666768696a6b6c6d6e6f"
CT_ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]


def halves(leaves):
    k = 1
    while 2 * k < len(leaves):
        k *= 2
    return leaves[:k], leaves[k:]


def naive_root(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    left, right = halves(leaves)
    return sha256(b"\x01" + naive_root(left) + naive_root(right)).digest()


def naive_path(leaves, m):
    if len(leaves) == 1:
        return []
    left, right = halves(leaves)
    if m < len(left):
        return [*naive_path(left, m), naive_root(right)]
    return [*naive_path(right, m - len(left)), naive_root(left)]


def some_leaves(size):
    return [leaf_hash(b"%d" % number) for number in range(size)]


def inclusion_proof(leaves, index):
    prover = Prover()
    for number, leaf in enumerate(leaves):
        prover.append(leaf, mark=number == index)
    return prover.inclusion_proof(index)


def inclusion(leaves, index):
    claim = {"leaf": leaves[index], "index": index, "proof": inclusion_proof(leaves, index)}
    return claim | {"size": len(leaves), "root": naive_root(leaves)}


def test_the_published_roots_are_reproduced():
    tree = Prover()
    roots = [tree.root().hex()]
    for data in CT_LEAVES.split(","):
        tree.append(leaf_hash(bytes.fromhex(data)))
        roots.append(tree.root().hex())
    assert roots == CT_ROOTS


def test_the_proofs_of_the_rfcs_seven_leaf_example_are_reproduced():
    leaves = a, b, c, d, e, f, j = some_leaves(7)
    g, h, i = naive_root([a, b]), naive_root([c, d]), naive_root([e, f])
    k, el = naive_root([a, b, c, d]), naive_root([e, f, j])
    paths = [inclusion_proof(leaves, index) for index in (0, 3, 4, 6)]
    assert paths == [[b, h, el], [c, g, el], [f, j, k], [i, k]]


def test_every_proof_in_every_small_tree_is_the_rfcs_and_verifies():
    for leaves in map(some_leaves, range(1, 67)):
        for index in range(len(leaves)):
            included = inclusion(leaves, index)
            assert included["proof"] == naive_path(leaves, index)
            assert verify_inclusion(**included)


@pytest.mark.parametrize("seed", range(10))
def test_one_pass_proves_every_marked_leaf(seed):
    rng = random.Random(seed)
    leaves = some_leaves(rng.randrange(100, 3000))
    marks = sorted(rng.sample(range(len(leaves)), 9))
    prover = Prover()
    for index, leaf in enumerate(leaves):
        prover.append(leaf, mark=index in marks)
    assert prover.root() == naive_root(leaves)
    for index in marks:
        assert prover.inclusion_proof(index) == naive_path(leaves, index)


def alterations(claim, rng):
    def flipped(value):
        return (int.from_bytes(value) ^ 1 << rng.randrange(256)).to_bytes(32)

    for name in ("leaf", "root"):
        yield {name: flipped(claim[name])}
    yield from ({"index": it} for it in range(-1, claim["size"] + 2) if it != claim["index"])
    yield from ({"size": size} for size in (-1, 0, 2 * claim["size"], 2**100_000))
    proof = claim["proof"]
    yield {"proof": [*proof, claim["root"]]}
    for at, node in enumerate(proof):
        for instead in ([], [flipped(node)], [node, node], [node[:-1]]):
            yield {"proof": proof[:at] + instead + proof[at + 1 :]}


@pytest.mark.parametrize("seed", range(40))
def test_an_altered_proof_is_refused(seed):
    rng = random.Random(seed)
    leaves = some_leaves(rng.randrange(1, 100))
    index = rng.randrange(len(leaves))
    claim = inclusion(leaves, index)
    assert not any(verify_inclusion(**claim | change) for change in alterations(claim, rng))


def test_bytes_cannot_be_moved_between_a_leaf_and_its_sibling():
    left, right = leaves = some_leaves(2)
    shifted = {"leaf": left + right[:1], "proof": [right[1:]]}
    assert not verify_inclusion(**inclusion(leaves, 0) | shifted)


def test_a_proof_over_a_stream_needs_little_memory():
    tracemalloc.start()
    try:
        proof = inclusion_proof((leaf_hash(b"%d" % number) for number in range(2**14)), 77)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(proof) == 14
    assert peak_bytes < 2**16  # the leaves alone would take 2**19


def test_misuse_is_explained():
    prover = Prover()
    for leaf in some_leaves(8):
        prover.append(leaf)
    for misuse, message in [
        (lambda: prover.append(b"not hashed"), "use leaf_hash"),
        (lambda: prover.inclusion_proof(3), "mark=True"),
        (lambda: prover.inclusion_proof(8), "no leaf 8"),
    ]:
        with pytest.raises(ValueError, match=message):
            misuse()
