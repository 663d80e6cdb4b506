"""LiteLLM's StandardLoggingPayload, and the spend logs of its proxy."""

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.fields import Row
from mindxtrain_assets.data.reading.logs.call import FAILED, NO_CALL, Call, LogFormat, exchange, first, metadata

_CHATS = ("completion", "responses", "messages")


def _read(row: Row) -> Call | None:
    if not {"call_type", "start_time"} <= row.keys():
        return None
    about = metadata(
        time=row["start_time"],
        user=first(row, "end_user", "metadata.user_api_key_end_user_id", "model_parameters.user"),
        session=first(row, "session_id", "trace_id"),
        model=row.get("model"),
    )
    if first(row, "status", "metadata.status") == "failure" or row.get("error_str"):
        return Call(metadata=about, cause=FAILED)
    if not str(row["call_type"]).endswith(_CHATS):
        return Call(metadata=about, cause=NO_CALL)
    if not (
        asked := first(row, "proxy_server_request.body", "proxy_server_request", "messages")
    ) or "redacted-by-litellm" in str(asked):
        raise BadRow("LiteLLM logged no messages; switch its message logging on")
    return exchange(
        asked, row.get("response"), about, first(row, "model_parameters.tools"), first(row, "model_parameters.system")
    )


FORMAT = LogFormat(_read)
