"""Runs a stage in a pod, and sees it through.

PipesK8sClient would wait a day for a pod that cannot be placed, take any exit code of 0 for success, and leave its pod
behind when the run is killed. So this opens the Pipes session itself.
"""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from dagster import (
    OpExecutionContext,
    PipesFileContextInjector,
    PipesFileMessageReader,
    build_op_context,
    op,
    open_pipes_session,
)

from mindxtrain_assets.clients.process import last_lines
from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.remote import Inbox, write_job
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import VERDICT
from mindxtrain_assets.resources.cluster import lease
from mindxtrain_assets.resources.cluster.api import Api
from mindxtrain_assets.resources.cluster.pod_state import PodState, pod_facts, state_of
from mindxtrain_assets.resources.cluster.pods import Pod, generation_label, pod_for
from mindxtrain_assets.resources.cluster.settings import Cluster
from mindxtrain_assets.resources.cluster.worker import LAST_MESSAGE, LEASE, log_of

# NFS may go on showing a folder as it was for a minute, which is 30 polls of the default length.
LAST_MESSAGE_POLLS = 40


class Attempt:
    """One pod."""

    def __init__(self, api: Api, stage: Stage, job: Job, folder: Path) -> None:
        self.stage = stage
        self.api, self.cluster, self.job, self.folder = api, api.cluster, job, folder
        self.inbox, self.taken, self.name = Inbox(job), 0, ""
        self.pod: Pod | None = None

    def _take(self, session: Any) -> None:
        for message in session.get_custom_messages()[self.taken :]:
            self.taken += 1
            self.inbox.take(message)

    def _take_last_message(self, is_due: bool) -> None:
        for _ in range(LAST_MESSAGE_POLLS if is_due else 2):
            # Listing the folder makes NFS look again, where opening a name that was missing may not.
            if (path := self.folder / LAST_MESSAGE) in self.folder.iterdir():
                return self.inbox.take(read_json(path))
            time.sleep(self.cluster.poll_seconds)

    def _refuse_if_stuck(self, state: PodState, seconds: float) -> None:
        cluster, why = self.cluster, state.why or "no reason is given"
        if state.kind == "unplaced" and seconds > cluster.scheduling_seconds:
            raise StageError(
                f"No node took the pod in {cluster.scheduling_seconds:g} s: {why}\nFree a GPU, or check the cluster "
                "file's node_selector, tolerations and memory_gb_per_gpu. scheduling_seconds sets the wait."
            )
        if state.kind == "no_image" and seconds > cluster.image_pull_seconds:
            raise InputError(f"The node cannot pull {cluster.image}: {why}\nCheck image and image_pull_secrets.")
        if state.kind == "misconfigured" and seconds > cluster.image_pull_seconds:
            raise InputError(f"The pod's container cannot be made: {why}\nCheck the cluster file's secrets and python.")
        if state.kind == "starting" and seconds > 4 * cluster.scheduling_seconds:
            raise StageError(
                f"The pod was placed, and has not started in {seconds:.0f} s. Check that the volume mounts."
            )

    def _watch(self, session: Any) -> PodState:
        since: dict[str, float] = {}
        while True:
            self.pod = self.api.read(self.name)
            state = state_of(self.pod)
            if state.kind == "running" and "running" not in since and self.pod:
                self.job.log(f"pod {self.name} runs on {self.pod['spec']['nodeName']}")
            self._take(session)
            if state.kind in ("lost", "out_of_memory", "ended"):
                return state
            self._refuse_if_stuck(state, time.monotonic() - since.setdefault(state.kind, time.monotonic()))
            time.sleep(self.cluster.poll_seconds)

    def run(self, run: Path, context: Any) -> PodState:
        self.folder.mkdir()
        write_job(job_file := self.folder / "job.json", self.stage.run, self.job)
        injector = PipesFileContextInjector(str(self.folder / "context.json"))
        reader = PipesFileMessageReader(str(self.folder / "messages.jsonl"))
        with (
            lease.held(self.folder / LEASE, self.cluster.lease_seconds),
            open_pipes_session(context, injector, reader) as session,
        ):
            variables = session.get_bootstrap_env_vars()
            pod = pod_for(self.cluster, self.job.whole_recipe, self.stage, run, job_file, variables)
            self.name = pod["metadata"]["name"]
            try:
                self.api.create(pod)
                self.job.log(f"pod {self.name} is waiting for a node")
                state = self._watch(session)
                if state.kind == "ended":
                    self._take_last_message(is_due=state.exit_code == 0)
            finally:
                with suppress(MindxtrainError):  # Then its lease ends it.
                    self.api.delete(self.name, patience=self.cluster.poll_seconds)
        self._take(session)  # Closing the session has read the file to its end.
        return state

    def outcome(self, state: PodState) -> Outcome:
        asset, outcome = self.stage.name, self.inbox.outcome
        if state.kind == "out_of_memory":
            raise StageError(
                f"The pod of {asset} ran out of host memory. Raise the cluster file's memory_gb_per_gpu, now "
                f"{self.cluster.memory_gb_per_gpu}, or lower data.max_samples."
            )
        if self.inbox.error:
            raise self.inbox.error
        if state.exit_code != 0:
            said = last_lines(log) if (log := log_of(self.folder / "job.json")).exists() else f" {state.why}"
            raise StageError(f"The pod of {asset} ended with code {state.exit_code}.{said.rstrip()}")
        expected = () if self.stage.output == VERDICT else self.stage.output.paths  # A verdict is in the report.
        missing = [path for path in expected if not (self.job.staging / path).exists()]
        if missing or not outcome:
            raise StageError(
                f"The pod of {asset} exited 0 without leaving {missing[0] if missing else 'its report'}. "
                "Check that the image runs its command, and that volume_claim is the volume at mount_path here."
            )
        assert self.pod
        return replace(outcome, summary=outcome.summary | {"pod": pod_facts(self.pod)})


def _clear(api: Api, run: Path) -> None:
    """An earlier pod of this generation may still write its saves."""
    label, deadline = generation_label(run), time.monotonic() + api.cluster.lease_seconds
    for name in api.pods_of(label):
        api.delete(name)
    # On a node that is gone a pod stays listed, but by then its lease has ended it.
    while api.pods_of(label) and time.monotonic() < deadline:
        time.sleep(api.cluster.poll_seconds)


def _in_an_op(attempt: Attempt, run: Path) -> PodState:
    """Pipes needs an op's context. In a stage's own it would demand a result of every check, and some are skipped."""

    @op
    def pod(context: OpExecutionContext) -> PodState:
        context.log.disabled = True  # Pipes would advise on a silent pod, whose state tells more.
        return attempt.run(run, context)

    with build_op_context() as context:
        return cast(PodState, pod(context))


def run_in_pod(cluster: Cluster, stage: Stage, job: Job, run: Path) -> Outcome:
    api = Api(cluster, job.log)
    for number in range(cluster.max_restarts + 1):
        _clear(api, run)
        for folder in (job.staging, job.scratch):
            shutil.rmtree(folder)
            folder.mkdir()
        attempt = Attempt(api, stage, job, job.scratch.with_name(f"pod-{number}"))
        if (state := _in_an_op(attempt, run)).kind != "lost":
            return attempt.outcome(state)
        job.log(f"pod {attempt.name} was lost ({state.why})")
    raise StageError(
        f"The pod of {stage.name} was lost {cluster.max_restarts + 1} times, last as {state.why}. Run the same "
        "command again to go on from the last saved step; max_restarts sets how often that is done for you."
    )
