"""`mindxtrain anchor` and `chain deploy`."""

from typing import Annotated, Literal

import typer

from mindxtrain_assets.cli.output import AsJson, help_without_a_command, print_json, say, show
from mindxtrain_assets.core.home import home

app = typer.Typer()
chain_app = typer.Typer(help="Put a contract on a chain.", callback=help_without_a_command, invoke_without_command=True)


@app.command()
def anchor(
    generation: Annotated[str, typer.Argument(help="[default: the champion]")] = "",
    agent_id: Annotated[int | None, typer.Option(min=0, help="ERC-8004: the agent that your key operates.")] = None,
    validator: Annotated[str, typer.Option(metavar="ADDRESS", help="ERC-8004: who is to validate.")] = "",
    uri: Annotated[str, typer.Option(help="ERC-8004: where manifest.json is published.")] = "",
    as_json: AsJson = False,
) -> None:
    """Write a receipt's digests to a chain, once."""
    from mindxtrain_assets.extras.chain.receipts import anchor

    result = anchor(home(), say, generation, -1 if agent_id is None else agent_id, validator, uri)
    if as_json:
        return print_json(result)
    show(f"{result['generation']} is on chain {result['chain_id']} since {result['at']}, by {result['publisher']}.")
    if (request := result["erc8004"]) and request["transaction"]:
        show(f"Validation is requested as {request['request_hash']}.")
    elif request:
        show(f"Validation was already requested as {request['request_hash']}, with the URI given then.")


@chain_app.command()
def deploy(
    contract: Annotated[Literal["receipts", "research", "x402"], typer.Argument()],
    facilitator: Annotated[str | None, typer.Option(metavar="ADDRESS", help="For x402; fixed for good.")] = None,
    as_json: AsJson = False,
) -> None:
    """Deploy a contract, and print the variable that names it."""
    from mindxtrain_assets.extras.chain.contracts import deploy

    result = deploy(contract, facilitator)
    print_json(result) if as_json else show("=".join(filter(None, (result["variable"], result["address"]))))
