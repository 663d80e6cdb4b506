"""`mindxtrain serve`, `chat` and `modelfile`."""

import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from mindxtrain_assets.cli.checkpoints import Checkpoint
from mindxtrain_assets.cli.output import AnyConfig, AnyGeneration, AsJson, Overrides, print_json, say, show
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.targets import NAMES, target_named

app = typer.Typer()
Repeated = list[str] | None


@app.command()
def serve(
    context: typer.Context,
    config: AnyConfig = None,
    to: Literal[NAMES] = "vllm",  # type: ignore[valid-type]
    generation: AnyGeneration = None,
    checkpoint: Checkpoint = None,
    tag: Annotated[str | None, typer.Option(help="The served name.  [default: serve.tag, or the run's]")] = None,
    register_as_fallback: Annotated[bool, typer.Option(help="Make it mindX's fallback model.")] = False,
    mindx_base_url: Annotated[str | None, typer.Option(help="[env: MINDXTRAIN_API_BASE_URL]")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the command; start nothing.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the server, or remove ollama's tag.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Stay, and always serve the champion.")] = False,
    merge: Annotated[bool, typer.Option("--merge", help="Merge the adapter, in place of native LoRA.")] = False,
    host: str = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="[default: serve.port]")] = None,
    dtype: Literal["auto", "half", "float16", "bfloat16", "float", "float32"] = "auto",
    gguf_type: Annotated[GgufType, typer.Option(help="For llama.cpp and ollama.")] = "f16",
    server_bin: Annotated[str | None, typer.Option(help="vllm, llama-server, or a Python that has sglang.")] = None,
    server_arg: Annotated[Repeated, typer.Option(help="Passed on unchanged. Repeatable.")] = None,
    ready_timeout: Annotated[float, typer.Option(help="Seconds.")] = 600.0,
    cpu_kvcache_gib: Annotated[int, typer.Option(help="For vLLM on a CPU.")] = 4,
    ollama_bin: str | None = None,
    bankml_bin: str | None = None,
    bankml_system: Annotated[str, typer.Option(help="The system prompt.")] = "",
    bankml_param: Annotated[Repeated, typer.Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    bankml_stop: Annotated[Repeated, typer.Option(help="A stop string. Repeatable.")] = None,
    bankml_convert: Annotated[bool, typer.Option(help="No effect: the model is always converted.")] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Serve a generation, by default the champion. It is ready once it answers as the checkpoint does."""
    from mindxtrain_assets.core.models import build
    from mindxtrain_assets.release import serve as serving
    from mindxtrain_assets.release.candidate import locate
    from mindxtrain_assets.release.foreground import follow_champion
    from mindxtrain_assets.release.serving.options import Options

    target = target_named(to)
    given = {name: value for name, value in context.params.items() if name in Options.model_fields}
    given |= {"server_args": server_arg or (), "bankml_params": bankml_param or (), "bankml_stops": bankml_stop or ()}
    given["program"] = context.params[target.program_option]
    options = build(Options, given, "These options are wrong", 2)
    for name in target.idle_options(options):
        say(f"note: --{name.replace('_', '-').removesuffix('s')} has no effect with --to {to}.")
    if stop and dry_run:
        raise MindxtrainError("--stop and --dry-run exclude each other. `mindxtrain status` says what is served.", 2)
    if follow:
        if stop or dry_run or generation or checkpoint or (overrides and not config):
            raise MindxtrainError(
                "--follow excludes --stop, --dry-run, -g and -c, and takes --set only with CONFIG.", 2
            )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that the server is ended too.
        return follow_champion(home(), locate(home(), config, None, overrides)[1] if config else None, options, say)
    if stop:
        result = serving.stop(home(), to, locate(home(), config, generation)[0] if config or generation else None, say)
        return print_json(result) if as_json else show("Stopped." if result["stopped"] else f"No {to} server runs.")
    if checkpoint and not (config or generation) and checkpoint.absolute().parent.parent == home() / "runs":
        generation = checkpoint.absolute().parent.name
    candidate = serving.choose(home(), *locate(home(), config, generation, overrides), options, checkpoint)
    result = serving.rehearse(candidate, options, say) if dry_run else serving.serve(candidate, options, say)
    if as_json or dry_run:
        return print_json(result)
    parity = f"Its answer is {result['parity']}." if result["parity"] else "It is not known to be ready."
    show(f"{candidate.name} is {result['status']} as {result['model']} at {result['url']}. {parity}")
    show(f"The gate's verdict: {result['verdict']}.")


def _side_by_side(answers: dict[str, str]) -> str:
    from tabulate import tabulate

    width = max(20, (shutil.get_terminal_size().columns - 8) // 2)
    return str(tabulate([list(answers.values())], list(answers), "presto", maxcolwidths=width, disable_numparse=True))


def _typed() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


@app.command()
def chat(
    prompt: Annotated[str | None, typer.Argument(help="Without one, each line of standard input is a turn.")] = None,
    generation: AnyGeneration = None,
    compare: Annotated[bool, typer.Option("--compare", help="Show the base model's answer beside it.")] = False,
    system: Annotated[str, typer.Option(help="A system prompt.")] = "",
    max_tokens: Annotated[int, typer.Option(min=1)] = 256,
    temperature: Annotated[float, typer.Option(min=0, help="0 is greedy.")] = 0.0,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Talk to the champion, with no server. With --json, one object a turn."""
    from mindxtrain_assets.core.files import to_json_line
    from mindxtrain_assets.model.chat_model import ChatModel
    from mindxtrain_assets.release.candidate import at, locate, refuse_tainted
    from mindxtrain_assets.release.merging import on_the_cpu

    folder, recipe = locate(home(), None, generation, overrides)
    candidate = at(home(), folder / "checkpoint", recipe)
    chat_model = ChatModel(
        candidate.base, candidate.checkpoint, on_the_cpu(candidate.base), candidate.recipe.model.trust_remote_code
    )
    decoding = {"do_sample": True, "temperature": temperature} if temperature else {}
    names = {False: "base model", True: candidate.name}
    opening = [{"role": "system", "content": system}] if system else []
    talks = {side: list(opening) for side in ((False, True) if compare else (True,))}
    for text in _typed() if prompt is None else [prompt]:
        refuse_tainted(candidate)  # A row may have been forgotten since the last turn.
        for side, turns in talks.items():
            turns.append({"role": "user", "content": text})
            turns.append({"role": "assistant", "content": chat_model.answer([turns], side, max_tokens, **decoding)[0]})
        answers = {names[side]: turns[-1]["content"] for side, turns in talks.items()}
        if as_json:
            facts = {"generation": candidate.name, "answer": answers[candidate.name], "base": answers.get(names[False])}
            print(to_json_line(facts), end="", flush=True)
        else:
            show(_side_by_side(answers) if compare else answers[candidate.name])


@app.command()
def modelfile(
    spec: Annotated[Path, typer.Argument(help="JSON with from_model, parameters, stop, system, template, …")],
    create: Annotated[str | None, typer.Option(metavar="TAG", help="Store it, and run `ollama create`.")] = None,
    ollama_bin: str | None = None,
) -> None:
    """Print a Modelfile, with its values checked and its text escaped."""
    import re

    from mindxtrain_assets.core.files import write_atomic
    from mindxtrain_assets.core.models import read_model
    from mindxtrain_assets.recipe.release import TAG
    from mindxtrain_assets.release.serving.modelfile import Modelfile

    text = (described := read_model(Modelfile, spec, "Modelfile spec")).render()
    if create is None:
        return print(text, end="")
    if not re.fullmatch(TAG, create):
        raise InputError(f"--create: {create!r} is no tag. Use letters, digits, '_', '-', '.' and one ':'.")
    from mindxtrain_assets.release.targets import ollama

    write_atomic(path := home() / "modelfiles" / create / "Modelfile", text)
    ollama.derive(home(), ollama_bin, create, path, described.from_model)
    print_json({"tag": create, "modelfile": str(path), "status": "created"})
