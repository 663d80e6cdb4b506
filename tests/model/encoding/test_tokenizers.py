"""End tokens, dates and spaces, whatever tokenizer and template a model comes with."""

import shutil
import string
from datetime import date
from importlib.util import find_spec
from pathlib import Path

import pytest
from tokenizers import SentencePieceBPETokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.conversation import TEXT, with_an_answer
from mindxtrain_assets.model.encoding.chat import CHATML, ChatEncoder
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.provenance.record import TEMPLATE_DATE
from tests.support import chat, sets

TURNS = [*chat("Which index?", "The first.")["messages"], *chat("When?", "At noon.")["messages"]]


def save_pieces(folder, special, template=None):
    """A tokenizer that puts a space before each text, as Llama 2's and Mistral's do."""
    trained = SentencePieceBPETokenizer()
    trained.train_from_iterator(
        [CHATML, string.printable, *(turn["content"] for turn in TURNS)] * 2, special_tokens=special
    )
    trained.pre_tokenizer.prepend_scheme = "first"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="</s>", chat_template=template)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("special", [["</s>"], ["</s>", "<|im_start|>", "<|im_end|>"]])
def test_without_a_template_answers_end_as_documents_do_and_prompts_are_chatml(tmp_path, special):
    encoder = ChatEncoder(base := save_pieces(tmp_path / "base", special))
    encoder.save(tmp_path / "checkpoint")
    saved = AutoTokenizer.from_pretrained(tmp_path / "checkpoint")
    for sequence, turn in zip(encoder.encode("", {"messages": TURNS}), (1, 3), strict=True):
        assert saved.decode(sequence.tokens[sequence.answer_start :]) == f"{TURNS[turn]['content']}</s>"
        for template in (None, CHATML):
            served = saved.apply_chat_template(TURNS[:turn], chat_template=template, add_generation_prompt=True)
            assert served["input_ids"] == list(sequence.tokens[: sequence.answer_start])
    stops = ChatEncoder(base, checkpoint=tmp_path / "checkpoint").stop_tokens
    assert saved.eos_token == "</s>" and saved.convert_ids_to_tokens(stops) == special[::2]


def test_a_checkpoint_that_learned_to_end_in_chatml_keeps_doing_so(tmp_path):
    special = ["</s>", "<|im_start|>", "<|im_end|>"]
    base, checkpoint = save_pieces(tmp_path / "base", special), save_pieces(tmp_path / "checkpoint", special, CHATML)
    encoder = ChatEncoder(base, checkpoint=checkpoint)
    assert (encoder.end_token, encoder.stop_tokens) == (2, [0, 2])


def test_an_answer_has_the_tokens_that_it_has_in_the_whole_text(tmp_path):
    encoder = ChatEncoder(save_pieces(tmp_path, ["</s>", "<|im_start|>", "<|im_end|>"], CHATML))
    whole = encoder.tokenizer.apply_chat_template(TURNS)["input_ids"]
    assert list(encoder.encode_last("", {"messages": TURNS}).tokens) == whole[:-1]
    text = {"messages": [{"role": TEXT, "content": "Whichindexfirstnoon"}]}
    assert encoder.encode("", with_an_answer(text))[0].tokens == encoder.encode("", text)[0].tokens


@pytest.mark.parametrize("name", ["llama3_2", "gptoss"])
def test_a_template_prints_the_given_day_and_is_otherwise_as_it_was(model_dir, tmp_path, name):
    base = shutil.copytree(model_dir, tmp_path / "dated")
    shutil.copyfile(
        Path(find_spec("trl").origin).with_name("chat_templates") / f"{name}.jinja", base / "chat_template.jinja"
    )
    encoder, form = ChatEncoder(base, date="2020-01-02"), "%Y-%m-%d" if name == "gptoss" else "%d %b %Y"
    today = encoder.tokenizer.apply_chat_template(TURNS[:1], add_generation_prompt=True, tokenize=False)
    expected = today.replace(date.today().strftime(form), date(2020, 1, 2).strftime(form))
    assert encoder.tokenizer.decode(encoder.prompt_tokens(TURNS[:1])) == expected != today


@pytest.mark.slow
def test_the_date_that_a_template_prints_is_an_input(cli, recipe_file, model_dir, first_folder, tmp_path, monkeypatch):
    base = shutil.copytree(model_dir, tmp_path / "dated")
    (base / "chat_template.jinja").write_text("{{ strftime_now('%d %b %Y') }}" + CHATML)
    today = [date(2020, 1, 2)]
    monkeypatch.setattr(
        "mindxtrain_assets.stages.packed_shards.fetch.date", type("Clock", (), {"today": lambda: today[0]})
    )

    def make(name, until):
        keys = sets(model__name=base, meta__run_name=name, data__max_samples=8, autotune__enabled=False)
        return cli("run", recipe_file, "--until", until, "--json", *keys).json["reused"]

    def printed(name):
        return {ChatEncoder(base).decode(row.tokens)[:11] for row in read_shards(cli.run_folder(name) / "shards")}

    make("one", "packed_shards")
    today[0] = date.today()
    assert make("one", "manifest")["packed_shards"] and printed("one") == {"02 Jan 2020"}
    assert read_json(cli.run_folder("one") / "lineage" / "eval_report.json")["cause"]["outside"] == {
        TEMPLATE_DATE: "2020-01-02"
    }
    assert cli("reproduce", "one", "--json").json["identical"]
    assert not make("two", "packed_shards")["packed_shards"] and printed("two") == {f"{today[0]:%d %b %Y}"}
    assert read_json(first_folder / "lineage" / "packed_shards.json")["cause"]["outside"] == {}
