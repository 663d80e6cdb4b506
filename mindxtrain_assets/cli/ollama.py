"""The `ollama` group."""

import typer

from mindxtrain_assets.cli.output import AsJson, help_without_a_command, print_json, show
from mindxtrain_assets.core.home import home

app = typer.Typer(help="Run a local ollama.", callback=help_without_a_command, invoke_without_command=True)


@app.command()
def start(ollama_bin: str | None = None, as_json: AsJson = False) -> None:
    """Start `ollama serve` at OLLAMA_HOST, in the background."""
    from mindxtrain_assets.release.serving import own_ollama

    result = own_ollama.start(home(), ollama_bin)
    said = f"ollama answers at {result['url']}." if result["started"] else "The ollama of this home runs already."
    print_json(result) if as_json else show(said)


@app.command()
def stop(as_json: AsJson = False) -> None:
    """Stop the ollama that `start` began, and no other."""
    from mindxtrain_assets.release.serving import own_ollama

    result = own_ollama.stop(home())
    print_json(result) if as_json else show(
        "Stopped." if result["stopped"] else "No ollama that was started here runs."
    )
