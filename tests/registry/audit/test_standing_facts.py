"""A seeded walk over runs, promotions, purges, gc, backups and restores, beside a real server.

The walk keeps its own account of what should be there, and the home is held against it after every step.
One takes two minutes; WALKS=10 tries ten seeds.
"""

import os
import random
import re
import shutil

import psutil
import pytest

from mindxtrain_assets.clients import process
from mindxtrain_assets.core.files import read_json
from tests.fleet import write_day
from tests.support import holding

SERIAL = re.compile(r"note (\w+):")


class Walk:
    def __init__(self, fleet, folder, seed):
        self.fleet, self.folder, self.random, self.port = fleet, folder, random.Random(seed), process.free_port()
        self.day, self.backups, self.old_runs, self.purged = 2, {}, [], {}
        self.rows, self.learned, self.freed = {}, {}, set()
        shutil.rmtree(fleet.run_folder("shuffled"))  # Its rows are others, with the same prompts.
        for name in ("one", "two"):
            self.note(name)
        self.present = set(self.rows)
        (fleet.home / "notes.txt").write_text("mine")

    def do(self, *arguments):
        result = self.fleet(*arguments)
        assert result.code == 0, (arguments, result.err)
        return result

    def note(self, name):
        rows = self.fleet.lines("audit", "rows", name)
        self.rows[name] = {row["row_id"]: row["messages"][0]["content"] for row in rows if row["messages"]}
        learned = read_json(self.fleet.run_folder(name) / "learned.json")
        self.learned[name] = {*learned["trained"]}.union(*learned["inherited"].values())

    def clean(self):
        return sorted(name for name in self.present - self.freed if self.learned[name].isdisjoint(self.purged))

    def server(self):
        listening = (c.pid for c in psutil.net_connections() if c.status == "LISTEN" and c.laddr.port == self.port)
        return next(map(psutil.Process, listening), None)

    def run(self):
        self.day += 1
        name = f"day{self.day}"
        assert self.fleet.make(
            name, "--set", "train.schedule.epochs=4", data=write_day(self.fleet.dreams, self.day)
        ).json
        self.note(name)
        self.present.add(name)
        assert self.learned[name].isdisjoint(self.purged)

    def promote(self):
        if clean := self.clean():
            self.do("promote", clean[-1], "--force")

    def serve(self):
        if not self.server() and (clean := self.clean()):
            self.do("serve", "-g", self.random.choice(clean), "--to", "local", "--port", self.port)

    def purge(self):
        rows = self.rows[self.random.choice(sorted(self.present))]
        row = self.random.choice(sorted(row for row, text in rows.items() if SERIAL.match(text)))
        was_serving = self.server()
        self.do("audit", "forget", row, "--purge")
        self.purged[row] = SERIAL.match(rows[row]).group()
        assert self.server() or not was_serving

    def gc(self):
        self.do("gc", "--keep", self.random.randrange(2))
        self.freed = {name for name in self.present if not any(self.fleet.run_folder(name).glob("checkpoint/*.safet*"))}

    def backup(self):
        self.do("backup", path := self.folder / f"{len(self.backups)}.tar")
        self.backups[path] = set(self.present), set(self.freed)
        name = self.random.choice(sorted(self.present - self.freed))
        self.old_runs.append(shutil.copytree(self.fleet.run_folder(name), self.folder / path.stem / name))

    def restore(self):
        present, freed = self.backups[path := self.random.choice(list(self.backups))]
        self.do("restore", path)
        self.freed = (self.freed - (present - freed)) | (freed - self.present)
        self.present |= present

    def lose_the_home_and_restore(self):
        self.do("serve", "--to", "local", "--stop")
        shutil.rmtree(self.fleet.home)
        self.present, self.freed = set(), set()
        self.restore()

    def put_back_a_run_by_hand(self):
        old = self.random.choice(self.old_runs)
        if old.name in self.present and not (self.fleet.run_folder(old.name) / "serve").exists():
            shutil.rmtree(self.fleet.run_folder(old.name))
            shutil.copytree(old, self.fleet.run_folder(old.name), ignore=shutil.ignore_patterns("serve"))
            self.freed.discard(old.name)
            self.do("status")

    def check(self):
        assert [path for text in self.purged.values() for path in holding(self.fleet.home, text)] == []
        if server := self.server():
            served = re.search(r"/runs/([^/]+)/serve/", server.cwd())
            assert not served or self.learned[served[1]].isdisjoint(self.purged)
        assert {path.name for path in self.fleet.home.glob("runs/*")} == self.present
        for name in self.present:
            self.do("receipt", self.fleet.run_folder(name))
            assert name in self.freed or any(self.fleet.run_folder(name).glob("checkpoint/*.safetensors"))
            readable = {row["row_id"] for row in self.fleet.lines("audit", "rows", name) if row["messages"]}
            assert readable == self.rows[name].keys() - self.purged.keys()
        assert (self.fleet.home / "notes.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("WALKS", "1"))))
@pytest.mark.longest
def test_no_order_of_steps_undoes_a_purge_or_loses_anything_else(fleet, tmp_path, seed):
    walk = Walk(fleet, tmp_path, seed)
    steps = [walk.run, walk.promote, walk.serve, walk.purge, walk.gc, walk.backup, walk.restore] * 2
    steps += [walk.purge, walk.lose_the_home_and_restore, walk.put_back_a_run_by_hand, walk.put_back_a_run_by_hand]
    walk.random.shuffle(steps)
    try:
        for step in [walk.serve, walk.backup, *steps]:
            print(step.__name__)
            step()
            walk.check()
    finally:
        if server := walk.server():
            process.stop(server.pid)
