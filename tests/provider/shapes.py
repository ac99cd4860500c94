#!/usr/bin/env python3
"""The forms that real providers give to requests and replies, and what the gateway must make of each.

  shapes.py script     prints the scripted provider's script
  shapes.py agents     prints a list of agents as JSON: one for each shape, which sends its requests
  shapes.py check GROUP RUN ROWS LOG
                       prints where a group's trials differ from what is expected, and fails if any does

A shape gives a route, a reply and perhaps requests. Any other key is expected of its trial: see `observe`.
"""
import json
import pathlib
import shlex
import sys
from typing import Any

Json = dict[str, Any]
ROUTES = dict(anthropic=("anthropic", "/v1/messages"), chat=("openai", "/v1/chat/completions"),
              responses=("openai", "/v1/responses"), compact=("openai", "/v1/responses/compact"),
              embeddings=("openai", "/v1/embeddings"), gemini=("gemini", "/v1beta/models/MODEL:generateContent"),
              gemini_count=("gemini", "/v1beta/models/MODEL:countTokens"),
              invoke=("bedrock", "/model/MODEL/invoke"),
              interactions=("gemini", "/v1beta/interactions"), cohere=("cohere", "/v2/chat"))
LINK = "https://example.org/a"


def shape(route: str, reply: Json | None = None, *requests: Json, model: str = "m", **expected: Any) -> Json:
    return dict(route=route, reply=reply, requests=requests or [{}], model=model, expected=expected)


def whole(status: int = 200, /, **body: Any) -> Json:
    return dict(status=status, body=[body])


def stream(*events: Json) -> Json:
    return dict(headers={"content-type": "text/event-stream"}, body=[f"data: {json.dumps(e)}\n\n" for e in events])


def said(usage: Json | None = None, reason: str = "stop", **message: Any) -> Json:
    return whole(choices=[dict(message=message, finish_reason=reason)], usage=usage)


def delta(index: int = 0, reason: str | None = None, **piece: Any) -> Json:
    return dict(choices=[dict(index=index, delta=piece, finish_reason=reason)])


def call(name: str, arguments: Any, **more: Any) -> Json:
    return dict(function=dict(name=name, arguments=arguments), **more)


def text(words: str) -> Json:
    return dict(type="text", text=words)


def error(status: int, message: str, **more: Any) -> Json:
    return whole(status, error=dict(message=message, **more))


def failed(code: str) -> Json:
    return stream(dict(type="response.failed", response=dict(status="failed", error=dict(code=code, message="No."))))


USED = dict(prompt_tokens=100, completion_tokens=10)
COMPACTED = dict(input_tokens=20, output_tokens=5, iterations=[
    dict(type="compaction", input_tokens=900, cache_creation_input_tokens=50, output_tokens=40),
    dict(type="message", input_tokens=20, output_tokens=5)])

