"""The logs that agents already have, each declared in a file of this folder. docs/logs.md describes them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from mindxtrain_assets.data.reading.keys import key_of, with_plain_keys
from mindxtrain_assets.data.reading.limits import check_depth
from mindxtrain_assets.data.reading.logs import api_calls, captured, langfuse, langsmith, litellm, otel
from mindxtrain_assets.data.reading.logs.call import LEAST_GOOD, Call, mapping
from mindxtrain_assets.recipe.data import Fields

FORMATS = (captured.FORMAT, otel.FORMAT, langsmith.FORMAT, litellm.FORMAT, langfuse.FORMAT, api_calls.FORMAT)
"""In the order in which they are tried."""


def names_a_log(keys: Collection[str]) -> bool:
    """Whether these are the columns of an export."""
    return {"run_type", "inputs"} <= {*keys} or {"call_type", "start_time"} <= {*keys}


def _may_be_logged(value: Any, fields: Fields) -> bool:
    return isinstance(value, dict) and value.keys() != {"messages"} and not fields.paths()


def records_in(value: Any, fields: Fields) -> list[Any]:
    """Those of a row that holds several, such as a batch of spans. Otherwise none."""
    row = mapping(value) if _may_be_logged(value, fields) else {}
    check_depth(row)
    return next((parts for each in FORMATS if row and (parts := each.parts(row))), [])


def call_in(value: Any, fields: Fields) -> Call | None:
    """None for a row that is no log's. `data.fields` overrules the formats."""
    if not _may_be_logged(value, fields):
        return None
    check_depth(value)
    ignored = set(map(key_of, fields.ignore))
    row = {key: each for key, each in with_plain_keys(value).items() if key not in ignored}
    call = next((call for each in FORMATS if (call := each.read(row))), None)
    if call and call.metadata.score is not None and call.metadata.score < LEAST_GOOD and "rejected" not in call.row:
        return replace(call, row=call.row | {"kto_tag": False})
    return call
