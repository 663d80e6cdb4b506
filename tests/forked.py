"""`mindxtrain` in a process that a test can kill. It is forked from one that has done the imports."""

import multiprocessing
import os
import signal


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
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.preloaded"])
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
