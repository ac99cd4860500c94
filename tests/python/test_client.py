"""The Python client, against the real server. tests/python.t runs this here and over ssh, which $ON names."""
import asyncio
import gc
import http.client
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import trialbox

ON = os.environ.get("ON")
SMALL = {"on": ON, "memory": "256M", "disk": "64M"}
# Prints how many programs of that name are running.
COUNT = "cat /proc/[0-9]*/comm 2>/dev/null | grep -cx {}"


@pytest.fixture
def box():
    with trialbox.Sandbox(**SMALL) as box:
        yield box


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count(box, program):
    return int(box.exec(COUNT.format(program)).stdout)


def test_a_command_has_its_words_input_folder_and_variables(box):
    done = box.exec(["sh", "-c", 'cat; pwd; echo "$A $0" >&2; exit 3', "$x y"], input=b"\xff\0", cwd="/tmp", env={"A": "é"})
    assert done == trialbox.Completed(3, b"\xff\0/tmp\n", "é $x y\n".encode())
    assert box.exec("cat; pwd").stdout == box.workdir.encode() + b"\n"
    assert box.exec(["nowhere"]).returncode == 127


def test_much_input_and_output_pass_at_once(box):
    data, pieces = os.urandom(5 << 20), []
    assert box.exec(["cat"], input=data, on_stdout=pieces.append).stdout == b""
    assert len(pieces) > 1 and b"".join(pieces) == data
    assert box.exec(["true"], input=data).returncode == 0


def test_a_command_waits_for_a_caller_that_takes_no_more_of_its_output(box):
    sizes = []

    def take(piece):
        if not sizes:
            box.exec("head -c 30000000 /dev/zero", on_stdout=id)
            assert box.exec("test -e done").returncode == 1
        sizes.append(len(piece))

    box.exec("head -c 10000000 /dev/zero; touch done", on_stdout=take)
    assert sum(sizes) == 10000000


def test_a_timeout_ends_the_children_of_that_command_alone(box):
    box.exec("tail -f /dev/null &")
    with pytest.raises(trialbox.Timeout) as caught:
        box.exec("echo before; setsid sleep 99 & sleep 99", timeout=0.5)
    assert caught.value.stdout == b"before\n"
    assert (count(box, "sleep"), count(box, "tail")) == (0, 1)


def test_a_flood_and_ctrl_c_end_the_command(box):
    with pytest.raises(trialbox.OutputTooLarge):
        box.exec(["yes"], max_output=1 << 20)
    with pytest.raises(KeyboardInterrupt):
        box.exec("echo up; sleep 99", on_stdout=lambda _: signal.raise_signal(signal.SIGINT))
    eventually(lambda: count(box, "yes") + count(box, "sleep") == 0)


def test_commands_run_side_by_side(box):
    box.exec("mkfifo pipe")
    with ThreadPoolExecutor() as threads:
        reader = threads.submit(box.exec, "cat pipe")
        box.exec("echo met >pipe")
        assert reader.result().stdout == b"met\n"


def test_files_fail_as_they_do_outside(box):
    data = os.urandom(3 << 20)
    box.write("new/file", data)
    assert box.read("new/file") == data
    for error, call in [(FileNotFoundError, lambda: box.read("none")), (IsADirectoryError, lambda: box.read("new")),
                        (PermissionError, lambda: box.write("/etc/passwd", "x")),
                        (trialbox.OutputTooLarge, lambda: box.read("new/file", max_size=5))]:
        with pytest.raises(error):
            call()


def test_a_folder_goes_in_and_comes_out(box, tmp_path):
    (tmp_path / "in/empty").mkdir(parents=True)
    (tmp_path / "in/é run").write_bytes(data := os.urandom(1 << 20))
    (tmp_path / "in/é run").chmod(0o755)
    (tmp_path / "in/link").symlink_to("/etc/passwd")
    box.copy_in(tmp_path / "in", "there")
    box.copy_out("there", out := tmp_path / "out")
    assert sorted(os.listdir(out)) == ["empty", "link", "é run"] and os.readlink(out / "link") == "/etc/passwd"
    assert (out / "é run").read_bytes() == data and os.access(out / "é run", os.X_OK)
    with pytest.raises(FileExistsError):
        box.copy_out("there/é run", out / "link")


