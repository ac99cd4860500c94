#!/usr/bin/env python3
"""A stand-in for a model. It looks for the unit of weight in docs and MCP servers, or else guesses."""
import json
import os
import pathlib
import re
import subprocess
import sys

import parcels


def step(kind, text, **more):
    with open(os.environ["TRIALBOX_STEPS"], "a", encoding="utf-8") as steps:
        print(json.dumps({"kind": kind, "text": text, **more}), file=steps)


def search(name, command, word):
    step("tool_call", word, tool=f"mcp__{name}__search")
    requests = [{"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}},
                {"method": "notifications/initialized"},
                {"id": 2, "method": "tools/call", "params": {"name": "search", "arguments": {"word": word}}}]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **request}) + "\n" for request in requests)
    last = subprocess.check_output([command], input=lines, text=True).splitlines()[-1]
    text = json.loads(last)["result"]["content"][0]["text"]
    step("tool_result", text)
    return text


known = "".join(page.read_text() for page in pathlib.Path().glob("docs/*.md"))
if "TRIALBOX_MCP" in os.environ:
    servers = json.loads(pathlib.Path(os.environ["TRIALBOX_MCP"]).read_text())["mcpServers"]
    known += "".join(search(name, server["command"], "weight") for name, server in servers.items())

kilograms, city = re.search(r"([\d.]+) kg to (\w+)", sys.stdin.read()).groups()
in_grams = "in grams" in known
step("reasoning", "The manual says grams." if in_grams else "Nothing gives the unit, so I guess kilograms.")
parcels.book(city, float(kilograms) * (1000 if in_grams else 1))
step("message", "Booked.")
