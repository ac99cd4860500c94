"""client.py FUNCTION prints the milliseconds that each of its rounds takes."""
import asyncio
import pathlib
import sys
import time

import trialbox


def rounds(count, work):
    """What `work` returns is stopped off the clock, and the machine then comes to rest. The peers get the same pause."""
    for _ in range(count):
        began = time.perf_counter()
        box = work()
        print((time.perf_counter() - began) * 1000)
        if isinstance(box, trialbox.Sandbox):
            box.stop()
            time.sleep(0.05)


def used(box):
    assert box.exec(["true"]).returncode == 0
    return box


def pool():
    with trialbox.Pool(size=4) as ready:
        time.sleep(0.5)
        rounds(30, lambda: used(ready.take()))


def image():
    trialbox.Sandbox(image="tiny").stop()
    rounds(30, lambda: used(trialbox.Sandbox(image="tiny")))


def command():
    with trialbox.Sandbox(image="tiny") as box:
        rounds(300, lambda: box.exec(["true"]))


def fork():
    with trialbox.Sandbox(image="tiny") as box:
        box.exec("for i in $(seq 100); do head -c 100000 /dev/urandom >/tmp/$i; done")
        rounds(10, lambda: used(box.fork()))


def crowd(count=512, seconds=15):
    async def keep_busy(box, end):
        waits = []
        while (began := time.monotonic()) < end:
            assert len((await box.exec(["head", "-c", "10000", "/dev/zero"])).stdout) == 10000
            waits.append(time.monotonic() - began)
        return len(waits), max(waits)

    async def main():
        with trialbox.Server() as server:
            boxes = await asyncio.gather(*(trialbox.aio.Sandbox(on=server, memory="32M", disk="16M") for _ in range(count)))
            end = time.monotonic() + seconds
            done, longest = zip(*await asyncio.gather(*(keep_busy(box, end) for box in boxes)))
            peak = pathlib.Path(f"/proc/{server._process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        print(f"{count} busy sandboxes: {sum(done) / seconds:.0f} commands a second, {min(done)} to {max(done)} for each;",
              f"the longest took {max(longest):.2f} s; the server peaked at {int(peak) >> 10} MiB")

    asyncio.run(main())


globals()[sys.argv[1]]()
