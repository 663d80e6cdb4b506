"""Lines of samples.jsonl, made by hand."""

from itertools import count

_numbers = count()


def sample(references, **more):
    name = f"{next(_numbers):032x}"
    return {"id": name, "prompt_id": name, "split": "holdout", "messages": [], "references": references} | more


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def turn(expected, given, **more):
    """Of a conversation with tools."""
    return sample(["said"], task="tools", reference_calls=[expected], new={"text": "said", "calls": given}, **more)


def labelled(true, given, **more):
    return sample([true], task="labels", new={"text": given}, **more)
