"""Near duplicates by wording: MinHash estimates of the Jaccard similarity of word triples, through datasketch."""

from collections.abc import Iterator

import numpy as np
from datasketch import LeanMinHash, MinHash, MinHashLSH

from mindxtrain_assets.metrics.texts import words

PERMUTATIONS, SHINGLE_WORDS = 128, 3
SEED, SCHEME = 1, "affine32"


def _shingles(text: str, part: int) -> set[bytes]:
    tokens = words(text) or [text.strip()]
    starts = range(max(1, len(tokens) - SHINGLE_WORDS + 1))
    return {f"{part} {' '.join(tokens[at : at + SHINGLE_WORDS])}".encode() for at in starts}


def signatures(rows: list[tuple[str, str]]) -> np.ndarray:
    """One for what each row asks, and one for what it answers."""
    shingles = (_shingles(text, part) for row in rows for part, text in enumerate(row))
    sketches = MinHash.generator(shingles, num_perm=PERMUTATIONS, seed=SEED, scheme=SCHEME)
    return np.array([sketch.hashvalues for sketch in sketches], np.uint32).reshape(len(rows), 2, -1)


def duplicates(signatures_N2P: np.ndarray, threshold: float) -> Iterator[tuple[int, int, float]]:
    """Each row whose two parts both resemble those of an earlier, kept row; that row; and the lesser similarity."""
    # The index only proposes, so it leans to false alarms. Two alike parts make an alike union, which is what it holds.
    index = MinHashLSH(min(max(threshold, 0.1), 0.9), PERMUTATIONS, weights=(0.1, 0.9))
    for number, own_2P in enumerate(signatures_N2P):
        union = LeanMinHash(seed=SEED, hashvalues=own_2P.min(axis=0), scheme=SCHEME)
        if earlier := sorted(index.query(union)):
            similarity = (signatures_N2P[earlier] == own_2P).mean(axis=2).min(axis=1)
            if similarity.max() >= threshold:
                yield number, earlier[int(similarity.argmax())], float(similarity.max())
                continue
        index.insert(number, union)