# Tokens are input, cached, cache_write, output and reasoning. Input costs $1 a token, and output $10.
COUNTS = dict(
    compaction=shape("anthropic", whole(content=[], usage=COMPACTED), tokens=[970, 0, 50, 45, 0], cost=1420),
    compaction_streamed=shape("anthropic", stream(
        dict(type="message_start", message=dict(usage=dict(input_tokens=900, output_tokens=1))),
        dict(type="content_block_start", index=0, content_block=dict(type="compaction", content=None)),
        dict(type="content_block_delta", index=0, delta=dict(type="compaction_delta", content="So far.")),
        dict(type="message_delta", delta={}, usage=COMPACTED), dict(type="message_stop")),
        tokens=[970, 0, 50, 45, 0], steps=["message::So far."]),
    cache_known_late=shape("anthropic", stream(
        dict(type="message_start", message=dict(usage=dict(input_tokens=100))),
        dict(type="message_delta", usage=dict(input_tokens=30, cache_read_input_tokens=70, output_tokens=9,
                                              output_tokens_details=dict(thinking_tokens=4))),
        dict(type="message_stop")), tokens=[100, 70, 0, 9, 4]),
    cache_write=shape("responses", whole(output=[], usage=dict(
        input_tokens=100, output_tokens=10, input_tokens_details=dict(cached_tokens=20, cache_write_tokens=60))),
        tokens=[100, 20, 60, 10, 0]),
    thinking_in_total=shape("chat", said(USED | dict(total_tokens=150, num_cached_tokens=7)), tokens=[100, 7, 0, 50, 40]),
    groq_usage=shape("chat", stream(delta(reason="stop") | dict(x_groq=dict(usage=USED))), tokens=[100, 0, 0, 10, 0]),
    stated_cost=shape("chat", said(USED | dict(cost=0.25)), cost=0.25),
    stated_cost_own_key=shape("chat", said(USED | dict(cost=0.25, is_byok=True,
                                                       cost_details=dict(upstream_inference_cost=2))), cost=2.25),
    negative_cost=shape("chat", said(USED | dict(cost=-1)), cost=200),
    embeddings=shape("embeddings", whole(data=[], usage=dict(total_tokens=8)), tokens=[8, 0, 0, 0, 0], cost=8),
    count_in_header=shape("invoke", whole(embeddings=[]) | dict(headers={"x-amzn-bedrock-input-token-count": "4"}),
                          model="cohere.embed", tokens=[4, 0, 0, 0, 0]),
    embeddings_by_arn=shape("invoke", whole(embedding=[], inputTextTokenCount=5), model="arn:a", tokens=[5, 0, 0, 0, 0]),
)

STEPS = dict(
    content_list=shape("chat", said(content=[dict(type="thinking", thinking=[text("Hm.")]), text("Hi.")]),
                       steps=["reasoning::Hm.", "message::Hi."]),
    reasoning_keys=shape("chat", stream(
        delta(reasoning_content="", reasoning="a", reasoning_details=[dict(text="a")]), delta(reasoning_text="b"),
        delta(reasoning_details=[dict(summary="c")], reason="stop")), steps=["reasoning::abc"]),
    call_forms=shape("chat", said(function_call=dict(name="", arguments=""), tool_calls=[
        call("sh", dict(command="ls"), index=0), dict(type="custom", index=0, custom=dict(name="patch", input="+x"))]),
        steps=["tool_call:sh:ls", "tool_call:patch:+x"]),
    calls_without_index=shape("chat", stream(
        delta(tool_calls=[call("sh", '{"command"', id="")]), delta(tool_calls=[call("", ': "a"}')]),
        delta(tool_calls=[call("sh", '{"command": "b"}', id="")], reason="tool_calls")),
        steps=["tool_call:sh:a", "tool_call:sh:b"]),
    choices=shape("chat", stream(delta(0, content="O"), delta(1, content="Tw"), delta(0, "stop", content="ne"),
                                 delta(1, "length", content="o")),
                  steps=["message::Two", "message::One"], answer="One", ended="exit"),
    candidates=shape("gemini", whole(candidates=[dict(index=n, content=dict(parts=[dict(text=str(n))])) for n in (0, 1)]),
                     steps=["message::1", "message::0"], answer="0"),
    citations=shape("anthropic", whole(content=[text("It is "), text("so.")]), answer="It is so."),
    items=shape("responses", whole(output=[
        dict(type="apply_patch_call", operation=dict(diff="+x")), dict(type="computer_call", actions=[dict(x=1)]),
        dict(type="tool_search_call", arguments=dict(query="q"))]),
        steps=['tool_call:apply_patch_call:{"diff":"+x"}', 'tool_call:computer_call:[{"x":1}]',
               'tool_call:tool_search_call:{"query":"q"}']),
    results_between_calls=shape(
        "responses", whole(output=[dict(type="shell_call", call_id="a"), dict(type="computer_call", call_id="b")]), {},
        dict(input=[dict(type="shell_call"), dict(type="shell_call_output", call_id="a", output=[dict(stdout="out")]),
                    dict(type="computer_call"),
                    dict(type="computer_call_output", call_id="b", output=dict(type="computer_screenshot"))]),
        results=["shell_call:out", "computer_call:[computer_screenshot]"]),
    compacted_history=shape("compact", whole(object="response.compaction", output=[dict(content=[text("Old.")])]),
                            model="gpt-6", steps=[], added=[[]]),
    interactions=shape("interactions", stream(
        dict(event_type="step.start", index=0, step=dict(type="thought")),
        dict(event_type="step.delta", index=0, delta=dict(type="thought_summary", content=text("Hm."))),
        dict(event_type="step.start", index=1, step=dict(type="function_call", name="sh", arguments={})),
        dict(event_type="step.delta", index=1, delta=dict(arguments='{"command": "ls"}')),
        dict(event_type="interaction.completed", interaction=dict(status="requires_action", usage=dict(
            total_input_tokens=50, total_cached_tokens=5, total_output_tokens=3, total_thought_tokens=4)))),
        dict(input=dict(type="function_result", name="sh", result=dict(url=LINK))), tokens=[50, 5, 0, 7, 4],
        steps=[f'tool_result:sh:{{"url":"{LINK}"}}', "reasoning::Hm.", "tool_call:sh:ls"]),
    cohere=shape("cohere", stream(
        dict(type="tool-plan-delta", delta=dict(message=dict(tool_plan="Hm."))),
        dict(type="tool-call-start", delta=dict(message=dict(tool_calls=call("sh", "", id="a")))),
        dict(type="tool-call-delta", delta=dict(message=dict(tool_calls=call("", '{"command": "ls"}')))),
        dict(type="message-end", delta=dict(finish_reason="TOOL_CALL",
                                            usage=dict(billed_units=dict(input_tokens=9, output_tokens=2))))),
        steps=["reasoning::Hm.", "tool_call:sh:ls"], tokens=[9, 0, 0, 2, 0]),
)


