from hypothesis import strategies as st

from mindxtrain_assets.model.encoding.tree import Sequence


@st.composite
def forests(draw, most=7):
    """Sequences that branch off each other anywhere: duplicates, prefixes and later turns included."""
    sequences = []
    for number in range(draw(st.integers(1, most))):
        stem = draw(st.sampled_from([(), *(sequence.tokens for sequence in sequences)]))
        kept = draw(st.just(len(stem)) | st.integers(0, len(stem)))
        tokens = (*stem[:kept], *draw(st.lists(st.integers(3, 8), min_size=max(0, 2 - kept), max_size=9)))
        sequences.append(Sequence(f"row{number}", tokens, draw(st.integers(1, len(tokens) - 1))))
    return sequences
