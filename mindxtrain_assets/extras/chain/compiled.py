"""compiled.json holds the contracts' ABI and code, so that users need no compiler. Run as a program, it writes that."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import write_json

COMPILED = Path(__file__).with_name("compiled.json")
_SETTINGS = {
    "optimizer": {"enabled": True, "runs": 200},
    "evmVersion": "paris",
    "metadata": {"appendCBOR": False},
    "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"]}},
}


def compile_sources(paths: Iterable[Path]) -> dict[str, Any]:
    """With solcjs 0.8.26, from npm's solc."""
    sources = {path.name: {"content": path.read_text()} for path in sorted(paths)}
    given = json.dumps({"language": "Solidity", "sources": sources, "settings": _SETTINGS})
    with tempfile.TemporaryFile("w+") as printed:  # Node may exit before it has filled a pipe.
        subprocess.run(["solcjs", "--standard-json"], input=given, stdout=printed, text=True, check=True)
        printed.seek(0)
        result = json.loads("{" + printed.read().partition("{")[2])
    if faults := [each["formattedMessage"] for each in result.get("errors", ())]:
        raise StageError("\n".join(faults))
    made = {name: each for file in result["contracts"].values() for name, each in file.items()}
    return {
        name: {
            "abi": each["abi"],
            "bytecode": code["bytecode"]["object"],
            "runtime": code["deployedBytecode"]["object"],
        }
        for name, each in made.items()
        if (code := each["evm"])
    }


if __name__ == "__main__":
    write_json(COMPILED, compile_sources(COMPILED.parent.glob("*.sol")))
