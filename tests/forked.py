"""`mindxtrain` in a process that a test can kill. It is forked from one that has done the imports."""

import multiprocessing
import os
import signal

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.files import append_line, read_jsonl
from mindxtrain_assets.pipeline.remote import Inbox, carry_out, write_job


def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    return context


def _rank(asked, environment):
    os.environ.update(environment)
    messages = asked.with_name(f"rank-{environment['RANK']}.jsonl")
    os._exit(carry_out(asked, lambda message: append_line(messages, message)))


def train_together(job, processes):
    """Real ranks on gloo, as under torchrun, whose processes would each spend 10 s on imports."""
    write_job(asked := job.scratch / "ranks.json", "mindxtrain_assets.stages.checkpoint.session:as_a_rank", job)
    shared = dict(os.environ, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), GLOO_SOCKET_IFNAME="lo")
    shared |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(processes))
    environments = [shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) for rank in range(processes)]
    ranks, inbox = [_context().Process(target=_rank, args=(asked, each)) for each in environments], Inbox(job)
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    for message in read_jsonl(asked.with_name("rank-0.jsonl")):
        inbox.take(message)
    assert [rank.exitcode for rank in ranks] == [0] * processes, inbox.error
    return inbox.outcome


def _run(arguments, environment, errors):
    from mindxtrain_assets.cli.app import main

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors.fileno(), 2)
    main(arguments)


class Forked:
    def __init__(self, cli, *arguments):
        context = _context()
        ours, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_run, args=(list(map(str, arguments)), dict(cli.environment), theirs))
        self.process.start()
        self.pid, self.stderr = self.process.pid, os.fdopen(os.dup(ours.fileno()))
        ours.close()
        theirs.close()

    def says(self, text):
        """Reads on until it does."""
        return any(text in line for line in self.stderr)

    def finish(self):
        """Its exit code, and the rest of what it said."""
        with self.stderr:
            said = self.stderr.read()
        self.process.join()
        return self.process.exitcode, said

    def kill(self, with_children=True):
        (os.killpg if with_children else os.kill)(self.pid, signal.SIGKILL)
        self.process.join()
        self.stderr.close()
