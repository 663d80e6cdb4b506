"""Tiny models, tiny corpora and ways to run the program."""

import contextlib
import io
import json
import os
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest

from mindxtrain_assets.cli.app import main
from mindxtrain_assets.core.files import write_jsonl
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.data.synthetic import write_sample_corpus
from mindxtrain_assets.model.encoding.chat import CHATML

REPOSITORY = Path(__file__).parent.parent
PROGRAM = [sys.executable, "-m", "mindxtrain_assets"]


def shared(name):
    path = REPOSITORY.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"shared/{name} is absent")
    return path


def chat(question, answer, system=None):
    turns = [("system", system)] * bool(system) + [("user", question), ("assistant", answer)]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def chat_with_a_call(question, name, **arguments):
    call = {"id": "call00001", "type": "function", "function": {"name": name, "arguments": arguments}}
    answer = {"role": "assistant", "content": "", "tool_calls": [call]}
    return {"messages": [{"role": "user", "content": question}, answer]}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_jsonl(path, rows)
    return path


def tiny_config(model_type="llama", **changes):
    from transformers import AutoConfig

    sizes = {
        "vocab_size": 640,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": True,
        "bos_token_id": None,
        "eos_token_id": 2,
        "initializer_range": 0.1,
    }
    return AutoConfig.for_model(model_type, **sizes | changes)


def tiny_model(model_type="llama", **changes):
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(tiny_config(model_type, **changes), dtype=torch.float32)


def save_tokenizer(folder, template=CHATML, dreams=None):
    """A real byte-level BPE tokenizer. Its pad token is its end token, which trips many trainers."""
    import tempfile

    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    with tempfile.TemporaryDirectory() as sample:
        files = dreams or sorted(write_sample_corpus(Path(sample)).rglob("*.jsonl"))
        rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        (message["content"] for row in rows for message in row["messages"]),
        vocab_size=640,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=template,
    )
    tokenizer.save_pretrained(folder)
    return folder


def save_model(folder, model_type="llama", **changes):
    tiny_model(model_type, **changes).save_pretrained(folder)
    return save_tokenizer(folder)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@dataclass
class Program:
    """Runs `mindxtrain` in this process, on one home. An exception that escapes fails the test."""

    home: Path

    def __call__(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.dict(os.environ, MINDXTRAIN_HOME=str(self.home)),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as exit_info,
        ):
            main([str(argument) for argument in arguments])
        assert "Traceback" not in err.getvalue()
        return Result(exit_info.value.code, out.getvalue(), err.getvalue())

    @property
    def environment(self):
        return os.environ | {"MINDXTRAIN_HOME": str(self.home)}

    def run_folder(self, name):
        return self.home / "runs" / name


def sets(**changes):
    """sets(data__seq_len=64) is --set data.seq_len=64."""
    return [word for key, value in changes.items() for word in ("--set", f"{key.replace('__', '.')}={value}")]


def write_task(folder, questions):
    """An lm-eval task named sums. Returns the recipe keys that choose it."""
    data = write_rows(folder / "data.jsonl", [{"q": question, "options": ["1", "x"]} for question in questions])
    (folder / "sums.yaml").write_text(
        f"task: sums\ndataset_path: json\ndataset_kwargs: {{data_files: {{test: '{data}'}}}}\ntest_split: test\n"
        "output_type: multiple_choice\ndoc_to_text: 'Q: {{q}} A:'\ndoc_to_choice: options\ndoc_to_target: 0\n"
        "metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]\n"
    )
    return {"eval__harness__tasks": "[sums]", "eval__harness__include_path": folder}


def write_benchmarks(folder, questions=8):
    """Tiny tasks in the shapes of mmlu, a group of subjects, and of gsm8k, whose answers are generated."""
    choosing = "output_type: multiple_choice\ndoc_to_choice: options\ndoc_to_target: 0\n"
    choosing += "metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]\n"
    writing = (
        "output_type: generate_until\ndoc_to_target: '7'\ngeneration_kwargs: {until: ['.'], max_gen_toks: 4}\n"
        "metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]\n"
        "filter_list: [{name: last, filter: [{function: regex, regex_pattern: '([0-9]+)'}, {function: take_first}]}]\n"
    )
    for name, kind in (("mmlu_art", choosing), ("mmlu_law", choosing), ("gsm8k", writing)):
        rows = [{"q": f"{name} {number}?", "options": ["1", "x"]} for number in range(questions)]
        data = write_rows(folder / f"{name}.jsonl", rows)
        source = f"dataset_path: json\ndataset_kwargs: {{data_files: {{test: '{data}'}}}}\ntest_split: test\n"
        (folder / f"{name}.yaml").write_text(f"task: {name}\n{source}doc_to_text: 'Q: {{{{q}}}} A:'\n{kind}")
    group = "group: mmlu\ntask: [mmlu_art, mmlu_law]\naggregate_metric_list: [{metric: acc, weight_by_size: true}]\n"
    (folder / "mmlu.yaml").write_text(group)
    return {"eval__harness__include_path": folder}


@contextlib.contextmanager
def serving(answer):
    """A loopback server. `answer(path, headers)` gives the status, the reply's headers and its body."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self.path, self.headers)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def holding(folder, text):
    """The files that hold a text."""
    return [path.relative_to(folder) for path in walk_files(folder) if text.encode() in path.read_bytes()]
