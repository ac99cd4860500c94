"""An MCP server on standard input and output, whose one tool searches the manual."""
import json
import pathlib
import sys

SEARCH = {"name": "search", "description": "Finds paragraphs in the manual of the parcels SDK.",
          "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}}


def answer(method, params):
    if method == "initialize":
        return {"result": {"protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}},
                           "serverInfo": {"name": "manual", "version": "1"}}}
    if method == "tools/list":
        return {"result": {"tools": [SEARCH]}}
    if method == "tools/call":
        word = params["arguments"]["word"].lower()
        found = [part for part in pathlib.Path("parcels.md").read_text().split("\n\n") if word in part.lower()]
        return {"result": {"content": [{"type": "text", "text": "\n\n".join(found) or "Nothing found."}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params", {}))}
        print(json.dumps(reply), flush=True)