def tools(*types: str) -> Json:
    return dict(tools=[dict(type=each) for each in types])


def content(*blocks: Json) -> Json:
    return dict(messages=[dict(role="user", content=blocks)])


def added_tool(kind: str) -> Json:
    return content(dict(type="tool_addition", tool=dict(type="tool_definition", definition=dict(type=kind))))


def codex_tool(kind: str) -> Json:
    tool = dict(type=kind, parameters=dict(default=dict(url=LINK)))
    return dict(input=[dict(type="additional_tools", tools=[dict(type="namespace", tools=[tool])])])


# In each, the requests that are served come first.
TOOLS = dict(
    anthropic_tools=shape(
        "anthropic", None, tools("wait_20261101", "browser_toolset_20260801"), added_tool("custom"),
        content(dict(type="tool_result", content=[dict(type="browser_state", tabs=[dict(url=LINK)])])),
        tools("web_fetch_20260318"), added_tool("web_search_20260318"), statuses=[200] * 3 + [403] * 2),
    chat_tools=shape(
        "chat", None, dict(tools=[dict(function=dict(name="sh"))]), dict(models=["m"]),
        content(dict(file=dict(file_data="aGk="))), dict(tools=[dict(googleSearch={})]), dict(models=["big"]),
        content(dict(document_url=LINK)), content(dict(file=dict(file_data=LINK))), dict(preset="web"),
        statuses=[200] * 3 + [403] * 5),
    responses_tools=shape("responses", None, codex_tool("function"), tools("clock"), codex_tool("web_search"),
                          dict(tools=dict(type="mcp")), statuses=[200] * 2 + [403] * 2),
    gemini_tools=shape(
        "gemini", None, dict(tools=dict(function_declarations=[])), dict(tools=[dict(computerUse={})], model="models/m"),
        dict(tools=dict(googleSearch={})), dict(model="big"), statuses=[200] * 2 + [403] * 2),
    gemini_nested=shape("gemini_count", None, dict(generateContentRequest=dict(contents=[])),
                        dict(generateContentRequest=dict(contents=[dict(parts=[dict(fileData=dict(fileUri=LINK))])])),
                        statuses=[200, 403]),
    interactions_tools=shape("interactions", whole(status="completed"), tools("function"), tools("url_context"),
                             dict(input=[dict(type="image", uri=LINK)]), dict(agent="research"),
                             statuses=[200] + [403] * 3),
)


