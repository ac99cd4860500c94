"""Files into, out of and between served sandboxes."""
import errno
import pathlib
import subprocess
import time

import pytest
import trialbox

FIXTURES = [{"at": f"{folder}/file", "text": folder}
            for folder in ("a", "a/inner", "b", "gone", "gone/saved", "anew", "kept", "kept/deep")]

CHANGES = """set -e
mv a swap; mv b a; mv swap b; mv b/inner inner; echo more >>inner/file
mv gone/saved /tmp/saved; rm -r gone anew; mkdir anew; rm kept/deep/file
echo one >one; ln one ~/two; ln a/file a/same; ln -s nowhere link; mkfifo pipe
truncate -s 50G sparse; echo middle | dd of=sparse bs=1M seek=7 conv=notrunc status=none
for i in $(seq 40); do head -c $((i * 2501)) /dev/urandom >middling$i; done; head -c 9000001 /dev/urandom | tee /dev/shm/large >large; chmod 444 large
echo shared >/dev/shm/memory; chmod 2750 anew; chmod 4711 one; touch -d 2001-02-03 kept/file kept
python3 -c 'import os; os.setxattr("one", "user.note", b"x")'
mkdir shut; echo secret >shut/file; ln shut/file z; chmod 0 z shut
"""

AS_ROOT = """
chown 7:8 one anew kept/file; chmod 4711 one; chown -h 9 link; rm /etc/hosts; mv /var /etc/var; echo new >/new
"""

LIST = r"""
find / /dev/shm -xdev \( -path /usr -o -path /proc -o -path /sys -o -path /dev -o -path /tmp -o -path /dev/shm \) \
    -o -type d -printf '%p %M %U:%G %T@\n' -o -printf '%p %M %U:%G %T@ %s %n %l\n' 2>/dev/null | sort
stat -c %a shut; chmod 700 shut z; cat a/* b/file inner/file /tmp/saved/file one shut/file /dev/shm/memory
dd if=sparse bs=1M skip=7 count=1 status=none | cksum; stat -c %b sparse; cksum middling* large /dev/shm/large
python3 -c 'import os; print(os.getxattr("one", "user.note"))'
stat -c %i a b inner /tmp/saved kept b/file /tmp/saved/file
"""


@pytest.mark.parametrize("root", [False, True])
def test_a_fork_has_the_same_files(root: bool) -> None:
    """The last line of the list has inodes, which are the layers' only if folders were moved and not copied."""
    with trialbox.Sandbox(fixtures=FIXTURES, root=root, disk="64M") as box:
        done = box.exec(CHANGES + (AS_ROOT if root else ""))
        assert (done.returncode, done.stderr) == (0, b"")
        with box.fork() as twin, twin.fork() as third:
            lists = [sandbox.exec(LIST) for sandbox in (box, twin, third)]
    assert lists[0].stderr == b"" and b"/workspace/inner/file" in lists[0].stdout
    for other in lists[1:]:
        assert other.stdout.decode().splitlines() == lists[0].stdout.decode().splitlines()


def test_a_fork_is_not_charged_for_the_originals_files() -> None:
    cached = "cat /sys/fs/cgroup/memory.stat /sys/fs/cgroup/memory/memory.stat | awk '/^(file|cache) / { print $2 }'"
    with trialbox.Sandbox(disk="64M") as box:
        assert box.exec("dd if=/dev/zero of=uncached bs=1M count=40 oflag=direct").returncode == 0
        with box.fork() as twin:
            assert int(twin.exec(f"rm uncached; {cached}").stdout) < 20 << 20


def test_a_fork_needs_no_second_thread() -> None:
    """This limit allows init and one worker, so each request waits until the last one's worker is gone."""
    with trialbox.Sandbox(pids=2) as box:
        box.write("file", b"data")
        time.sleep(0.5)
        with box.fork() as twin:
            time.sleep(0.5)
            assert twin.read("file") == b"data"


def test_a_fork_is_graded_like_its_parent(tmp_path: pathlib.Path) -> None:
    (tmp_path / "e.lua").write_text("""return require("trialbox").experiment {
      fixtures = { { at = "a/file", text = "a" }, { at = "gone", text = "" } }, agents = { id = "a", run = "true" },
      tasks = { { id = "t", verify = "find . -mindepth 1 -printf '%p %M %T@ %n\\\\n' | sort; test -f b/file" } } }""")
    with trialbox.tasks(str(tmp_path / "e.lua"))[0].start() as box:
        box.exec("mv a b; rm gone; echo new >b/new; ln b/new same")
        with box.fork() as twin:
            verdicts = twin.verify(), box.verify()
    assert verdicts[0].passed and "./same" in verdicts[0].output
    assert verdicts[0].output == verdicts[1].output


def test_errors_keep_their_errno(tmp_path: pathlib.Path) -> None:
    (tmp_path / "file").write_text("text")
    with trialbox.Sandbox(disk="16M") as box:
        box.exec("mkdir folder; touch folder/file shut; chmod 0 shut; mkfifo pipe")
        for name, call in [
            ("ENOENT", lambda: box.read("nothing")),
            ("EACCES", lambda: box.read("shut")),
            ("EISDIR", lambda: box.read("folder")),
            ("EINVAL", lambda: box.read("pipe")),
            ("EACCES", lambda: box.write("/etc/new", b"")),
            ("EISDIR", lambda: box.write("folder", b"")),
            ("ENOTDIR", lambda: box.write("shut/file", b"")),
            ("ENOENT", lambda: box.copy_out("nothing", tmp_path / "1")),
            ("EACCES", lambda: box.copy_out("shut", tmp_path / "2")),
            ("ELOOP", lambda: box.copy_out("/proc/self/fd/4/", tmp_path / "3")),
            ("EISDIR", lambda: box.copy_in(tmp_path / "file", "folder")),
            ("EACCES", lambda: box.copy_in(tmp_path, "/etc/new")),
            ("ECONNREFUSED", lambda: box.connect(9)),
            ("ENOSPC", lambda: box.write("large", bytes(32 << 20))),
        ]:
            with pytest.raises(OSError) as refusal:
                call()
            assert errno.errorcode[refusal.value.errno or 0] == name


def test_a_tree_goes_in_and_out_and_leaves_the_folder_that_takes_it(tmp_path: pathlib.Path) -> None:
    subprocess.run("mkdir -p in/a/empty; seq 99999 >in/a/file; chmod 700 in in/a/file; ln -s a/file in/link",
                   shell=True, cwd=tmp_path, check=True)
    with trialbox.Sandbox() as box:
        box.copy_in(tmp_path / "in", "/tmp")
        box.copy_in(tmp_path / "in", "new/folder")
        assert box.exec("stat -c %a /tmp new/folder /tmp/a/file").stdout.split() == [b"1777", b"700", b"700"]
        box.copy_out("new/folder", tmp_path / "out")
    subprocess.run(["diff", "-r", "--no-dereference", "in", "out"], cwd=tmp_path, check=True)
