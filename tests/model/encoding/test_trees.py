import tarfile
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.model.encoding.forest import Forest, to_entry
from mindxtrain_assets.model.encoding.shards import read_shards, write_shards
from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree, pack
from tests.strategies import forests


@given(forests())
def test_a_tree_holds_each_distinct_prefix_once(sequences):
    tree = build_tree(sequences)
    assert len(tree.tokens) == len({s.tokens[:end] for s in sequences for end in range(1, len(s.tokens))})
    for sequence, path in zip(tree.sequences, tree.paths, strict=True):
        assert tuple(tree.tokens[at] for at in path) == sequence.tokens[:-1]


@given(forests(), st.integers(1, 30))
def test_packs_keep_every_sequence_and_the_limit(sequences, limit):
    trees = list(pack(sequences, limit))
    assert Counter(s for tree in trees for s in tree.sequences) == Counter(sequences)
    assert max(len(tree.tokens) for tree in trees) <= max(limit, *(len(s.tokens) - 1 for s in sequences))


def test_the_turns_of_a_conversation_share_their_tokens_though_it_is_longer_than_a_pack():
    turns = [Sequence("r", tuple(range(end)), end - 5) for end in range(20, 101, 10)]
    assert [len(tree.tokens) for tree in pack(turns, 30)] == [99]


@given(forests(), st.integers(1, 30), st.sampled_from([1, 255, 70_000]))
def test_the_compact_forest_gives_the_same_trees(sequences, limit, scale):
    sequences = [Sequence(s.row_id, tuple(scale * token for token in s.tokens), s.answer_start) for s in sequences]
    limit = max(limit, *(len(s.tokens) - 1 for s in sequences))
    forest, trees = Forest(map(to_entry, sequences)), list(pack(sequences, limit))
    assert [forest.tree(piece) for piece in forest.cut(limit)] == [
        (tuple(tree.tokens), list(zip(map(to_entry, tree.sequences), tree.shared, strict=True))) for tree in trees
    ]
    assert forest.tree_tokens(forest.cut(limit)) == sum(len(tree.tokens) for tree in trees)
    assert forest.answer_tokens == sum(sequence.answer_length for sequence in sequences)


def siblings(groups, each):
    return [Sequence(f"{g}.{n}", (*[g] * 20, 100 + n, 2), 20) for g in range(groups) for n in range(each)]


def test_packs_are_cut_between_prompts_and_not_within():
    assert [len(tree.tokens) for tree in pack(siblings(2, 4), 46)] == [24, 24]


@given(forests(), st.integers(1, 3))
def test_shards_give_back_what_was_written(tmp_path_factory, sequences, count):
    folder = tmp_path_factory.mktemp("shards")
    forest = Forest(map(to_entry, sequences))
    paths = write_shards(forest, forest.cut(12), folder, count)
    assert Counter(read_shards(folder)) == Counter(sequences)
    with tarfile.open(paths[0]) as archive:
        member = archive.next()
    assert (member.name, member.mtime, member.uid, member.mode) == ("sample-00000-000000.json", 0, 0, 0o644)


@given(forests(20), st.integers(1, 8))
def test_each_epoch_has_every_row_once_in_full_steps(sequences, size):
    steps = plan_steps(sequences, size, epochs=2, seed=1)
    half = len(steps) // 2
    for epoch in (steps[:half], steps[half:]):
        assert Counter(s for step in epoch for s in step) == Counter(sequences)
        assert all(len(step) == size for step in epoch[:-1])


def test_steps_keep_siblings_together_and_depend_on_the_seed_alone():
    rows = siblings(12, 4)
    steps = plan_steps(rows, 8, epochs=2, seed=1)
    assert all(len(build_tree(step).tokens) == 2 * 24 for step in steps)
    assert steps[:6] != steps[6:]
    assert steps == plan_steps(rows[::-1], 8, 2, seed=1) != plan_steps(rows, 8, 2, seed=2)
