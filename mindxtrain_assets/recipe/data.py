"""The `data` section."""

import re
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from mindxtrain_assets.recipe.sources import SOURCES, Source
from mindxtrain_assets.recipe.types import OPTIONAL, CodeReferences, Count, PathText, Public, Section, Share, Text

CID_SCHEME = re.compile(r"(cid|ipfs):/+")
Personal = Literal["email", "phone", "card", "account"]
PERSONAL = get_args(Personal)
if TYPE_CHECKING:
    SourceName = str
else:
    SourceName = Literal[*SOURCES]


class MinHash(Section):
    threshold: Share = 0.85
    """The least similarity of a duplicate."""


class SemDedup(Section):
    threshold: Share = 0.95
    """The least cosine of a duplicate."""
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Sentence Transformers model."""


class Dedupe(Section):
    minhash: MinHash | None = None
    """Removes near duplicates by wording."""
    semdedup: SemDedup | None = None
    """Removes them by meaning."""


class Shard(Section):
    num_shards: Count = 1
    """The fewest shard files."""


class Holdout(Section):
    share: float = Field(0.1, ge=0, le=0.5)
    """Of the prompts, in the permanent hold-out."""
    newest_cycle: bool = True
    """Also holds out prompts first seen in the newest cycle."""
    newest_prompts: Count | None = 32
    """The most of those, taken an agent's dream at a time. The rest of the cycle is trained on. Null holds out all."""
    cycle_gap_minutes: Count = 10
    """A longer gap between dream files starts a cycle."""
    validation_share: float = Field(0, ge=0, le=0.4)
    """Of the prompts, kept from training and from the gate, for [a search](research.md)."""


def _as_kinds(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    return {"true": PERSONAL, "false": (), "none": ()}.get(str(value).lower(), [value])


class LogFilter(Section):
    """A row that lacks what a key asks about is left out by `models`, `since`, `until` and `min_score`."""

    models: tuple[Text, ...] = ()
    """Only the answers of these. `*` stands for any text."""
    since: date | None = None
    """The first day, in UTC."""
    until: date | None = None
    """The last day."""
    min_score: float | None = None
    """Leaves out answers with a lower score."""
    without_users: tuple[Text, ...] = ()
    """Such as test accounts. The recipe is stored, so for a person use `audit forget --subject`."""
    without_sessions: tuple[Text, ...] = ()
    """Likewise."""


class Fields(Section):
    prompt: Text | tuple[Text, ...] | None = None
    """The column or dotted path of the question. Several are joined by blank lines."""
    answer: Text | None = None
    """That of the answer or label. Numbers, lists and objects train as JSON."""
    system: Text | None = None
    """That of the system prompt."""
    messages: Text | None = None
    """That of a list of turns."""
    tools: Text | None = None
    """That of a list of tools."""
    text: Text | None = None
    """That of plain text."""
    ignore: tuple[Text, ...] = ()
    """Keys to read as if they were not there."""
    guess: Annotated[bool, OPTIONAL] = False
    """Where no path is set and a row is no known conversation, takes the paths that `dataset check` would suggest."""
    redact: Annotated[tuple[Personal, ...], BeforeValidator(_as_kinds), OPTIONAL] = ()
    """What to [replace before anything is stored](logs.md#redaction). `true` is all four."""

    @model_validator(mode="after")
    def _name_one_form(self) -> Self:
        if self.prompt and self.messages:
            raise ValueError("set prompt or messages, not both.")
        if self.text and len(self.paths()) > 1:
            raise ValueError("plain text has no other part. For a question and its answer, set prompt, not text.")
        return self

    def paths(self) -> dict[str, tuple[str, ...]]:
        """Those that are set."""
        named = ((part, path) for part, path in self if path and part not in ("ignore", "guess", "redact"))
        return {part: (path,) if isinstance(path, str) else path for part, path in named}


NO_FIELDS = Fields()


class Data(Section):
    source: SourceName = "hf"
    """See [Data](data.md#sources)."""
    hf_id: str = ""
    """For `hf`: the dataset."""
    hf_config: Text | None = None
    """For `hf`: its configuration."""
    revision: Text | None = None
    """For `hf`: its branch, tag or commit."""
    split: str = "train"
    """For `hf`: its split."""
    cid: Text | None = None
    """For `lighthouse`. Without it, `path` or `hf_id` holds the CID."""
    gateway: Public | None = None
    """For `lighthouse`: the IPFS gateway."""
    path: PathText | None = None
    """For dreams and local files."""
    image_folder: PathText | None = None
    """Holds the image files that rows of `hf` or of local JSONL name."""
    streaming: bool = True
    """For `hf`: false downloads the whole split first."""
    packing: bool = True
    """False runs one row at a time, without prefix trees."""
    max_samples: Count | None = None
    """The most new rows to train on; hold-out and replay are not counted. With `hf`, the most rows to download."""
    seq_len: int = Field(4096, ge=64, le=1_048_576)
    """Longer conversations are set aside, never cut."""
    fields: Fields = NO_FIELDS
    filter: Annotated[LogFilter | None, OPTIONAL] = None
    """Chooses among [logged calls](logs.md#metadata)."""
    transforms: CodeReferences = ()
    """[Functions of your own](data.md#transforms) that change or leave out rows, each as `package.module:function`."""
    dedupe: Dedupe = Dedupe()
    shard: Shard = Shard()
    include_evolutions: bool = False
    """Also reads `*_evolutions.jsonl`."""
    eval_split: float | None = Field(None, ge=0.05, le=0.5)
    """The 1.x name for `holdout.share`; wins when set."""
    holdout: Holdout = Holdout()
    max_set_aside: Share = 0.2
    """The run stops when a larger share of rows is unreadable or holds a secret, or cannot be trained on. One row alone
    stops it only at 0."""
    secrets: Literal["set_aside", "keep"] = "set_aside"
    """What becomes of rows that hold one."""
    eval_overlap: Literal["set_aside", "keep"] = "set_aside"
    """What becomes of rows that quote an eval task."""
    noise: Annotated[Literal["list", "set_aside"] | None, OPTIONAL] = None
    """Looks for [labels and tool calls that contradict similar rows](data.md#noisy-rows) among the training rows."""
    max_rows_per_agent: Count | None = None
    """The most new rows of one agent to train on."""

    @model_validator(mode="after")
    def _source_is_located(self) -> Self:
        if self.declaration.if_unlocated and not self.location_key:
            raise ValueError(f"source {self.source} {self.declaration.if_unlocated}")
        return self

    @property
    def declaration(self) -> Source:
        return SOURCES[self.source]

    @property
    def location_key(self) -> str | None:
        """The key that says where the rows are."""
        return next((key for key in self.declaration.located_by if getattr(self, key)), None)

    @property
    def is_remote(self) -> bool:
        return bool(self.declaration.download_keys)

    @property
    def is_on_disk(self) -> bool:
        """Whether the rows are the files at `path`."""
        return self.location_key == "path" and not self.is_remote

    @property
    def content_id(self) -> str:
        return CID_SCHEME.sub("", self.cid or self.path or self.hf_id).rstrip("/")

    @property
    def described(self) -> str:
        return getattr(self, self.location_key) if self.location_key else f"the {self.source} source"

    def token_limit(self, context_tokens: int | None) -> int:
        return min(self.seq_len, context_tokens or self.seq_len)

    @property
    def holdout_share(self) -> float:
        return self.holdout.share if self.eval_split is None else self.eval_split
