"""One call as each program logs it. The samples follow each format's documentation."""

import csv
import json

import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.recipe.data import Fields
from tests.support import holding, sets, write_rows

FIND = {"name": "find", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
TOOLS, ASKED = [{"type": "function", "function": FIND}], {"role": "user", "content": "Eat in Oslo?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"city": "Oslo"}'}}
TURNS = [
    {"role": "system", "content": "Be brief."},
    ASKED,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Maaemo"},
]
ANSWER, WHEN, SECONDS = {"role": "assistant", "content": "Try Maaemo."}, "2026-12-01T10:00:00", 1796119200
REPLY = {"object": "chat.completion", "model": "m", "choices": [{"message": ANSWER, "finish_reason": "stop"}]}
BODY = {"model": "m", "messages": TURNS, "tools": TOOLS, "temperature": 0, "response_format": {"type": "text"}}


def langchain(kind, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": kwargs}


def span(**more):
    turns = [
        {"role": "user", "parts": [{"type": "text", "content": ASKED["content"]}]},
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": {"city": "Oslo"}}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Maaemo"}]},
    ]
    said = [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER["content"]}], "finish_reason": "stop"}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": "s",
        "user.id": "u",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **FIND}]),
        "gen_ai.input.messages": json.dumps(turns),
        "gen_ai.output.messages": json.dumps(said),
    } | more.pop("attributes", {})
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "t", "spanId": "1", "startTimeUnixNano": f"{SECONDS}000000000", "attributes": listed} | more


def otlp(*spans):
    return {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": [{"spans": spans}]}]}


WHO = {"user_id": "u", "session_id": "s"}
LOGS = {
    "openai": {"timestamp": f"{WHEN}Z", "session_id": "s", "request": BODY | {"user": "u"}, "response": REPLY},
    "batch": {"created": SECONDS, **WHO, "request": {"body": BODY}, "response": {"status_code": 200, "body": REPLY}},
    "responses": {
        **WHO,
        "request": {
            "instructions": "Be brief.",
            "tools": [{"type": "function", **FIND}],
            "input": [
                ASKED,
                {"type": "function_call", "call_id": "c1", **CALL["function"]},
                {"type": "function_call_output", "call_id": "c1", "output": "Maaemo"},
            ],
        },
        "response": {
            "object": "response",
            "model": "m",
            "status": "completed",
            "created_at": SECONDS,
            "output": [
                {"type": "reasoning", "id": "r", "summary": []},
                {
                    "type": "message",
                    "role": "assistant",
                    "content": [{"type": "output_text", "text": ANSWER["content"]}],
                },
            ],
        },
    },
    "anthropic": {
        "time": "2026-12-01 11:00:00+01:00",
        "request": {
            "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "metadata": WHO,
            "tools": [{"name": "find", "input_schema": FIND["parameters"]}],
            "messages": [
                ASKED,
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"city": "Oslo"}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Maaemo"}]},
            ],
        },
        "response": {
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text", "text": ANSWER["content"]}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 9},
        },
    },
    "otel": otlp(span()),
    "langfuse": {
        "type": "GENERATION",
        "traceId": "t",
        "startTime": WHEN,
        "model": "m",
        **WHO,
        "input": BODY,
        "output": ANSWER,
    },
    "langsmith": {
        "run_type": "llm",
        "start_time": WHEN,
        "session_id": "the project",
        "extra": {
            "metadata": {"ls_model_name": "m", "user_id": "u", "thread_id": "s"},
            "invocation_params": {"tools": TOOLS},
        },
        "inputs": {
            "messages": [
                [
                    langchain("SystemMessage", content="Be brief."),
                    langchain("HumanMessage", content=ASKED["content"]),
                    langchain(
                        "AIMessage",
                        content="",
                        tool_calls=[{"name": "find", "args": {"city": "Oslo"}, "id": "c1", "type": "tool_call"}],
                    ),
                    langchain("ToolMessage", content="Maaemo", tool_call_id="c1"),
                ]
            ]
        },
        "outputs": {"generations": [[{"text": "", "message": langchain("AIMessage", content=ANSWER["content"])}]]},
    },
    "litellm": {
        "call_type": "acompletion",
        "status": "success",
        "startTime": SECONDS + 0.5,
        "model": "m",
        "end_user": "u",
        "trace_id": "s",
        "response_cost": 0.1,
        "messages": TURNS,
        "model_parameters": {"tools": TOOLS},
        "response": REPLY,
    },
}
LOGS["langsmith around openai"] = LOGS["langsmith"] | {"inputs": BODY, "outputs": REPLY}
FAILED = [
    LOGS["openai"] | {"response": {"error": {"message": "Overloaded"}}},
    LOGS["openai"] | {"response": None, "status_code": 500},
    LOGS["anthropic"] | {"response": LOGS["anthropic"]["response"] | {"stop_reason": "max_tokens"}},
    otlp(span(status={"code": 2})),
    LOGS["langfuse"] | {"level": "ERROR"},
    LOGS["langsmith"] | {"error": "Timeout"},
    LOGS["litellm"] | {"status": "failure"},
]


@pytest.mark.parametrize("name", LOGS)
def test_every_format_gives_the_same_row_and_metadata(name, tmp_path):
    context = [turn | {"weight": 0} if turn["role"] == "assistant" else turn for turn in TURNS]
    (plain,) = read_rows(write_rows(tmp_path / "plain.jsonl", [{"messages": [*context, ANSWER], "tools": TOOLS}]))
    paths = [write_rows(tmp_path / "log.jsonl", [LOGS[name]])]
    if name in ("langfuse", "langsmith", "litellm"):
        with (table := tmp_path / "log.csv").open("w", newline="") as file:
            cells = [value if isinstance(value, str) else json.dumps(value) for value in LOGS[name].values()]
            csv.writer(file).writerows([LOGS[name], cells])
        paths.append(table)
    for (read,) in map(read_rows, paths):
        assert (read.reason, read.conversation, read.unused) == (None, plain.conversation, ())
        assert read.metadata.to_dict() == {"time": WHEN, "user": "u", "session": "s", "model": "m"}


