"""One HTML page about a generation. It loads nothing and runs nothing."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from mindxtrain_assets.core.chart import line_svg
from mindxtrain_assets.core.errors import GateError, MismatchError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import printable, timestamp
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.metrics.mei.formula import WEIGHTS
from mindxtrain_assets.metrics.report import about_baselines, table
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.audit import picture
from mindxtrain_assets.registry.audit.attachments import attachments
from mindxtrain_assets.registry.audit.rows import rows_of
from mindxtrain_assets.registry.audit.source_files import files_read
from mindxtrain_assets.registry.departed import count_departed
from mindxtrain_assets.registry.status import describe
from mindxtrain_assets.stages.gate.verdict import Verdict
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

SHOWN_ROWS = 10
LIMITS = (
    "Verified means that every file is as it was when the holder of the key signed the manifest, and that each asset "
    "names the digests of those before it.",
    "It does not say who holds the key. Compare its id with the one that the owner gave you by another way.",
    "That the weights were trained on these rows, and on no others, rests on the signer's word, until someone trains "
    "them again with `mindxtrain reproduce` and gets the same digest.",
    "It does not show that the rows are true, or that the owner had the right to use them.",
    "It says nothing of what the base model was trained on.",
    "Times are those of the signer's clock. Scores hold for prompts like the held-out ones, and for no others.",
)


def as_text(value: object) -> object:
    """What a template prints for a value: without secrets, and with control characters spelled out."""
    return value if isinstance(value, Markup) else printable(redact(str(value)))


def verdicts_or_why_not(run: RunFolder) -> tuple[list[Verdict] | None, str]:
    """The verdicts are None where there should be one that can be believed. The text is for when there is none."""
    try:
        verdicts = list(verdicts_of(run).values())
    except GateError as error:
        return None, f"Its verdict cannot be believed: {error}"
    with suppress(GateError):
        promotions = [
            e for e in Registry(run.home).read().entries if e.kind == "promotion" and e.generation == run.name
        ]
        if promotions and not verdicts:
            said = f"The ledger says that it was judged {promotions[-1].details['verdict']}"
            return None, f"Its signed verdict is missing from gates/. {said}. Restore that folder."
    return verdicts, "This home holds no verdict on it: the gate has not run, or its files were not copied along."


def render(run: RunFolder) -> tuple[str, list[str]]:
    """The page, and what does not verify. An auditor gets the page either way."""
    manifest, findings = run.examined()
    if manifest.lineage is None:
        raise MismatchError(f"The manifest of {run.name} has lost its lineage. Restore it.")
    records, problems, registry = manifest.lineage.assets, findings.problems(), Registry(run.home)
    facts, rows, trained_by, sources, recipe = {}, [], {}, [], ""
    verdicts, no_verdict = verdicts_or_why_not(run)
    problems += [no_verdict] if verdicts is None else []
    try:
        sources, recipe = files_read(run), run.checked("recipe", run.of("recipe").name).read_text(encoding="utf-8")
        facts = describe(registry.read(), run, [getattr(registry.champion(run.recipe().meta.project), "name", None)])
        if (learned := run.learned()).is_known:
            trained_by = learned.handed_down(run.name).inherited
            usable = (row for row in rows_of(run) if row["messages"] and row["row_id"] not in registry.tombstones)
            rows = list(islice(usable, SHOWN_ROWS))
    except (GateError, MismatchError) as error:
        problems.append(str(error))
    files, unsigned = ({}, None) if findings.problems() else attachments(run)
    evaluated, mei = records["eval_report"].summary, records["mei_score"].summary
    figures = [*evaluated["scores"]["new"], *(f.what for verdict in verdicts or () for f in verdict.findings), "MEI"]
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
        evaluated=evaluated,
        scores=table(evaluated),
        about_baselines=about_baselines(evaluated),
        mei=mei,
        mei_weights=WEIGHTS,
        glossary=explained(figures),
        verdicts=verdicts or [],
        no_verdict=no_verdict,
        sources=sources,
        recipe=recipe,
        attachments={name: escape(text) for name, text in files.items()},
        unsigned=unsigned,
        limits=LIMITS,
        entries=[
            entry
            for entry in registry.entries
            if run.name in (entry.generation, entry.details.get("previous"))
            or entry.row_id in facts.get("tombstoned_rows", ())
        ],
        rows=rows,
    )
    return page, problems
