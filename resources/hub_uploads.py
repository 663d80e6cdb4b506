"""The Hugging Face Hub, with the user's token."""

import base64
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from mindxtrain_assets.core.errors import InputError, MindxtrainError, first_line
from mindxtrain_assets.core.private import Parcel, check_audience
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.receipt.published import RELEASE
from mindxtrain_assets.resources.http import ATTEMPTS, PASSING, Outage, ServiceError, retried, secret_from

T = TypeVar("T")
_TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACEHUB_API_TOKEN")


class Hub:
    def __init__(self, token: str | None = None) -> None:
        from huggingface_hub import HfApi, get_token

        found = secret_from("--token", token) or next(filter(None, map(secret_from, _TOKENS)), None)
        self.token = found or get_token()
        self.api = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None, token=self.token)

    def require_token(self) -> None:
        if not self.token:
            raise InputError("The Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")

    def ask(self, action: Callable[[], T], attempts: int = ATTEMPTS) -> T:
        def once() -> T:
            try:
                return action()
            except MindxtrainError:
                raise
            except Exception as error:  # The client passes on its HTTP library's errors as well as its own.
                cause = error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error
                status = getattr(getattr(cause, "response", None), "status_code", None)
                text = redact(str(error).replace(self.token or "\0", "[redacted]"))
                is_passing = status in PASSING if status else not isinstance(cause, ValueError | FileNotFoundError)
                fix = " Check the name, and that the token may do this." * (status in (401, 403, 404))
                message = f"The Hub: {first_line(Exception(text or type(error).__name__))}{fix}"
                raise (Outage if is_passing else ServiceError)(message, status) from None

        return retried(once, attempts)

    def url(self, repo: str, kind: str = "model") -> str:
        return f"{self.api.endpoint}/{'' if kind == 'model' else f'{kind}s/'}{repo}"

    def card(self, repo: str, revision: str | None) -> Path:
        """One attempt, as a release can do without."""
        return Path(self.ask(lambda: self.api.hf_hub_download(repo, "README.md", revision=revision), attempts=1))

    def create(self, repo: str, kind: str, parcel: Parcel, **more: Any) -> str:
        """Gives its whole name. One that exists is left as it is."""
        self.require_token()
        more |= {"repo_type": kind, "private": not parcel.may_be_public, "exist_ok": True}
        return str(self.ask(lambda: self.api.create_repo(repo, **more)).repo_id)

    def files(self, repo: str, kind: str = "model") -> list[str]:
        return self.ask(lambda: self.api.list_repo_files(repo, repo_type=kind))

    def last_release(self, repo: str, present: list[str]) -> dict[str, Any]:
        """What the release in the repository says of itself. Its signature is not checked."""
        if RELEASE in present:
            with tempfile.TemporaryDirectory() as folder, suppress(ValueError, KeyError, TypeError):
                path = Path(self.ask(lambda: self.api.hf_hub_download(repo, RELEASE, local_dir=folder)))
                return dict(json.loads(base64.b64decode(json.loads(path.read_bytes())["payload"]))["predicate"])
        return {}

    def commit(self, repo: str, kind: str, parcel: Parcel, message: str, remove: Iterable[str] = ()) -> str:
        """Files stream from disk. Those that the Hub has are not sent, and no change makes no commit."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        is_private = self.ask(lambda: self.api.repo_info(repo, repo_type=kind)).private
        check_audience(self.url(repo, kind), not is_private, parcel.may_be_public)

        def once() -> str:
            changes: list[Any] = list(map(CommitOperationDelete, remove))
            changes += starmap(CommitOperationAdd, parcel.files.items())
            return str(self.api.create_commit(repo, changes, commit_message=message, repo_type=kind).oid)

        return self.ask(once)

    def put_release(self, repo: str, parcel: Parcel, message: str) -> dict[str, Any]:
        """In one commit, which also removes what only the release before it had."""
        repo = self.create(repo, "model", parcel)
        present = self.files(repo)
        earlier = self.last_release(repo, present).get("files", ())
        stale = [name for name in present if name in earlier and name not in parcel.files]
        return {"repo": repo, "url": self.url(repo), "commit": self.commit(repo, "model", parcel, message, stale)}