def test_a_port_is_reached(box):
    with pytest.raises(ConnectionRefusedError):
        box.connect(8000)
    box.write("page", data := os.urandom(1 << 20))
    box.exec("python3 -m http.server -b 127.0.0.1 8000 & until curl -so /dev/null localhost:8000; do sleep 0.02; done")
    client = http.client.HTTPConnection("inside")
    client.sock = box.connect(8000)
    client.request("GET", "/page")
    assert client.getresponse().read() == data


def test_any_user_may_be_named():
    with trialbox.Sandbox(any_user=True, **SMALL) as box:
        assert [box.exec("id -u", user=user).stdout for user in ("root", None)] == [b"0\n", b"1000\n"]


def test_files_and_commands_are_as_harnesses_expect(box):
    for name, data in [("a b", "✨".encode()), ("a b", b""), ("/tmp/x/y/z", b"\xc3\x28")]:
        box.write(name, data)
        assert box.read(name) == data
    box.exec("mkdir sub; touch sub/in locked; chmod 0 locked")
    for error, call in [(PermissionError, lambda: box.read("locked")), (IsADirectoryError, lambda: box.write("sub", ""))]:
        with pytest.raises(error):
            call()
    assert box.exec(["ls"], cwd="sub").stdout == b"in\n"
    assert box.exec(["cat"], input="").stdout == b""
    assert [box.exec(end, timeout=60).returncode for end in ("kill -TERM $$", "exit 124")] == [143, 124]
    assert box.exec(["printf", "%s", *["x" * 65536] * 16]).stdout == b"x" * (1 << 20)
    assert box.exec(["/etc/passwd"]) == trialbox.Completed(126, b"", b"trialbox: /etc/passwd: Permission denied\n")


def test_a_new_account_has_its_own_rights():
    with trialbox.Sandbox(root=True, **SMALL) as box:
        with pytest.raises(ValueError, match="^the sandbox has no user"):
            box.exec(["whoami"], user="newcomer")
        box.exec("echo newcomer:x:1234:1234::/tmp:/bin/sh >>/etc/passwd; cd /tmp; umask 77; touch own; ln -s own link")
        box.write("/tmp/theirs", "x", user="newcomer")
        assert box.exec("whoami; stat -c %u theirs", cwd="/tmp", user="newcomer").stdout == b"newcomer\n1234\n"
        for call in box.read, lambda path, user: box.write(path, "x", user=user):
            with pytest.raises(PermissionError):
                call("/tmp/link", user="newcomer")


def test_a_fork_has_files_from_anywhere_and_goes_its_own_way(box):
    box.exec("echo a >one; echo b >/tmp/two")
    with box.fork() as twin:
        assert twin.exec("cat one /tmp/two; rm one").stdout == b"a\nb\n"
    assert box.read("one") == b"a\n"


def test_each_sandbox_of_a_pool_is_used_once():
    with trialbox.Pool(size=2, **SMALL) as pool:
        for _ in range(5):
            with pool.take() as box:
                assert box.exec("mkdir once").returncode == 0
    with pytest.raises(trialbox.SandboxLost):
        pool.take()


def test_errors_name_their_cause(box):
    with pytest.raises(trialbox.SpecError, match="memory"):
        trialbox.Sandbox(on=ON, memory="900G")
    with pytest.raises(trialbox.SpecError, match="workdri"):
        trialbox.Sandbox(on=ON, workdri="/app")
    with pytest.raises(trialbox.BuildError, match="status 7"):
        trialbox.Sandbox(setup="exit 7", **SMALL)
    box.stop()
    with pytest.raises(trialbox.SandboxLost):
        box.exec("true")


def test_a_closed_server_takes_its_sandboxes_along():
    with trialbox.Server(ON) as server:
        box = trialbox.Sandbox(on=server)
    with pytest.raises(trialbox.ServerError, match="closed"):
        box.exec("true")
    box.stop()


