"""Tools for a chat template that has none, spelled as Hermes and Qwen spell them, so that servers can read the calls.

The prelude stands before the model's own template. It rewrites the tools, calls and results as the text of ordinary
turns, and so leaves a conversation without any as it is.
"""

from typing import Any

from mindxtrain_assets.data.conversation import Conversation

PRELUDE = r"""{%- set tooling = namespace(turns=[], offer='', text='') -%}
{%- if tools -%}
  {%- set tooling.offer = 'You may call these tools:\n<tools>\n' -%}
  {%- for tool in tools -%}
    {%- set tooling.offer = tooling.offer + (tool | tojson) + '\n' -%}
  {%- endfor -%}
  {%- set tooling.offer = tooling.offer + '</tools>\nWrite each call so:\n' -%}
  {%- set tooling.offer = tooling.offer + '<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>\n\n' -%}
{%- endif -%}
{%- for turn in messages -%}
  {%- if turn['role'] == 'tool' -%}
    {%- set tooling.text = tooling.text + '<tool_response>\n' + (turn['content'] or '') + '\n</tool_response>' -%}
    {%- if not loop.last and messages[loop.index]['role'] == 'tool' -%}
      {%- set tooling.text = tooling.text + '\n' -%}
    {%- else -%}
      {%- set tooling.turns = tooling.turns + [{'role': 'user', 'content': tooling.offer + tooling.text}] -%}
      {%- set tooling.text = '' -%}
      {%- set tooling.offer = '' -%}
    {%- endif -%}
  {%- elif turn['tool_calls'] or tooling.offer -%}
    {%- set tooling.text = turn['content'] or '' -%}
    {%- for call in turn['tool_calls'] or [] -%}
      {%- set given = call['function']['arguments'] -%}
      {%- set tooling.text = tooling.text + ('\n' if tooling.text else '') + '<tool_call>\n{"name": ' -%}
      {%- set tooling.text = tooling.text + (call['function']['name'] | tojson) + ', "arguments": ' -%}
      {%- set tooling.text = tooling.text + (given if given is string else (given | tojson)) + '}\n</tool_call>' -%}
    {%- endfor -%}
    {%- set tooling.turns = tooling.turns + [{'role': turn['role'], 'content': tooling.offer + tooling.text}] -%}
    {%- set tooling.text = '' -%}
    {%- set tooling.offer = '' -%}
  {%- else -%}
    {%- set tooling.turns = tooling.turns + [turn] -%}
  {%- endif -%}
{%- endfor -%}
{%- set messages = tooling.turns -%}
{%- set tools = none %}
"""


def has_prelude(template: Any) -> bool:
    return isinstance(template, str) and template.startswith(PRELUDE)


def uses_tools(conversation: Conversation) -> bool:
    turns = conversation["messages"]
    return bool(conversation.get("tools")) or any(turn["role"] == "tool" or "tool_calls" in turn for turn in turns)