def thinking(**config: Any) -> Json:
    return dict(generationConfig=dict(thinkingConfig=config))


ASKED = ["reasoning"]
ADDITIONS = dict(
    anthropic_asked=shape("anthropic", None, dict(max_tokens=9000), dict(thinking=dict(type="disabled")),
                          dict(thinking=dict(type="adaptive")), added=[[], [], ASKED]),
    responses_asked=shape("responses", None, {}, dict(reasoning=dict(effort="none")), dict(reasoning=dict(effort="low")),
                          model="gpt-4.1", added=[[], [], ASKED]),
    responses_unasked=shape("responses", model="gpt-6", added=[ASKED]),
    gemini_asked=shape("gemini", None, {}, thinking(thinkingBudget=512), model="gemini-3.1-flash-lite", added=[[], ASKED]),
    gemini_unasked=shape("gemini", None, thinking(thinkingBudget=0), {}, model="gemini-3.8-flash", added=[[], ASKED]),
    usage_withheld=shape("chat", None, dict(stream=True), tokens=[100, 0, 0, 20, 0], saw_usage=False),
    usage_asked=shape("chat", None, dict(stream=True, stream_options=dict(include_usage=True)), saw_usage=True),
    usage_refused=shape("chat", whole(422, detail=[dict(loc=["body", "stream_options"])]) | dict(once=True),
                        dict(stream=True), statuses=[200], added=[[]], sent=2, status="failed"),
)

ENDINGS = dict(
    refusal_field=shape("chat", said(content=None, refusal="No."), ended="refusal", answer="No."),
    refusal_block=shape("responses", whole(output=[dict(content=[dict(type="refusal", refusal="No.")])]), ended="refusal"),
    blocked_prompt=shape("gemini", whole(promptFeedback=dict(blockReason="OTHER")), ended="refusal"),
    filter_with_detail=shape("chat", said(reason="content_filter: SAFETY"), ended="refusal"),
    policy=shape("responses", failed("bio_policy"), ended="refusal", sent=1),
    moderated=shape("chat", error(403, "m requires moderation. Your input was flagged."), ended="refusal"),
    incomplete=shape("responses", whole(output=[], incomplete_details=dict(reason="max_output_tokens")), ended="length"),
    overflow=shape("chat", error(400, "Too long.", type="exceed_context_size_error"), ended="length", sent=1),
    overflow_by_words=shape("chat", error(400, "invalid params, context window exceeds limit"), ended="length", sent=1),
    quota_like_overflow=shape("chat", error(429, "Daily token limit reached.") | dict(once=True), statuses=[200], sent=2),
    shared_cache=shape("chat", error(500, "Context size has been exceeded.") | dict(once=True), statuses=[200], sent=2),
    bad_xml=shape("chat", error(500, "XML syntax error on line 3: element <parameter> closed by </function>"),
                  endings=["malformed_call"], sent=1),
    bad_json=shape("chat", stream(dict(error=dict(message="invalid character ']' after object key:value pair"))),
                   endings=["malformed_call"], sent=1),
    invalid_content=shape("chat", error(500, "The model produced invalid content."), endings=["malformed_call"], sent=1),
    overflow_upstream=shape("chat", error(400, "Failed.", metadata=dict(raw="prompt is too long")), ended="length"),
    routed_malformed=shape("chat", whole(choices=[dict(message={}, finish_reason="error", error=dict(code=502),
                                                       native_finish_reason="MALFORMED_FUNCTION_CALL")]),
                           status="failed", endings=["malformed_call"]),
    malformed_midway=shape("chat", stream(delta(reasoning="Hm."), dict(error=dict(code="tool_use_failed"))),
                           status="failed", endings=["malformed_call"], steps=["reasoning::Hm."]),
    # These follow a call that worked, so that a bad request is friction.
    bad_image=shape("responses", failed("image_too_large") | dict(second=True), {}, {}, status="failed", sent=2),
    quoted_words=shape("chat", error(400, "Unknown key: Your credit balance, insufficient_quota") | dict(second=True),
                       {}, {}, status="failed"),
    over_the_rate=shape("chat", error(429, "Request too large for m", code="rate_limit_exceeded") | dict(second=True),
                        {}, {}, status="failed", sent=2),
    bad_request_json=shape("chat", error(400, "unexpected end of JSON input") | dict(second=True), {}, {},
                           endings=["normal", None]),
    # A lost trial runs twice.
    key_budget=shape("chat", error(400, "Spent.", type="budget_exceeded") | dict(second=True), {}, {}, lost=1),
    disabled=shape("chat", error(400, "This organization has been disabled.") | dict(second=True), {}, {}, lost=1),
    no_credit_upstream=shape("chat", error(400, "Failed.", metadata=dict(raw=json.dumps(dict(
        error=dict(message="Your credit balance is too low."))))) | dict(second=True), {}, {}, lost=1),
    no_credit=shape("chat", error(429, "Pay.", code="insufficient_quota"), status="error", sent=2),
    no_credit_streamed=shape("responses", failed("credit_balance_exhausted"), status="error", sent=2),
    outage=shape("responses", failed("server_error"), status="error", sent=4),
)

