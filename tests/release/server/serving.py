"""Our server in this process, on a real socket, for the official client."""

import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import openai
import uvicorn

from mindxtrain_assets.release.server.app import build_app
from mindxtrain_assets.release.server.completions import Completions
from mindxtrain_assets.release.server.engine import Engine, Settings, load_engine
from mindxtrain_assets.release.server.scheduler import Scheduler

WITH_TOOLS = (
    "{% if tools %}{{ '<|im_start|>system\\n' }}{% for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}"
    "{{ '<|im_end|>\\n' }}{% endif %}"
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}"
    "{% for call in message.tool_calls or [] %}"
    '{{ \'<tool_call>\\n{"name": "\' + call.function.name + \'", "arguments": \' }}'
    "{{ call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}{% endfor %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
HELLO = [{"role": "user", "content": "Hello"}]


def tool(name, **properties):
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


@dataclass
class Client:
    url: str
    model: str = "tiny"
    engine: Any = None

    def __post_init__(self):
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.openai = openai.OpenAI(base_url=self.url, api_key="none", max_retries=0, http_client=self.http)

    def ask(self, messages=HELLO, **fields):
        return self.openai.chat.completions.create(model=self.model, messages=messages, **{"max_tokens": 16} | fields)

    def text(self, **fields):
        return self.ask(**fields).choices[0].message.content

    def pieces(self, **fields):
        choices = [chunk.choices[0] for chunk in self.ask(stream=True, **fields) if chunk.choices]
        return [each.delta.content for each in choices if each.delta.content], choices[-1].finish_reason


class Recital:
    """Takes a model's place, and answers with `tokens`, one a step."""

    def __init__(self):
        self.requests, self.tokens, self.prompts = [], [], []

    def add(self, request):
        self.requests.append(request)
        self.prompts.append(request.prompt)
        return request

    def step(self):
        for request in self.requests:
            request.answer.append(self.tokens[len(request.answer)])
        return list(self.requests)


def engine_for(folder, **settings):
    return load_engine(Settings(folder, folder, **{"max_model_len": 1024, "threads": 1} | settings))


def reciting(engine: Engine):
    return replace(engine, scheduler=Scheduler(lambda _: Recital()))


@contextmanager
def served(engine: Engine):
    app = build_app("tiny", Completions("tiny", engine).answer, "127.0.0.1")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        threads = [
            threading.Thread(target=server.run, args=[[listening]]),
            threading.Thread(target=engine.scheduler.run),
        ]
        for thread in threads:
            thread.start()
        try:
            yield Client(f"http://127.0.0.1:{listening.getsockname()[1]}/v1", engine=engine)
        finally:
            server.should_exit = server.force_exit = True
            engine.scheduler.close()
            for thread in threads:
                thread.join()
