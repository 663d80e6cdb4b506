"""A search, as the command and the UI's job offer it."""

import os
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.extras.research import tune
from mindxtrain_assets.extras.research.attempts import champions
from mindxtrain_assets.extras.research.search import Search
from mindxtrain_assets.pipeline.executor import CLUSTER_VARIABLE
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, load_recipe, parse_overrides


def research(
    home: Path,
    log: Log,
    contract: str = tune.NAME,
    researcher: str = "codephreak",
    max_attempts: int = 10,
    log_root: str = "",
    anchor: bool = False,
    recipe: str = "",
    data: str = "",
    overrides: list[str] | None = None,
    cluster: str = "",
) -> dict[str, Any]:
    """Searches as a contract file says, or tunes a recipe with the built-in contract `tune`."""
    root, path = Path(log_root or home / "research").expanduser().absolute(), Path(contract).expanduser()
    if not researcher.strip() or not researcher.isprintable() or max_attempts < 0:
        raise InputError("researcher is a name on one line, and max_attempts is 0 or more.", 2)
    # An attempt starts in another folder, where a relative path would mean another file.
    pods = Path(given).expanduser().absolute() if (given := cluster or os.environ.get(CLUSTER_VARIABLE)) else None
    if pods and not pods.is_file():
        raise InputError(f"--cluster: {pods} is no file. Check the path.")
    if anchor:
        from mindxtrain_assets.extras.chain.lineage import anchor_search, open_research_registry

        registry = open_research_registry()  # Before the hours of the search.
    if contract == tune.NAME and not path.is_file():
        changes = (data_overrides(data) if data else {}) | parse_overrides(overrides or [])
        log(f"the contract is {(path := tune.write_contract(root, load_recipe(recipe or DEFAULT_RECIPE, changes)))}")
    elif recipe or data or overrides:
        raise InputError("--recipe, --data and --set are for the contract `tune`. Leave them out.", 2)
    search = Search(home, path, root, researcher, log, {CLUSTER_VARIABLE: str(pods)} if pods else {})
    result = search.run(max_attempts)
    if anchor:
        line = [each.model_dump() for each in champions(search.attempts)]
        result["anchored"] = anchor_search(home, registry, search.name, line)
    return result
