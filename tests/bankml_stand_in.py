"""bankml's `version`, `convert` and `create`, with the refusals and the output that its source has."""

import hashlib
import json
import os
import sys
from pathlib import Path


def option(flag):
    return Path(sys.argv[sys.argv.index(flag) + 1])


def convert(folder):
    template = (folder / "chat_template.jinja").read_text()
    assert template == json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    if not hashlib.sha256(template.encode()).hexdigest().startswith("9fe579a2c222698c"):
        sys.exit("refuse: unknown chat template")
    option("-o").write_bytes(weights := (folder / "model.safetensors").read_bytes())
    digest = hashlib.sha256(weights).hexdigest()
    option("--fork").write_text(json.dumps({option("-o").name: digest}))
    print(f"{digest}  {option('-o')}")


def create(name):
    gguf, registry = Path(option("-f").read_text().splitlines()[0].removeprefix("FROM ")), option("--registry")
    pins = {file: pin for path in registry.glob("*.FORK.json") for file, pin in json.loads(path.read_text()).items()}
    if f"{name}.gguf" in pins or pins.get(gguf.name) != hashlib.sha256(gguf.read_bytes()).hexdigest():
        sys.exit(f"bankml create: refuse: {gguf.name} is not pinned in {registry}, or has the model's name")
    (registry / f"{name}.MODEL.json").write_text(pins[gguf.name])
    print(f"bankml create: {name} (digest sha256:{'d' * 64}) over {gguf.name}", file=sys.stderr)


if __name__ == "__main__":
    if sys.argv[1] == "version":
        print("bankml", os.environ["BANKML_VERSION"])
    else:
        convert(Path(sys.argv[2])) if sys.argv[1] == "convert" else create(sys.argv[2])
