"""An MCP server on standard input and output. Its one tool tells a file's text and a variable."""
import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    with open("word", encoding="utf-8") as file:
        word = file.read().strip() + os.environ["ENDING"]
    result = {
        "initialize": dict(protocolVersion=request.get("params", {}).get("protocolVersion"),
                           capabilities=dict(tools={}, resources={}), serverInfo=dict(name="oracle", version="1")),
        "tools/list": dict(tools=[dict(name="ask", description="Tells the word.",
                                       inputSchema=dict(type="object", properties={}))]),
        "tools/call": dict(content=[dict(type="text", text=word)]),
        "resources/list": dict(resources=[]),
        "resources/read": dict(contents=[dict(uri="oracle:word", text=word)]),
    }.get(request["method"])
    answer = dict(result=result) if result else dict(error=dict(code=-32601, message="unknown"))
    print(json.dumps(dict(jsonrpc="2.0", id=request["id"]) | answer), flush=True)
