"""The Hugging Face Hub, with the user's token."""

import base64
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from mindxtrain_assets.clients.http import ATTEMPTS, ServiceError, secret_from
from mindxtrain_assets.clients.hub import ask_hub
from mindxtrain_assets.clients.upload import Upload, check_audience
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.provenance.receipt.published import RELEASE, WEIGHTS

T = TypeVar("T")
_OF_1X = re.compile(
    rf"{WEIGHTS}|[\w.]+\.index\.json|(\w+_)?config\.json|(tokenizer|vocab|added_tokens|special_tokens_map)\.json"
    r"|tokenizer\.model|merges\.txt|chat_template\.jinja|training_args\.bin|train\.log|Modelfile"
)


def _left_by_1x(repo: str, others: list[str]) -> list[str]:
    """Which of a repository's other files to remove. A loader could take any weights among them for the release's."""
    if {"adapter/adapter_config.json", "train.log"} & set(others):
        return [name for name in others if name.startswith("adapter/") or _OF_1X.fullmatch(name)]
    if weights := [name for name in others if re.fullmatch(WEIGHTS, name)]:
        raise InputError(
            f"Nothing was sent: {repo} holds {some(weights)}, which could be loaded in place of this release. "
            "Delete that there, or name another repository."
        )
    return []


class HubAccount:
    """Creates repositories and commits to them. `pipeline.hub.Hub` is the one that downloads base models."""

    def __init__(self, token: str | None = None) -> None:
        from huggingface_hub import HfApi, get_token

        self.token = secret_from("--token", token) or secret_from("HF_TOKEN") or get_token()
        self.api = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None, token=self.token)

    def require_token(self) -> None:
        if not self.token:
            raise InputError("The Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")

    def ask(self, action: Callable[[], T], attempts: int = ATTEMPTS) -> T:
        try:
            return ask_hub(action, self.token, attempts)
        except ServiceError as error:
            if error.status in (401, 403, 404):
                raise ServiceError(f"{error}. Check the name, and that the token may do this.", error.status) from None
            raise

    def url(self, repo: str, kind: str = "model") -> str:
        return f"{self.api.endpoint}/{'' if kind == 'model' else f'{kind}s/'}{repo}"

    def card(self, repo: str, revision: str | None) -> Path:
        """One attempt, as a release can do without."""
        return Path(self.ask(lambda: self.api.hf_hub_download(repo, "README.md", revision=revision), attempts=1))

    def create(self, repo: str, kind: str, upload: Upload, **more: Any) -> str:
        """Gives its whole name. One that exists is left as it is."""
        self.require_token()
        more |= {"repo_type": kind, "private": not upload.may_be_public, "exist_ok": True}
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

    def commit(self, repo: str, kind: str, upload: Upload, message: str, remove: Iterable[str] = ()) -> str:
        """Files stream from disk. Those that the Hub has are not sent, and no change makes no commit."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        is_private = self.ask(lambda: self.api.repo_info(repo, repo_type=kind)).private
        check_audience(self.url(repo, kind), not is_private, upload.may_be_public)

        def once() -> str:
            changes: list[Any] = list(map(CommitOperationDelete, remove))
            changes += starmap(CommitOperationAdd, upload.files.items())
            return str(self.api.create_commit(repo, changes, commit_message=message, repo_type=kind).oid)

        return self.ask(once)

    def put_release(self, repo: str, upload: Upload, message: str) -> dict[str, Any]:
        """In one commit, which also removes what only the release before it had, be that one of 1.x."""
        repo = self.create(repo, "model", upload)
        present = self.files(repo)
        earlier = self.last_release(repo, present).get("files", ())
        others = [name for name in present if name not in upload.files]
        stale = [name for name in others if name in earlier]
        stale += _left_by_1x(repo, [name for name in others if name not in earlier])
        return {"repo": repo, "url": self.url(repo), "commit": self.commit(repo, "model", upload, message, stale)}