def test_failed_calls_and_other_spans_are_counted_and_a_low_score_is_undesirable(tmp_path):
    others = [
        otlp(span(attributes={"gen_ai.operation.name": "execute_tool"}), span()),
        LOGS["langfuse"] | {"type": "SPAN"},
    ]
    scored = [LOGS["langfuse"] | {"scores": [{"name": "thumbs", "value": value}]} for value in (0, 1)]
    reads = list(read_rows(write_rows(tmp_path / "log.jsonl", [*FAILED, *others, *scored])))
    assert [read.cause for read in reads] == ["failed call"] * 7 + ["no model call", None, "no model call", None, None]
    assert [read.conversation.get("label") for read in reads[-2:]] == [False, None]


def test_a_response_gets_the_turns_of_the_one_that_it_continues(tmp_path):
    def response(name, asked, **more):
        said = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": name}]}]
        return {"request": {"input": asked, **more}, "response": {"object": "response", "id": name, "output": said}}

    rows = [
        response("A", "a"),
        response("B", "b", previous_response_id="A"),
        response("C", "c", previous_response_id="X"),
    ]
    _, second, third = read_rows(write_rows(tmp_path / "log.jsonl", rows))
    turns = [(turn["content"], turn.get("weight")) for turn in second.conversation["messages"]]
    assert turns == [("a", None), ("A", 0), ("b", None), ("B", None)] and "not above it" in third.reason


def call(session, turn, **more):
    """The application sends only the last question, so nothing but the session ties the calls together."""
    asked, said = {"role": "user", "content": f"{session} asks {turn}"}, {"role": "assistant", "content": f"{turn}!"}
    facts = {"type": "GENERATION", "startTime": f"2026-12-0{turn + 1}T10:00:00Z", "sessionId": session, "model": "m"}
    return facts | {"userId": f"user of {session}", "input": [asked], "output": said} | more


def test_a_session_is_on_one_side_and_metadata_filters_and_erases(fleet, tmp_path):
    rows = [call(f"s{n}", turn) for n in range(20) for turn in range(3)] + [call("old", 0, model="x"), *FAILED * 4]
    whole = [ASKED, ANSWER, {"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Enjoy."}]
    rows += [{"model": "m", "messages": whole[:end]} for end in (2, 4)]
    log = write_rows(tmp_path / "logs" / "log.jsonl", rows)
    assert fleet("audit", "forget", "--subject", "user=user of s7", "--yes").code == 0
    changes = sets(meta__project="logs", data__filter__models="[m]", data__holdout__share=0.4)
    made = fleet.make("logs", "--until", "dream_corpus", *changes, data=log).json
    assert made["rows"]["set_aside"] == {"continued": 1, "failed call": 28, "filtered": 1, "tombstoned": 3}
    sides = [list(read_jsonl(fleet.run_folder("logs") / "corpus" / f"{side}.jsonl")) for side in ("train", "holdout")]
    trained, held = ({row["messages"][0]["content"].split()[0] for row in side} for side in sides)
    assert trained and held and trained.isdisjoint(held)
    assert {row["first_seen"] for row in sides[0]} >= {f"2026-12-0{day}T10:00:00" for day in (1, 2, 3)}
    assert fleet("dataset", "check", log, "--json").json["would_stop_a_run"] == []


PERSONAL = ("ann@example.org", "+1 415 555 2671", "4111 1111 1111 1111", "DE89370400440532013000", "123456789012")


@pytest.mark.slow
def test_redaction_leaves_nothing_personal_in_the_home_and_erasure_still_finds_the_person(fleet, tmp_path):
    said = "Mail {}, ring {}, card {}, IBAN {}, account {}. Order 98765 of 2026-12-01.".format(*PERSONAL)
    paying = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "pay", "arguments": json.dumps({"id": PERSONAL[2]})}}],
    }
    rows = [
        call("a", 0, input=said, userId=PERSONAL[0]),
        call("b", 0, output=paying),
        *(call(f"s{n}", 0) for n in range(9)),
    ]
    log = write_rows(tmp_path / "logs" / "log.jsonl", rows)
    with log.open("a") as file:
        file.write(f'\n{{"torn": "{PERSONAL[0]}\n')
    first = next(read_rows(log, fields=Fields(redact=True)))
    shown = "Mail <EMAIL>, ring <PHONE>, card <CARD>, IBAN <ACCOUNT>, account <ACCOUNT>. Order 98765 of 2026-12-01."
    assert first.conversation["messages"][0]["content"] == shown
    changes = sets(meta__project="logs", data__fields__redact="true", data__holdout__share=0)
    assert fleet.make("logs", "--until", "dream_corpus", *changes, data=log).json["rows"]["set_aside"] == {
        "unreadable": 1
    }
    assert [text for text in PERSONAL if holding(fleet.home, text)] == [] and holding(fleet.home, "Order 98765")
    log.unlink()
    erased = fleet("audit", "forget", "--subject", f"user={PERSONAL[0]}", "--purge", "--yes", "--json").json
    assert erased["row_ids"] == [first.row_id] and not holding(fleet.home, "Order 98765")
