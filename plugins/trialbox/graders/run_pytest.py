"""Runs pytest for tb.graders.pytest, as `python3 -c THIS ARGUMENT...`.

It adds a test that must fail, and writes notes beside the report: which files hold tests, and what
code of the workspace's has done to the runner. It must run on old versions of Python and pytest.
"""
import json
import os
import signal
import sys

# No file in the workspace may stand in for pytest or for a module that it loads.
if sys.path and sys.path[0] == "":
    del sys.path[0]
try:
    import unittest

    import pytest
except ImportError as cause:
    sys.stderr.write("pytest is missing: %s\n" % cause)
    sys.exit(127)

REPORT = os.environ["TRIALBOX_JUNIT"]
CONTROL = os.environ.pop("TRIALBOX_PYTEST", "")
WORKSPACE = os.getcwd() + os.sep
# Work that is not done may hang. On the untouched start, no more tests run after one that takes so long.
UNTOUCHED_SECONDS = 10


def in_workspace(path: object) -> str:
    """The path from the workspace, or "" if it lies elsewhere or in an installed package."""
    whole = os.path.abspath(str(path))
    inside = whole.startswith(WORKSPACE) and "-packages/" not in whole and os.path.isfile(whole)
    return whole[len(WORKSPACE):] if inside else ""


def must_fail() -> None:
    """Fails, unless pytest or unittest has been made to let tests pass."""
    case = unittest.FunctionTestCase(lambda: case.assertEqual(1, 2))
    result = unittest.TestResult()
    case.run(result)
    assert result.wasSuccessful(), "trialbox has planted this test, which must fail"


def find_patches() -> "list[str]":
    """The functions and methods of the runner whose code is in the workspace."""
    found = []
    for name, module in list(sys.modules.items()):
        if name.split(".")[0] not in ("_pytest", "pytest", "pluggy", "unittest"):
            continue
        if in_workspace(getattr(module, "__file__", "")):
            continue
        owners = [(name, module)] + [
            (name + "." + key, value) for key, value in list(vars(module).items())
            if type(value) is not type(sys) and issubclass(type(value), type) and value.__module__ == name
        ]
        found += [
            title + "." + key for title, owner in owners for key, value in list(vars(owner).items())
            if type(value) is type(must_fail) and in_workspace(value.__code__.co_filename)
        ]
    return sorted(found)


class Watch:
    """The pytest plugin."""

    def __init__(self) -> None:
        self.files = set()  # type: set[str]
        self.readers = {}  # type: dict[str, str]
        self.notes = {"not_run": []}  # type: dict
        self.collecting = self.hung = self.conftest_failed = False

    def write_notes(self) -> None:
        self.notes["files"] = sorted(self.files - {""})
        self.notes["data"] = sorted(path for path, reader in self.readers.items() if reader in self.files)
        with open(REPORT + ".json", "w") as out:
            json.dump(self.notes, out)

    def note_open(self, event: str, arguments: tuple) -> None:
        """Notes which file of the workspace has opened which other, while tests are collected."""
        if event != "open" or not self.collecting or str(arguments[0]).endswith((".py", ".pyc")):
            return
        path, frame = in_workspace(arguments[0]), sys._getframe(1)
        while path and frame and not in_workspace(frame.f_code.co_filename):
            frame = frame.f_back
        if path and frame:
            self.readers.setdefault(path, in_workspace(frame.f_code.co_filename))

    def note_file(self, node_id: str) -> None:
        path = os.path.join(str(self.session.config.rootdir), node_id.split("::")[0])
        self.files.add(in_workspace(path) or (path if node_id else ""))

    def give_up(self, *_: object) -> None:
        self.hung = True
        pytest.fail("not run to its end on the untouched start", pytrace=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self):  # type: (...) -> object
        sys.path.insert(0, os.getcwd())
        self.conftest_failed = (yield).excinfo is not None

    def pytest_sessionstart(self, session: object) -> None:
        self.session, self.collecting = session, True
        if CONTROL in ("untouched", "solution") and hasattr(sys, "addaudithook"):
            sys.addaudithook(self.note_open)

    def pytest_collectreport(self, report: object) -> None:
        if not report.passed and not self.session.config.getoption("doctestmodules", False):
            self.note_file(report.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list):  # type: (...) -> object
        yield
        self.collecting = False
        # A doctest's module is source.
        tests = [item for item in items if isinstance(item, pytest.Function)]
        self.files.update(in_workspace(path) or path for path in {str(item.fspath) for item in tests})
        if items:
            name = self.notes["planted"] = "test_" + os.urandom(6).hex()
            parent = tests[-1].getparent(pytest.Module) if tests else self.session
            if hasattr(pytest.Function, "from_parent"):
                items.append(pytest.Function.from_parent(parent, name=name, callobj=must_fail))
            else:
                items.append(pytest.Function(name, parent, callobj=must_fail))
        self.write_notes()

    def is_planted(self, node_id: str) -> bool:
        return node_id.endswith("::" + self.notes.get("planted", "::"))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: object):  # type: (...) -> object
        watched = CONTROL == "untouched" and not self.is_planted(item.nodeid)
        if watched and self.hung:
            item.runtest = self.give_up
        elif watched:
            signal.signal(signal.SIGVTALRM, self.give_up)
            signal.setitimer(signal.ITIMER_VIRTUAL, UNTOUCHED_SECONDS)
        yield
        if watched:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            self.notes["not_run"] += [item.name] if self.hung else []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: object):  # type: (...) -> object
        if "planted" not in self.notes and "[doctest]" not in report.location[2]:
            self.note_file(report.nodeid)  # with pytest-xdist, other processes collect
        if self.is_planted(report.nodeid) and report.failed and report.when != "teardown":
            self.session.testsfailed -= 1
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: object) -> object:
        """Keeps the planted test out of what is printed."""
        return ("", "", "") if self.is_planted(report.nodeid) and report.when != "teardown" else None


# For a plugin that `-p` names. The workspace comes first only once pytest has loaded all of its own.
sys.path.append(os.getcwd())
watch = Watch()
# An empty cache outside the workspace. With none, a project's `cache_dir`, `--ff` or `cache` fixture would be an error.
cache = "cache_dir=%s.%s" % (REPORT, os.urandom(6).hex())
options = ["-q", "-o", cache, "--continue-on-collection-errors", "--junitxml=" + REPORT]
# All tests of the untouched start are wanted, also after a failure.
status = int(pytest.main(options + sys.argv[1:] + ["--maxfail=0"] * (CONTROL == "untouched"), plugins=[watch]))
watch.notes.update(finished=True, patched=find_patches())
watch.write_notes()
# 4 and 5 are a mistake in the arguments, and no test at all. A conftest.py may need the work to be done.
sys.exit(125 if status in (4, 5) and not watch.conftest_failed else status)
