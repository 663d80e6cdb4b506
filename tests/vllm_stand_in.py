"""Stands in for `vllm serve`: the routes that mindxtrain calls, with vLLM's documented replies, on a real model."""

import argparse
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def install(folder):
    """The program. It notes its arguments in `calls.jsonl` beside it."""
    program = folder / "vllm"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "{folder}/calls.jsonl" "$@"\n')
    program.chmod(0o755)
    return program


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def send(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send({"version": "0.0-stand-in", "data": [{"id": name} for name in models]})

    def chunk(self, text):
        self.wfile.write(f"{len(text.encode()):x}\r\n{text}\r\n".encode())

    def stream(self, model, body):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        token = body["prompt"][-1]
        for _ in range(body["max_tokens"]):  # Only the timing is read, so the context is left out.
            with lock:
                token = int(model(torch.tensor([[token]])).logits[0, -1].argmax())
            self.chunk(
                f"data: {json.dumps({'choices': [{'text': tokenizer.decode([token]), 'token_ids': [token]}]})}\n\n"
            )
        self.chunk("data: [DONE]\n\n")
        self.chunk("")

    def scored(self, model, index, prompt):
        log_p = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
        chosen = [None, *(float(log_p[at, token]) for at, token in enumerate([*prompt[1:], int(log_p[-1].argmax())]))]
        top = [None, *({"top": float(row.max())} for row in log_p)]
        return {"index": index, "text": "", "logprobs": {"token_logprobs": chosen, "top_logprobs": top}}

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = models[body["model"]]
        with torch.no_grad():
            if "messages" in body:
                asked = tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True, return_tensors="pt")
                made = model.generate(**asked, max_new_tokens=body["max_tokens"], do_sample=False)
                text = tokenizer.decode(made[0, asked["input_ids"].shape[1] :], skip_special_tokens=True)
                return self.send({"choices": [{"message": {"role": "assistant", "content": text}}]})
            if body.get("stream"):
                return self.stream(model, body)
            prompts = body["prompt"] if isinstance(body["prompt"][0], list) else [body["prompt"]]
            self.send({"choices": [self.scored(model, index, prompt) for index, prompt in enumerate(prompts)]})

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    with Path(sys.argv[1]).open("a") as calls:
        calls.write(json.dumps(sys.argv[2:]) + "\n")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for word in ("command", "folder", "--port", "--served-model-name", "--lora-modules"):
        parser.add_argument(word)
    options, lock = parser.parse_known_args(sys.argv[2:])[0], threading.Lock()
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(options.folder)
    models = {options.served_model_name: AutoModelForCausalLM.from_pretrained(options.folder)}
    if options.lora_modules:
        from peft import PeftModel

        name, _, adapter = options.lora_modules.partition("=")
        models[name] = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(options.folder), adapter)
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(options.port)), Handler).serve_forever()