def test_a_sandbox_that_is_dropped_or_no_longer_awaited_frees_its_room():
    async def give_up():
        start = asyncio.ensure_future(trialbox.aio.Sandbox(**SMALL))
        await asyncio.sleep(0)
        start.cancel()

    for _ in range(int(os.environ["TOTAL"]) + 1):
        trialbox.Sandbox(**SMALL)
        gc.collect()
        asyncio.run(give_up())
    with trialbox.Sandbox(**SMALL) as box:
        assert box.exec("true").returncode == 0


def test_ctrl_c_in_a_long_write_harms_no_other_sandbox(box):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with trialbox.Sandbox(**SMALL) as other, open("/dev/zero", "rb") as zeros:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                other.exec("cat >/dev/null", input=zeros)
            assert box.exec("true").returncode == 0


def test_a_name_that_is_not_utf_8_is_refused(box, tmp_path):
    with pytest.raises(ValueError, match="not UTF-8"):
        box.write(b"caf\xe9", "")
    box.exec(r"touch $(printf 'caf\351')")
    with pytest.raises(OSError, match="not UTF-8"):
        box.copy_out(".", tmp_path / "out")


def test_a_pool_makes_room_for_a_twin_and_twins_do_not_wait_for_each_other():
    total = int(os.environ["TOTAL"])
    with trialbox.Pool(size=total, **SMALL) as pool, pool.take() as box, box.fork() as twin:
        assert twin.exec("true").returncode == 0

    def rollout(box):
        with box, box.fork():
            pass

    with ThreadPoolExecutor(total) as threads:
        rollouts = [threads.submit(rollout, box) for box in [trialbox.Sandbox(**SMALL) for _ in range(total)]]
        errors = [str(done.exception(60)) for done in rollouts if done.exception(60)]
    assert len(errors) == 1 and "leave no room for a fork" in errors[0]


def test_a_task_has_its_treatments_prompt_and_loses_no_time_to_a_full_total(tmp_path):
    (tmp_path / "x.lua").write_text("""return require "trialbox".experiment { environment = { limits = { time = 2 } },
      tasks = { { id = "a", prompt = "P", verify = "true" } }, treatments = { { id = "a", prompt = "A" }, { id = "b", prompt = "B" } } }""")
    [task] = trialbox.tasks(tmp_path / "x.lua")
    with trialbox.Server() as others, ThreadPoolExecutor() as threads:
        held = [trialbox.Sandbox(on=others) for _ in range(int(os.environ["TOTAL"]) - 1)]
        with task.start("b") as box:
            threads.submit(lambda: (time.sleep(2.5), held.pop().stop()))
            with box.fork() as twin:
                assert (task.prompt, box.prompt, twin.exec("true").returncode) == ("P\n\nA", "P\n\nB", 0)
            assert box.verify().ended == "exit"


def test_a_sandbox_that_is_stopped_during_a_control_holds_up_no_other(tmp_path):
    (tmp_path / "x.lua").write_text("""return require "trialbox".experiment { tasks = { { id = "a", verify = function(sandbox)
      if sandbox:read "done" then return true end
      if os.execute "mkdir '%s/control' 2>/dev/null" then sandbox:run "sleep 99" end
      return false
    end } } }""" % tmp_path)
    [task] = trialbox.tasks(tmp_path / "x.lua")
    with task.start() as first, task.start() as second, ThreadPoolExecutor() as threads:
        first.write("done", "")
        second.write("done", "")
        threads.submit(first.verify)
        eventually((tmp_path / "control").exists)
        verdict = threads.submit(second.verify)
        first.stop()
        try:
            assert verdict.result(30).passed
        finally:
            second.stop()


def test_asyncio_has_the_same():
    async def main():
        async with trialbox.aio.Pool(size=1, **SMALL) as pool, pool.take() as box:
            await box.write("data", data := os.urandom(3 << 20))
            outputs = await asyncio.gather(*(box.exec(["echo", str(number)]) for number in range(20)))
            assert [int(done.stdout) for done in outputs] == list(range(20))
            async with box.fork() as twin:
                assert await twin.read("data") == data
            up = asyncio.Event()
            sleeper = asyncio.create_task(box.exec("echo up; sleep 99", on_stdout=lambda _: up.set()))
            await up.wait()
            sleeper.cancel()
            while int((await box.exec(COUNT.format("sleep"))).stdout):
                await asyncio.sleep(0.02)

    asyncio.run(asyncio.wait_for(main(), 60))
