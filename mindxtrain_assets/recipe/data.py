"""The `data` section."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.types import Count, PathText, Public, Share, Text

CID_SCHEME = re.compile(r"(cid|ipfs):/+")


class MinHash(Frozen):
    threshold: Share = 0.85


class SemDedup(Frozen):
    threshold: Share = 0.95
    model: str = "sentence-transformers/all-MiniLM-L6-v2"


class Dedupe(Frozen):
    minhash: MinHash | None = None
    semdedup: SemDedup | None = None


class Shard(Frozen):
    num_shards: Count = 1


class Holdout(Frozen):
    share: float = Field(0.1, ge=0, le=0.5)
    newest_cycle: bool = True
    cycle_gap_minutes: Count = 10


class Data(Frozen):
    source: Literal["hf", "local", "lighthouse", "mindx_dreams", "synthetic"] = "hf"
    hf_id: str = ""
    hf_config: Text | None = None
    revision: Text | None = None
    split: str = "train"
    cid: Text | None = None
    gateway: Public | None = None
    path: PathText | None = None
    streaming: bool = True
    packing: bool = True
    max_samples: Count | None = None
    seq_len: int = Field(4096, ge=64, le=1_048_576)
    dedupe: Dedupe = Dedupe()
    shard: Shard = Shard()
    include_evolutions: bool = False
    eval_split: float | None = Field(None, ge=0.05, le=0.5)
    holdout: Holdout = Holdout()
    max_set_aside: Share = 0.2
    secrets: Literal["set_aside", "keep"] = "set_aside"
    eval_overlap: Literal["set_aside", "keep"] = "set_aside"
    max_rows_per_agent: Count | None = None

    @model_validator(mode="after")
    def _source_is_located(self) -> Self:
        if self.source == "hf" and not self.hf_id:
            raise ValueError("source hf needs data.hf_id. For files, set source: local and data.path.")
        if self.source in ("local", "mindx_dreams") and self.path is None:
            raise ValueError(f"source {self.source} needs data.path.")
        return self

    @property
    def is_remote(self) -> bool:
        return self.source in ("hf", "lighthouse")

    @property
    def content_id(self) -> str:
        """A 1.x recipe has no `cid` key, and may hold it in `path` or `hf_id`."""
        return CID_SCHEME.sub("", self.cid or self.path or self.hf_id).rstrip("/")

    @property
    def described(self) -> str:
        return {"hf": self.hf_id, "lighthouse": self.content_id}.get(self.source, str(self.path))

    def token_limit(self, context_tokens: int | None) -> int:
        return min(self.seq_len, context_tokens or self.seq_len)

    @property
    def holdout_share(self) -> float:
        return self.holdout.share if self.eval_split is None else self.eval_split
