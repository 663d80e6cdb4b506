"""One HTML page about a generation. It loads nothing and runs nothing."""

from itertools import islice
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from mindxtrain_assets.core.chart import line_svg
from mindxtrain_assets.core.errors import GateError, MismatchError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import printable, timestamp
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.metrics.report import about_baselines, table
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.audit import picture
from mindxtrain_assets.registry.audit.rows import rows_of
from mindxtrain_assets.registry.departed import count_departed
from mindxtrain_assets.registry.status import describe
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

SHOWN_ROWS = 10


def as_text(value: object) -> object:
    """What a template prints for a value: without secrets, and with control characters spelled out."""
    return value if isinstance(value, Markup) else printable(redact(str(value)))


def render(run: RunFolder) -> tuple[str, list[str]]:
    """The page, and what does not verify. An auditor gets the page either way."""
    manifest, findings = run.examined()
    if manifest.lineage is None:
        raise MismatchError(f"The manifest of {run.name} has lost its lineage. Restore it.")
    records, problems, registry = manifest.lineage.assets, findings.problems(), Registry(run.home)
    facts, verdicts, rows, trained_by = {}, [], [], {}
    try:
        facts = describe(registry.read(), run, [getattr(registry.champion(run.recipe().meta.project), "name", None)])
        verdicts = list(verdicts_of(run).values())
        if (learned := run.learned()).is_known:
            trained_by = learned.handed_down(run.name).inherited
            usable = (row for row in rows_of(run) if row["messages"] and row["row_id"] not in registry.tombstones)
            rows = list(islice(usable, SHOWN_ROWS))
    except (GateError, MismatchError) as error:
        problems.append(str(error))
    curve = records["checkpoint"].summary.get("curve", ())
    curves = {"Training loss": "loss", "Learning rate": "lr"} if curve else {}
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=as_text, trim_blocks=True)
    page = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        manifest=manifest,
        digest=run.manifest_digest,
        written_at=timestamp(),
        findings=findings,
        problems=problems,
        facts=facts,
        records=records,
        picture=picture,
        funnel=Funnel(**records["packed_shards"].summary["funnel"]),
        trained_by=trained_by,
        departed=count_departed(run) if trained_by else (None, None),
        curves={title: Markup(line_svg([(p["step"], p[key]) for p in curve])) for title, key in curves.items()},
        scores=table(records["eval_report"].summary),
        about_baselines=about_baselines(records["eval_report"].summary),
        verdicts=verdicts,
        entries=[
            entry
            for entry in registry.entries
            if run.name in (entry.generation, entry.details.get("previous"))
            or entry.row_id in facts.get("tombstoned_rows", ())
        ],
        rows=rows,
    )
    return page, problems
