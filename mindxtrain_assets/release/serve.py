"""Serves a generation, in place of the one that mindxtrain last served there."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from mindxtrain_assets.clients import mindx, process
from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError, describe_os_error
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.home import lock_in, shown
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger
from mindxtrain_assets.recipe.release import Serve
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.candidate import ReleaseCandidate, at, base_of, refuse_tainted
from mindxtrain_assets.release.serving import handover, launched
from mindxtrain_assets.release.serving.options import MASK, Options
from mindxtrain_assets.release.serving.target import ServingTarget, folder_of, refused
from mindxtrain_assets.release.targets import target_named
from mindxtrain_assets.stages.gate.verdicts import last_verdict


def locked(home: Path) -> FileLock:
    return lock_in(home, ".serving")


def target_for(candidate: ReleaseCandidate, options: Options, log: Log) -> ServingTarget:
    """The recipe fills in what the options leave out."""
    serve = candidate.recipe.serve
    fallback = options.register_as_fallback or serve.register_as_fallback
    changes = {"port": options.port or serve.port, "tag": options.tag or serve.tag, "register_as_fallback": fallback}
    return target_named(options.to)(candidate, options.model_copy(update=changes), log)


def choose(
    home: Path, folder: Path, recipe: Recipe, options: Options, checkpoint: Path | None = None
) -> ReleaseCandidate:
    (target := target_named(options.to)).check_recipe(recipe, options)
    candidate = at(home, checkpoint or folder / "checkpoint", recipe)
    if candidate.is_quantized and not target.is_launched:
        raise refused("refused", f"{options.to} cannot load Quark weights. Pass -c {candidate.checkpoint}.")
    return candidate


def _verdict(candidate: ReleaseCandidate, log: Log) -> str | None:
    """What the gate last said of these very weights. Anything but a pass is also told."""
    if candidate.is_base:
        return None
    is_of_this_home = candidate.folder.parent == (candidate.home / "runs").resolve() and not candidate.is_quantized
    verdict = last_verdict(RunFolder(candidate.home, candidate.name)) if is_of_this_home else None
    if verdict is None:
        log(f"note: the gate has not judged {shown(candidate.weights)}.")
    elif verdict.reasons:
        log("\n  ".join([f"note: the gate refused {candidate.name}. It is {verdict}:", *verdict.reasons]))
    return verdict.word if verdict else "not judged"


def rehearse(candidate: ReleaseCandidate, options: Options, log: Log) -> dict[str, Any]:
    facts, verdict = target_for(candidate, options, log).rehearse(), _verdict(candidate, log)
    return {"status": "dry_run", "to": options.to, "generation": candidate.generation, "verdict": verdict} | facts


def _is_the_process(details: dict[str, Any]) -> bool:
    """Known from the ledger alone, so that a server is still found after its home was deleted and restored."""
    with suppress(psutil.Error):
        began = psutil.Process(details["pid"]).create_time()
        return abs(began - details.get("began", 0)) < 1 and bool(process.members(details["pid"]))
    return False


def is_up(entry: Entry) -> bool:
    """A tag is taken to be, since its server is not ours."""
    details = entry.details
    return (
        "pid" not in details
        or _is_the_process(details)
        or launched.is_launch_of(Path(details["folder"]), details["pid"])
    )


def end(home: Path, entry: Entry) -> None:
    details = entry.details
    if "pid" in details and is_up(entry):
        if launched.is_launch_of(Path(details["folder"]), details["pid"]):
            launched.end(Path(details["folder"]))
        else:
            process.stop(details["pid"])
    else:
        target_named(details["options"]["to"]).remove(details)
    Ledger(home).append("stop", generation=entry.generation, details={"place": details["place"]})


def options_of(entry: Entry) -> Options:
    options = Options(**entry.details["options"])
    if MASK in options.model_dump_json():
        raise InputError(f"The server on {entry.details['place']} was given a secret, which is not kept.")
    return options


def recipe_as_served(run: RunFolder, entry: Entry) -> Recipe:
    return run.recipe().model_copy(update={"serve": Serve(**entry.details["settings"])})


def _candidate_of(home: Path, entry: Entry) -> ReleaseCandidate:
    """As it was served, and verified again."""
    weights = Path(entry.details["weights_path"])
    recipe = recipe_as_served(run := RunFolder(home, weights.parent.name), entry)
    return at(home, weights, recipe) if entry.generation else base_of(run, recipe)


def _register(target: ServingTarget, model: str) -> bool:
    candidate, options, log, provider = target.candidate, target.options, target.log, target.mindx_provider
    try:
        previous = mindx.set_fallback(options.mindx_base_url, provider, model)
    except MindxtrainError as error:
        log(f"note: {model} is served, but is not mindX's fallback: {error}")
        return False
    details = {"provider": provider, "model": model, "previous": previous and redact(previous)}
    Ledger(candidate.home).append("register", generation=candidate.generation, details=details)
    return True


def _can_take_over(target: ServingTarget, earlier: Entry) -> bool:
    is_ours = isinstance(target, launched.LaunchedTarget) and target.hands_over
    is_same_host = earlier.details["options"]["host"] == target.options.host
    return is_ours and is_same_host and bool(launched.control_of(Path(earlier.details["folder"])))


def _take_over(target: ServingTarget, earlier: Entry) -> dict[str, Any]:
    """Starts and checks the new server on another port, gives it this one, and drains the earlier server."""
    assert isinstance(target, launched.LaunchedTarget)
    trial = target_for(target.candidate, target.options.model_copy(update={"port": process.free_port()}), target.log)
    facts, old = trial.launch() | {"url": f"{target.url}/v1"}, str(launched.control_of(Path(earlier.details["folder"])))
    try:
        write_json(target.folder / launched.LAUNCH, read_json(target.folder / launched.LAUNCH) | {"url": facts["url"]})
        handover.share_port(old, str(launched.control_of(target.folder)))
        target.log(f"stopping {earlier.generation or 'the base model'}, once it has finished its answers")
        handover.drain(old)
        end(target.candidate.home, earlier)
    except BaseException as error:
        launched.end(target.folder)
        if isinstance(error, OSError):
            raise StageError(f"{target.place} could not be handed over: {describe_os_error(error)}") from None
        raise
    return facts


def _launch(target: ServingTarget, replacing: Entry | None = None) -> dict[str, Any]:
    """Records it in the ledger, or ends it again."""
    facts = (_take_over(target, replacing) if replacing else target.launch()) | {"place": target.place}
    candidate, options = target.candidate, target.options
    details = facts | candidate.facts | {"options": options.without_secrets().model_dump(mode="json")}
    details["weights_path"] = str(candidate.folder / "checkpoint" if candidate.is_base else candidate.weights)
    details["settings"] = candidate.recipe.serve.model_dump(mode="json")
    details |= {"project": candidate.recipe.meta.project, "weight_files": candidate.weight_files}
    try:
        details |= {"began": psutil.Process(facts["pid"]).create_time()} if "pid" in facts else {}
        Ledger(candidate.home).append("serve", generation=candidate.generation, details=details)
    except BaseException:
        if target.is_launched:
            launched.end(target.folder)
        raise
    return dict(facts)


def serve(candidate: ReleaseCandidate, options: Options, log: Log) -> dict[str, Any]:
    """If the new server fails, the one that it was to replace goes on, or is started again."""
    home, target = candidate.home, target_for(candidate, options, log)
    if candidate.vouched_by != "signed receipt":
        log(f"note: {candidate.weights} has no signed receipt; it was checked against: {candidate.vouched_by}.")
    verdict = _verdict(candidate, log)
    with locked(home):
        refuse_tainted(candidate)  # Again, since forgetting waits for this lock and must find all that is served.
        earlier = Registry(home).read().served.get(target.place) if target.is_launched else None
        target.prepare()
        earlier = earlier if earlier and is_up(earlier) else None
        replacing = earlier if earlier and _can_take_over(target, earlier) else None
        if earlier and not replacing:
            log(f"stopping {earlier.generation or 'the base model'}, which has {target.place}")
            end(home, earlier)
        try:
            facts = _launch(target, replacing)
        except MindxtrainError as error:
            if earlier and is_up(earlier):
                error = MindxtrainError(
                    f"{error}\n{earlier.generation or 'The base model'} is still served.", error.exit_code
                )
            elif earlier:
                with suppress(MindxtrainError):
                    before = _candidate_of(home, earlier)
                    _launch(target_for(before, options_of(earlier), log))
                    error = MindxtrainError(f"{error}\n{before.name} is served again.", error.exit_code)
            raise error from None
    is_registered = target.options.register_as_fallback and _register(target, facts["model"])
    status = "ready" if facts["parity"] else "created"
    served = {"status": status, "to": options.to, "generation": candidate.generation, "verdict": verdict}
    return served | {"fallback": is_registered} | facts


def stop(home: Path, target: str, folder: Path | None, log: Log) -> dict[str, Any]:
    """The run's servers of that kind; without a run, all of that kind. Nothing is verified, so this always works."""
    if not target_named(target).can_be_stopped:
        raise refused("refused", f"{target} is run by you, and so is stopped by you.")
    stopped = []
    with locked(home):
        try:
            for entry in Registry(home).read().served.values():
                is_meant = folder is None or entry.generation == folder.name
                if is_meant and entry.details["options"]["to"] == target and not entry.details.get("is_derived"):
                    stopped += [entry.details["place"]] if is_up(entry) else []
                    end(home, entry)
        except MindxtrainError as error:
            if isinstance(error, StageError):
                raise
            log(f"note: this is not recorded. {error}")
        for own in [folder_of(folder, target)] if folder else home.glob(f"runs/*/serve/{target}"):
            stopped += [str(own)] if launched.end(own) else []
    return {"status": "stopped" if stopped else "not_running", "to": target, "stopped": stopped}
