"""What `Forked` processes share."""

import gc
from importlib import import_module

from mindxtrain_assets.stages.corpus_tables import dbt

for name in ("cli.app", "graph.launch", "training.session", "training.trainer", "evaluation.stage", "gate.stage"):
    import_module(f"mindxtrain_assets.{name}")
dbt._parse()
gc.freeze()
