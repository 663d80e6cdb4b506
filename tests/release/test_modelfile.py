import json

from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.release.serving.modelfile import Modelfile, go_template, has_learned_tools
from tests.support import chat, write_rows


def commands(text):
    """Reads as ollama does: a value ends with the first line at which its quotes are closed."""
    found, value = [], None
    for line in text.replace("\r", "\n").split("\n")[:-1]:
        if value is None:
            word, _, rest = line.partition(" ")
            value = rest.partition(" ")[2] if word in ("PARAMETER", "MESSAGE") else rest
        else:
            value += f"\n{line}"
        kept = "".join(c for c in value if c.isprintable() or c in "\n\t").strip()
        quote = '"""' if kept.startswith('"""') else '"' * kept.startswith('"')
        if len(kept) >= 2 * len(quote) and kept.endswith(quote):
            found.append(word)
            value = None
    return found


@given(st.lists(st.sampled_from(['"', '"""', "\n", "\r", " ", "\0", "FROM x", "\\", "é"]), min_size=1).map("".join))
def test_no_text_becomes_a_command(text):
    turn = {"role": "user", "content": text}
    spec = Modelfile(from_model=text, parameters={"own": text}, stop=[text], system=text, license=text, messages=[turn])
    assert commands(spec.render()) == ["FROM", "PARAMETER", "PARAMETER", "SYSTEM", "LICENSE", "MESSAGE"]


def test_order_types_and_ranges(cli, tmp_path):
    spec = {
        "from_model": "base",
        "stop": ["<s>"],
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "a\nb"}],
    }
    (path := tmp_path / "spec.json").write_text(
        json.dumps(spec | {"parameters": {"zeta": "a b", "top_p": 1, "num_ctx": 64.0}})
    )
    assert cli("modelfile", path).out.splitlines() == [
        "FROM base", "PARAMETER num_ctx 64", "PARAMETER top_p 1.0", 'PARAMETER zeta "a b"', 'PARAMETER stop "<s>"',
        'SYSTEM """Be brief."""', 'MESSAGE user """a', 'b"""',
    ]  # fmt: skip
    path.write_text(json.dumps(spec | {"parameters": {"top_p": 2}}))
    assert (refused := cli("modelfile", path)).code == 1 and "top_p must be a number from 0 to 1" in refused.err


def test_a_tool_turn_has_its_place_in_the_template_and_learned_calls_are_seen(model_dir, tmp_path):
    from transformers import AutoTokenizer

    template = go_template(AutoTokenizer.from_pretrained(model_dir))
    assert '(eq $last "assistant") (eq .Role "tool") }}<|im_end|>\n<|im_start|>tool\n' in template
    for tools, learned in (([], False), ([{"name": "look"}], True)):
        write_rows(tmp_path / "corpus" / "train.jsonl", [chat("q", "a") | {"tools": tools}])
        assert has_learned_tools(tmp_path) == learned
