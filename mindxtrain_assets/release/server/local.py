"""The program that `serve --to local` starts. Its key is in the environment."""

import argparse
import gc
import logging
import sys
import threading
from pathlib import Path
from typing import get_args

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.model.engine.plan import Dtype


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mindxtrain serve --to local", description=__doc__, allow_abbrev=False)
    parser.add_argument("base", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--name", required=True)
    parser.add_argument("--host", required=True)
    parser.add_argument("--port", type=_count, required=True)
    parser.add_argument("--max-model-len", type=_count, required=True)
    parser.add_argument("--device", default="cpu", help="cpu, or cuda:N")
    parser.add_argument("--dtype", choices=get_args(Dtype))
    parser.add_argument("--threads", type=_count)
    parser.add_argument("--cache-tokens", type=_count)
    parser.add_argument("--trust-remote-code", action="store_true")
    return parser


def main() -> None:
    given = vars(_parser().parse_args())
    name, host, port = (given.pop(key) for key in ("name", "host", "port"))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    from mindxtrain_assets.release.server.app import build_app
    from mindxtrain_assets.release.server.completions import Completions
    from mindxtrain_assets.release.server.engine import Settings, load_engine
    from mindxtrain_assets.release.server.listener import listen

    try:
        engine = load_engine(Settings(**given))
        app = build_app(name, Completions(name, engine).answer, host)
    except MindxtrainError as error:
        sys.exit(f"error: {error}")
    gc.freeze()

    def serve() -> None:
        try:
            listen(app, host, port)
        finally:
            engine.scheduler.close()

    # The model stays on this thread, whose OpenMP team and heap it already has. A signal ends the process at once.
    threading.Thread(target=serve, name="http", daemon=True).start()
    engine.scheduler.run()
    sys.exit("error: the server stopped listening.")


if __name__ == "__main__":
    main()