GROUPS = dict(counts=COUNTS, steps=STEPS, tools=TOOLS, additions=ADDITIONS, endings=ENDINGS)
SHAPES = {name: each for group in GROUPS.values() for name, each in group.items()}


def turn(reply: Json | None) -> Json:
    reply = reply or {}
    faults = [reply] if "once" in reply else [None, reply] if "second" in reply else []
    return dict(text="Hi.", faults=faults, fault=None if faults else reply or None)


def agent(name: str, each: Json) -> Json:
    provider, path = ROUTES[each["route"]]
    named = {} if "MODEL" in path else dict(model=each["model"])
    url = "$TRIALBOX_ENDPOINT" + path.replace("MODEL", each["model"])
    bodies = [shlex.quote(json.dumps(named | request | dict(user=f"<{name}>"))) for request in each["requests"]]
    run = "".join(f"curl -s -w '%{{stderr}}%{{http_code}} ' {url} -d {body}\n" for body in bodies)
    return dict(id=name, provider=provider, models=[each["model"]], steps="gateway", run=run + "true")


def lines(path: pathlib.Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def observe(row: Json, folder: pathlib.Path, log: str) -> Json:
    steps = [":".join(step.get(key, "") for key in ("kind", "tool", "text")) for step in lines(folder / "steps.jsonl")]
    calls = [call for call in lines(folder / "calls.jsonl") if not call.get("control")]
    files = {name: (folder / name).read_text() if (folder / name).exists() else "" for name in ("answer", "stdout", "stderr")}
    return row | dict(
        tokens=[(row.get("tokens") or {}).get(key) for key in ("input", "cached", "cache_write", "output", "reasoning")],
        lost=len(row.get("lost_attempts") or []),
        steps=steps, results=[step.partition(":")[2] for step in steps if step.startswith("tool_result")],
        answer=files["answer"], statuses=[int(status) for status in files["stderr"].split()],
        saw_usage="prompt_tokens" in files["stdout"], added=[each.get("added", []) for each in calls],
        endings=[each["ending"] for each in calls], sent=sum(f"<{row['agent']}>" in line for line in log.splitlines()))


def check(group: str, run: str, rows_path: str, log_path: str) -> bool:
    rows = {row["agent"]: row for row in lines(pathlib.Path(rows_path))}
    log, agrees = pathlib.Path(log_path).read_text(), True
    for name, each in GROUPS[group].items():
        got = observe(rows[name], pathlib.Path(run, "trials", rows[name]["id"]), log)
        for key, value in (dict(status="failed") | each["expected"]).items():
            if got[key] != value:
                print(f"{name}: {key} should be {value!r}, but is {got[key]!r}")
                agrees = False
    return agrees


match sys.argv[1:]:
    case ["script"]:
        print(json.dumps({f"<{name}>": [turn(each["reply"])] for name, each in SHAPES.items()}))
    case ["agents"]:
        print(json.dumps([agent(name, each) for name, each in SHAPES.items()]))
    case ["check", *arguments]:
        sys.exit(not check(*arguments))
    case _:
        sys.exit(__doc__)
