"""schema-agrees.py SCHEMA: the schema and `trialbox policy check` give each policy one verdict.

Each policy is a full one with a single value replaced or removed.
"""

import json
import random
import subprocess
import sys

import jsonschema

TOTALS = {"trials": 8, "memory": "16G", "cpus": 8, "disk": "1T"}
FULL = {
    "version": 1, "location": "here", "retention": "30d", "store": "/a", "site": TOTALS,
    "shared": {"data": "/b"}, "ids": {"first": 2**30, "blocks": 9}, "cgroup": "/c", "jobs": ["/d"],
    "rules": [{
        "users": [0], "trial": {"memory": "1G", "cpus": 1, "pids": 9, "disk": "1G", "time": "1h"},
        "total": TOTALS, "pool": TOTALS, "root": True, "network": ["*"], "providers": ["*"],
        "shared": [], "store_size": "1G",
    }],
}
REMOVED = object()
ANYWHERE = [None, True, 7, -1, 1.5, "", "2G", "2h", "/x", [], [0], {}, {"x": 1}, {"comment": 1}]
SPELLINGS = {
    ("store",): ["/", "x", "/x/", "//x", "/x/../y", "/x/.", "/...", "/.x/y z"],
    ("site", "memory"): ["2", "2 gb", " 1.5GiB ", ".5m", "1.k", "2 bytes", "1e3K", "-1G", "1G1M", "1,5G"],
    ("retention",): ["2", "1h30m", "1 hour 2 MINS", "5ms", "2hrs", "1y", "1h.5m", "1s" * 5, "1s" * 6],
    ("ids", "blocks"): [1, 2, 4096, 4097],
    ("ids", "first"): [65535, 2**31],
    ("site", "cpus"): [0, 2.0, 2**48, 2**48 + 1],
    ("shared",): [{"a/b": "/x"}, {"..": "/x"}, {"": "/x"}, {"a b": "/x"}],
    ("rules",): [[{"groups": [0]}] * 256, [{"groups": [0]}] * 257],
}


def places(value, path=()):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield path + (key,)
            yield from places(value[key], path + (key,))


def changed(path, value):
    policy = parent = json.loads(json.dumps(FULL))
    for key in path[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return policy


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        schema = json.load(file)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    choose = random.Random(1)
    policies = [changed(path, value) for path, values in SPELLINGS.items() for value in values]
    for path in places(FULL):
        policies += [changed(path, value) for value in [REMOVED, *choose.sample(ANYWHERE, 3)]]
    verdicts = []
    for policy in policies:
        check = subprocess.run(["trialbox", "policy", "check", "/dev/stdin"], check=False,
                               input=json.dumps(policy), text=True, capture_output=True)
        if check.returncode != (0 if validator.is_valid(policy) else 1):
            sys.exit(f"the schema disagrees: {check.stdout}{check.stderr}{json.dumps(policy)}")
        verdicts.append(check.returncode)
    assert min(verdicts.count(0), verdicts.count(1)) > 50


main()
