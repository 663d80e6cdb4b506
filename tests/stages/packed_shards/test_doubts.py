import random

from mindxtrain_assets.stages.packed_shards.doubts import doubted_answers
from tests.support import chat, chat_with_a_call

TOPICS, CITIES = ("card", "loan", "fee"), ("Oslo", "Lima", "Pune", "Graz")


def as_rows(conversations):
    return [
        each | {"row_id": str(n), "agent": "a", "first_seen": None, "sources": [{"file": "f", "line": n}]}
        for n, each in enumerate(conversations)
    ]


def test_flipped_labels_are_found_and_clean_ones_are_left():
    rng, flipped = random.Random(0), {7, 50, 51, 99}
    texts = [f"{rng.choice(['about', 'why', 'help'])} my {TOPICS[n % 3]} {rng.random():.2f}" for n in range(120)]
    rows = as_rows(chat(text, TOPICS[(n + (n in flipped)) % 3]) for n, text in enumerate(texts))
    assert {each["line"] for each in doubted_answers(rows)} == flipped
    assert doubted_answers(as_rows(chat(text, TOPICS[n % 3]) for n, text in enumerate(texts))) == []


def test_a_wrong_tool_and_foreign_arguments_are_found_by_their_turn():
    def conversation(number):
        city = CITIES[number % 4]
        found = chat_with_a_call(f"Look in {city}", "find", city="Bern" if number == 5 else city)
        booked = chat_with_a_call("Yes, book it", "find" if number == 9 else "book", city=city)
        return {"messages": found["messages"] + booked["messages"]}

    found = doubted_answers(as_rows(map(conversation, range(40))))
    assert [(each["line"], each["answer"]) for each in found] == [(5, 1), (9, 2)]
    assert not any(word in each["reason"] for each in found for word in ("Bern", "find", "book"))


def test_calls_that_belong_to_other_conversations_are_found_though_each_quotes_its_own():
    def conversation(number, named):
        return chat_with_a_call(f"Find dish{number} in Oslo", "find", city="Oslo", dish=f"dish{named}")

    swapped = set(range(0, 200, 4))
    found = doubted_answers(as_rows(conversation(n, (n + 60) % 200 if n in swapped else n) for n in range(200)))
    assert {each["line"] for each in found} == swapped
    assert doubted_answers(as_rows(conversation(n, n) for n in range(200))) == []


def test_calls_that_the_conversation_says_nothing_of_are_not_doubted():
    rng = random.Random(0)
    for value in (lambda: str(rng.random()), lambda: rng.choice(CITIES), lambda: "same"):
        assert doubted_answers(as_rows(chat_with_a_call(f"Roll {n}", "roll", seed=value()) for n in range(100))) == []


def test_free_text_is_not_judged():
    assert doubted_answers(as_rows(chat(f"q{n}", f"a{n}") for n in range(30))) is None
