"""What makes audits fast gives the answers of the plain way."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.registry.audit.quick_test import quick_test
from mindxtrain_assets.registry.audit.spans import Spans, continued

TEXT = 'Kiss <Zoë> "a/b";\n'


@pytest.mark.parametrize(
    "stored",
    [
        TEXT.upper().encode(),
        json.dumps(json.dumps(TEXT)).encode(),
        json.dumps(TEXT).replace("<", "\\u003C").replace("/", "\\/").encode(),
        TEXT.replace('"', '""').encode("utf-16-le"),
        TEXT.replace("K", "\u212a").replace(";", "\u037e").encode(),
        json.dumps(TEXT.replace("s", "\u017f")).encode(),
    ],
)
def test_no_spelling_is_ruled_out(stored):
    assert quick_test(TEXT)(stored)


def test_other_text_is_ruled_out():
    assert not quick_test(TEXT)(json.dumps(TEXT.replace("Kiss", "Miss")).encode())


@given(st.lists(st.lists(st.integers(0, 4), max_size=6), max_size=6))
def test_spans_give_each_generation_its_items(generations):
    spans = Spans()
    for items in generations:
        spans.add(items)
    found = Counter((item, number) for item, first, last in spans for number in range(first, last + 1))
    assert found == Counter((item, number) for number, items in enumerate(generations) for item in items)


GENERATIONS = st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=4)


@given(GENERATIONS, GENERATIONS, GENERATIONS)
def test_spans_go_on_from_those_of_an_earlier_line(shared, dropped, added):
    def spans_of(generations, first=0):
        spans = Spans(first)
        for items in generations:
            spans.add(items)
        return list(spans)

    joined = continued(spans_of(shared + dropped), spans_of(added, len(shared)), len(shared))
    found = Counter((item, number) for item, first, last in joined for number in range(first, last + 1))
    assert found == Counter((item, number) for number, items in enumerate(shared + added) for item in items)
    assert len(joined) <= len(spans_of(shared + added))
