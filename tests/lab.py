"""A repository with a contract whose best x is 9."""

import json

from mindxtrain_assets.clients.git import Git, author
from tests.support import Program

MEASURE = """\
import json, os, tomllib
x = tomllib.load(open("p.toml", "rb"))["x"]
exec(os.environ.get("MISCHIEF", ""))
print("noise")
print(json.dumps({"miss": abs(x - 9), "basis": os.environ.get("BASIS")}))
"""


class Lab(Program):
    def open(self, **changes):
        self.folder = self.home.parent / "project"
        self.folder.mkdir(parents=True)
        self.git = Git(self.folder, author("test", "test@example.com"))
        contract = {"editable": "p.toml", "command": ["{python}", "-S", "m.py"], "metric": "miss"} | changes
        space = contract.pop("space", "")
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in contract.items())
        for name, text in {
            "c.toml": lines + space,
            "m.py": MEASURE,
            "p.toml": '# kept\nx = 2\nname = "a\\"b"\n',
        }.items():
            (self.folder / name).write_text(text)
        for words in (["init"], ["add", "."], ["commit", "-m", "start"]):
            self.git(*words)
        return self

    def search(self, attempts, *more):
        return self("research", self.folder / "c.toml", "-n", attempts, "--json", *more)
