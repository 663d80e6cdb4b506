"""Tools and tool calls, in the one shape that chat templates expect: OpenAI's, with arguments as an object."""

import json
from typing import Any

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.keys import Account, is_harmless, key_names
from mindxtrain_assets.data.reading.limits import check_depth

_ARGUMENTS = ("arguments", "parameters", "args", "input")
_SCHEMA = ("input_schema", "inputSchema")


def decoded(value: Any, what: str) -> Any:
    """Parses JSON that is held as text, as some exports do even twice."""
    while isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise BadRow(f"{what} not JSON") from None
        check_depth(value)
    return value


def to_call(written: Any, where: str, account: Account) -> dict[str, Any]:
    call = account.open(written) if isinstance(written, dict) else {}
    function = account.open(inner) if isinstance(inner := call.pop("function", None), dict) else call
    if not isinstance(name := function.pop("name", None), str):
        raise BadRow(f"{where}: a tool call has no function name")
    given = [value for key in _ARGUMENTS for value in (function.pop(key, None), call.pop(key, None)) if value]
    arguments = decoded(given[0] if given else {}, f"{where}: a tool call's arguments are") or {}
    if len(given) > 1 or not isinstance(arguments, dict):
        raise BadRow(f"{where}: a tool call's arguments are not one JSON object")
    named = {"id": own} if (own := call.pop("call_id", None) or call.pop("id", None)) else {}
    if not given and (others := key_names(key for key, value in function.items() if value and not is_harmless(key))):
        raise BadRow(f"{where}: a tool call has {others}; name that key arguments")
    account.close(call | function, "messages.tool_calls.")
    return {**named, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool(written: Any, where: str) -> dict[str, Any]:
    tool = decoded(written, f"{where} holds text that is")
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow(f'{where} holds a tool without a name; write {{"name": …, "parameters": …}}')
    if function is tool:
        function = {key: value for key, value in tool.items() if (key, value) != ("type", "function")}
    function = {"parameters" if key in _SCHEMA else key: value for key, value in function.items()}
    if isinstance(function.get("parameters"), str):
        function["parameters"] = decoded(function["parameters"], f"{where}: a tool's parameters are")
    return {"type": "function", "function": function}


def to_tools(written: Any, where: str) -> list[dict[str, Any]]:
    if not isinstance(tools := decoded(written or [], f"{where} is text and") or [], list):
        raise BadRow(f"{where} is not a list")
    return [_tool(tool, where) for tool in tools]
