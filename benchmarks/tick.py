"""Times the sensor's ticks over many unchanged files: `python -m benchmarks.tick [FILES]`."""

import sys
import tempfile
import time
from pathlib import Path

from dagster import build_sensor_context

from benchmarks.report import spread
from mindxtrain_assets.core.files import write_jsonl
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.sensor import dreams_sensor
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.services import WebhookResource

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    with tempfile.TemporaryDirectory() as work, open_instance(Path(work, "home")) as instance:
        for number in range(count):
            (folder := Path(work, "ltm", f"agent{number % 100}")).mkdir(parents=True, exist_ok=True)
            row = {"prompt": f"question {number}", "completion": "answer"}
            write_jsonl(folder / f"20260101_000000_{number}_training.jsonl", [row])
        target = Target(work, overrides=("watch.quiet_seconds=0", f"watch.min_new_rows={count + 1}"))
        sensor, cursor = dreams_sensor(Namespace(None, Path(work, "home"), target, {}), "generation"), None
        webhook = {"mindxtrain_webhook": WebhookResource()}
        times: dict[bool, list[float]] = {False: [], True: []}
        while len(times[True]) < 5:
            start = time.perf_counter()
            tick = sensor.evaluate_tick(build_sensor_context(instance, cursor=cursor, resources=webhook))
            times[tick.cursor == cursor and "distinct rows" in str(tick.skip_message)].append(
                time.perf_counter() - start
            )
            cursor = tick.cursor
    print(f"{count} files. First reading: {sum(times[False]):.1f} s. Unchanged: {spread(times[True])} s a tick.")
