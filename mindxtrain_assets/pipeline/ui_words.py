"""Messages are written for the command line. For the UI, this names the control that does the same."""

import re

from mindxtrain_assets.pipeline.display import without_row_text

_CONFIG = "in the recipe asset's config"
_CONTROLS = {
    r"`mindxtrain promote` or the promote job": "the promote job",
    r"`mindxtrain promote ([^\s`]+)`": r"the promote job on the partition \1",
    r"`promote --force`": "the promote job with `force: true` in its config",
    r"`mindxtrain (rollback|serve)`": r"the \1 job",
    r"`mindxtrain status`": "the page of generations",
    r"`mindxtrain (run|eval)`": "the generation job",
    r"`mindxtrain gc`": "the gc job",
    r"`mindxtrain audit repair`": "the repair job",
    r"`(mindxtrain )?audit search( TEXT)?`": "the search page",
    r"`(mindxtrain )?audit rows`": "a generation's sources page",
    r"`mindxtrain audit ledger`": "The ledger page",
    r"run `audit forget --purge` again": "erase the row again on the forget page",
    r"To forget them: mindxtrain audit forget --departed \S+": "The generation's overview page can forget them.",
    r", as does `mindxtrain dataset check`": "",
    r"Choose another name with --name": "Add a partition with another name",
    r"Pass --data PATH": f"Set `data` {_CONFIG}",
    r"--data is empty": f"`data` {_CONFIG} is empty",
    r"((?: ?--set (?:'[^']+'|\S+[^\s.,]))+)": r"\1 in the recipe asset's `overrides`",
    r"--set ": "",
    r"Pass --(public|force)\b": r"Set `\1: true` in the job's config",
    r"--(force|with-dreams)\b": r"The config's `\1`",
    r"with --(project|to|generation)\b": r"with `\1` in the job's config",
    r"--project:": "project:",
    r"another --port": "another `port` in the job's config",
}


def in_ui_words(message: str) -> str:
    for command, control in _CONTROLS.items():
        message = re.sub(command, control, message)
    return message


def for_the_ui(message: str) -> str:
    """As Dagster may store it."""
    return in_ui_words(without_row_text(message))
