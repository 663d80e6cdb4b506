"""The pages about one generation as a whole: its standing, signature, sources, training and report."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import Response

from mindxtrain_assets.api.pages.site import HEADERS, Visit, download
from mindxtrain_assets.core.chart import line_svg
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.pipeline.progress import step_line, steps_so_far
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.artifacts import MANIFEST, RECIPE
from mindxtrain_assets.provenance.signing.envelope import signers_of
from mindxtrain_assets.provenance.signing.keys import KEYS, keys_of_this_user
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE
from mindxtrain_assets.registry.audit.attachments import attachments
from mindxtrain_assets.registry.audit.report import LIMITS, render, verdicts_or_why_not
from mindxtrain_assets.registry.audit.rows import fates
from mindxtrain_assets.registry.audit.source_files import files_not_read, files_read
from mindxtrain_assets.registry.departed import count_departed
from mindxtrain_assets.registry.integrity import alteration_of
from mindxtrain_assets.registry.status import champion_names, describe

_STORED = (MANIFEST, SIGNATURE, RECIPE.path)
_PUBLIC_KEY, _REPORT = "signer.pub", "report.html"


def _signer(visit: Visit) -> dict[str, Any]:
    """The key that its signature names. Whether that holds is for `alteration_of` to say."""
    signature = visit.run.path / SIGNATURE
    key = str(min(signers_of([signature] if signature.is_file() else []), default=""))
    return {"signer": key, "is_trusted": any(own.keyid == key for own in keys_of_this_user())}


def overview(visit: Visit) -> Response:
    run, facts, departed = visit.run, {"state": "damaged"}, None
    problems = list(filter(None, [alteration_of(run) if run.is_sealed else None]))
    try:
        facts = describe(registry := Registry(visit.home).read(), run, champion_names(registry).values())
        departed = count_departed(run)[0]
    except MindxtrainError as error:
        problems = problems or [str(error)]
    verdicts, no_verdict = verdicts_or_why_not(run)
    verdict = verdicts[-1] if verdicts else None
    values = {"run": run, "facts": facts, "problems": problems, "departed": departed, "no_verdict": no_verdict}
    glossary = explained(finding.what for finding in (verdict.findings if verdict else ()))
    return visit.render("overview", values | _signer(visit) | {"verdict": verdict, "glossary": glossary})


def verify(visit: Visit) -> Response:
    findings = visit.run.examined()[1]
    alteration_of(visit.run, rehash=not findings.is_intact)  # So that no other page goes on calling it intact.
    return visit.render("verify", {"findings": findings, "limits": LIMITS} | _signer(visit))


def sources(visit: Visit) -> Response:
    try:
        unread, why_unknown = files_not_read(visit.run), None
    except (MindxtrainError, OSError) as error:
        unread, why_unknown = [], str(error)
    return visit.render(
        "sources", {"files": visit.paged(files_read(visit.run)), "unread": unread, "why_unknown": why_unknown}
    )


def lines(visit: Visit) -> Response:
    own = [line for line in fates(visit.run) if line["file"] == visit.get("file")]
    return visit.render("lines", {"file": visit.get("file"), "found": visit.paged(own)})


def training(visit: Visit) -> Response:
    record, steps = visit.run.record("checkpoint"), steps_so_far(visit.home, visit.run.name)
    curve = record.summary.get("curve", ()) if record else steps
    values = {"is_done": bool(record), "line": steps and step_line(steps[-1], steps[-1]["seconds_after"])}
    return visit.render(
        "training", values | {"curve": curve and Markup(line_svg([(p["step"], p["loss"]) for p in curve]))}
    )


def report(visit: Visit) -> Response:
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return Response(render(visit.run)[0], 200, HEADERS | policy, "text/html")


def file(visit: Visit) -> Response:
    run, name = visit.run, visit.names["name"]
    data: str | bytes | None = None
    if name in _STORED or name == _PUBLIC_KEY:
        with suppress(FileNotFoundError):
            key = visit.home / KEYS / f"{quote(_signer(visit)['signer'][:16], safe='')}.pub"
            data = (key if name == _PUBLIC_KEY else run.path / name).read_bytes()
    elif name == _REPORT:
        data = render(run)[0]
    elif (data := (attached := attachments(run))[0].get(name)) is None and attached[1]:
        raise InputError(attached[1])
    if data is None:
        raise InputError(f"{run.name} has no such file.")
    return download(f"{run.name}.{name}" if name == _REPORT else name, data, is_shown=bool(visit.get("show")))
