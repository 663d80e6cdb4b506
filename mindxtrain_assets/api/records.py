"""The receipt and MEI routes, at their 1.x paths."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException

from mindxtrain_assets.api.commands import run_command
from mindxtrain_assets.api.shapes import Judged, Promoted, Receipt, Scored, problems
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.graph.submissions import Submissions
from mindxtrain_assets.metrics.mei.history import Entry, History
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Manifest
from mindxtrain_assets.release.candidate import at
from mindxtrain_assets.release.mei_gate import last_score, score_of, shortfalls
from mindxtrain_assets.stages.gate.verdicts import standing_verdict

DECENTRALIZED = {
    "integrated": False,
    "networks": [],
    "summary": "mindxtrain joins no training network, and calls none. These are the parts that one could use.",
    "fit": [
        {"part": "receipt", "gives": "signed digests of a job's recipe, rows, plan and weights", "by": "receipt"},
        {"part": "ahead-of-time plan", "gives": "kernels and batching that are fixed before step 1", "by": "bench"},
        {"part": "reproduction", "gives": "a second training, compared digest by digest", "by": "reproduce"},
    ],
}


def _flat(entry: Entry) -> dict[str, Any]:
    return entry.model_dump() | entry.score.model_dump() | {"profile": entry.basis.profile}


def _promote(run: RunFolder) -> list[str]:
    """Why not. The comparison may load two models, which is done in a process of its own."""
    try:
        if reasons := shortfalls(run.home, score_of(at(run.home, run.of("checkpoint")))[0]):
            return reasons
        if (champion := Registry(run.home).read().champion_for(run.recipe())) == run:
            return []
        if (verdict := standing_verdict(run, champion)) and verdict.reasons:
            return verdict.reasons
        run_command(run.home, "promote", "--json", "--reason", "API", run.name)
    except MindxtrainError as error:
        return [line.strip() for line in str(error).splitlines()[-20:]]
    return []


def router(submissions: Submissions) -> APIRouter:
    routes, home = APIRouter(prefix="/coach/api", tags=["records"]), submissions.home

    def generation(run_id: str) -> tuple[RunFolder | None, bool]:
        """By its name or its job's id, and whether it is known."""
        if job := submissions.get(run_id):
            return job.run, True
        with suppress(InputError):
            return (run := RunFolder(home, run_id)), run.path.is_dir()
        return None, False

    def scored(run_id: str) -> Entry:
        run = generation(run_id)[0]
        if not (entry := last_score(home, run_id) or (run and last_score(home, run.name))):
            raise HTTPException(404, "That run has no MEI score.")
        return entry

    @routes.get("/receipt/{run_id}", responses=problems(404, 409))
    def receipt(run_id: str) -> Receipt:
        """Hashes the run's files again."""
        run, is_known = generation(run_id)
        if not (run and is_known):
            raise HTTPException(404, "No generation or job has that name.")
        try:
            manifest = read_model(Manifest, run.path / MANIFEST, "manifest")
        except InputError as error:
            raise HTTPException(409, str(error) if run.is_sealed else "It has no manifest yet.") from None
        try:
            findings = run.examined()[1]
        except MindxtrainError as error:
            findings = Findings(dict.fromkeys(HASHED_PATHS, False), broken=[str(error)])
        facts = manifest.model_dump(include={"run_id", "base_model", "git_sha", "created_at"})
        found = findings.to_dict() | {"problems": findings.problems()}
        return Receipt.model_validate(facts | found | {"hashes": manifest.blake3.model_dump()})

    @routes.get("/decentralized")
    def decentralized() -> dict[str, Any]:
        """What a decentralized training network could use. mindxtrain calls none."""
        return DECENTRALIZED

    @routes.get("/mei/history", responses=problems(422))
    def history(last: int = 20) -> list[Scored]:
        """Newest first; 0 or less is all."""
        entries = History(home).read()[0][::-1]
        return [Scored(**_flat(entry)) for entry in (entries[:last] if last > 0 else entries)]

    @routes.get("/mei/score/{run_id:path}", responses=problems(404, 409))
    def score(run_id: str) -> Judged:
        reasons = shortfalls(home, entry := scored(run_id))
        return Judged(**_flat(entry), promotable=not reasons, promotion_reasons=reasons)

    @routes.post("/mei/promote/{run_id:path}", responses=problems(404, 409))
    def promote(run_id: str) -> Promoted:
        """It must pass the MEI gate, and the comparison with the champion."""
        run, is_known = generation(scored(run_id).run_id)
        reasons = _promote(run) if run and is_known else ["No generation of that name is here."]
        return Promoted(run_id=run_id, promoted=not reasons, reasons=reasons)

    return routes
