#!/bin/bash
test_description='the disk of the store fills up'
. "$(dirname "$0")/run-lib.sh"

# The store is a small file system of this script's own.
truncate -s 160M /media/small.img && mkfs.ext4 -q -b 4096 -m 0 /media/small.img &&
	mkdir -p "$STORE" && mount -o loop /media/small.img "$STORE" || exit 1

# Takes every block, so that not even a folder can be made.
fill() {
	local size
	for size in 1M 4K 4K; do
		sync -f "$STORE" # blocks that were freed can be used only after this
		dd if=/dev/zero of="$STORE/filler" bs=$size oflag=append,direct conv=notrunc 2>/dev/null
	done
	while mktemp -d "$STORE/filler.XXXXXX" >/dev/null 2>&1; do :; done
	is 0 "$(stat -f -c %a "$STORE")"
}

# Has the kernel write what it holds of the scratch's own records.
flush_scratch() {
	local device
	device=$(losetup -nlO NAME,BACK-MAJ:MIN | awk -v store="$(mountpoint -d "$STORE")" '$2 == store { print $1 }')
	sync "$device"
}

make_room() {
	rm -rf "$STORE"/filler*
}

# In an experiment, pause "NAME" makes the file NAME and waits until it is gone.
PAUSE='(function(name) os.execute(("touch %s; while test -e %s; do sleep 0.05; done"):format(name, name)) end)'

# start NAME runs the experiment on standard input in the background, one trial at a time.
start() {
	sed "s/pause \"/$PAUSE \"/g" | write "$1" &&
		{ exec_as "$ADA" trialbox run "$1.lua" --out "$1.run" -j 1 >"$1.out" 2>&1 & } &&
		test_when_finished "kill $! 2>/dev/null; wait; make_room; rm -f first fill empty"
}

test_expect_success 'a disk limit that never fitted is an error' '
	test_expect_code 1 try large <<-"EOF" && has large.out "less free space than"
		environment = { limits = { disk = "1G" } }, tasks = { { id = "a" } }, agents = { sh("a", "true") },
	EOF
'

test_expect_success 'later trials wait for room' '
	start later <<-"EOF" &&
		environment = { limits = { disk = "32M" } }, tasks = { { id = "a", verify = "true" } }, trials = 3,
		agents = { sh("a", "true") }, hooks = { on_finish = function(trial) if trial.trial == 1 then pause "first" end end },
	EOF
	eventually 30 test -e first && eventually 10 no_processes && fill && rm first &&
	eventually 30 has later.out "waiting for free space" && make_room && wait $! &&
	is "1:passed 2:passed 3:passed" "$(by later trial .status)"
'

cat >flush.py <<'EOF'
# Has the kernel write a file to the disk and forget it, as it would by itself in time.
import os, sys, time
fd = os.open(sys.argv[1], os.O_RDONLY)
for _ in range(3):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    time.sleep(0.1)
EOF

# while_full NAME [COMMAND] fills the disk from the pause "fill" to the pause "empty".
while_full() {
	local run=$!
	eventually 30 test -e fill && fill && eval "${2:-}" && rm fill &&
		eventually 30 test -e empty && make_room && rm empty && test_expect_code 1 wait $run &&
		is "1:error 2:passed" "$(by "$1" trial .status)" && has "$1.out" "disk was full or failed"
}

test_expect_success 'a trial whose files are lost meanwhile is an error' '
	start lost <<-"EOF" &&
		environment = { limits = { disk = "32M" } }, fixtures = "flush.py", tasks = { { id = "a", verify = "true" } }, trials = 2,
		agents = { sh("a", function(sandbox, trial)
			sandbox:run "head -c 1M /dev/urandom >/tmp/file"
			if trial.trial == 1 then pause "fill"; sandbox:run "python3 flush.py /tmp/file"; pause "empty" end
		end) },
	EOF
	while_full lost
'

test_expect_success 'so is one that loses only the records of its file system' '
	start records <<-"EOF" &&
		environment = { limits = { disk = "32M" } }, tasks = { { id = "a", verify = "true" } }, trials = 2,
		agents = { sh("a", function(sandbox, trial)
			if trial.trial == 2 then return end
			sandbox:run "touch one"; pause "first"; sandbox:run "touch $(seq 200)"; pause "fill"; pause "empty"; sandbox:run "touch more"
		end) },
	EOF
	eventually 30 test -e first && flush_scratch && rm first && while_full records "! flush_scratch"
'

test_expect_success 'an agent that fills its own scratch only fails' '
	try own <<-"EOF" && is a:failed "$(by own task .status)"
		environment = { limits = { disk = "32M" } }, fixtures = "flush.py", tasks = { { id = "a", verify = "false" } },
		agents = { sh("a", [[truncate -s 1G /tmp/holes; cat /dev/urandom >/tmp/file; python3 flush.py /tmp/file
			mkdir $(seq -f /tmp/%g 20000); dd if=/dev/zero of=/tmp/holes conv=notrunc oflag=direct bs=4K]]) },
	EOF
'

test_expect_success 'the copy of large changes costs no trial its verdict, in a store with room for one sandbox' '
	write copies <<-"EOF" && as $ADA timeout -s INT 120 trialbox run copies.lua --out copies.run -j 2 &&
		environment = { limits = { disk = "120M", changes = "1M", output = "1M" } }, verify = "test -e done",
		agents = { sh("a", { "sh" }) }, tasks = {
			{ id = "build", prompt = "seq 7000000 >build; touch done", verify = "seq 7000000 | cmp - build" },
			{ id = "full", prompt = "touch done; yes >all" },
			{ id = "junk", prompt = "yes | head -c 80M >/tmp/junk" },
			{ id = "more", prompt = "yes | head -c 80M >/tmp/junk; touch done", environment = { limits = { memory = "64M" } } } },
	EOF
	is "build:passed full:passed junk:failed more:passed" "$(by copies task .status)" &&
	is "[\"more\"]" "$(rows copies.run "map(select(.friction | tostring | test(\"no room\")) | .task)")"
'

test_expect_success 'gc and rm work, and make room' '
	mkdir data && write kept <<-"EOF" &&
		environment = { scratch = "memory" }, fixtures = "data", tasks = { { id = "a" } }, agents = { sh("a", "true") },
	EOF
	head -c 3M /dev/urandom >data/file && install -d -o $ADA $STORE/runs && tb run kept.lua --out $STORE/runs/kept &&
	head -c 2M /dev/urandom >data/file && tb check kept.lua && test_when_finished make_room &&
	fill && tb gc >out && has out "of the store, 2" && fill && tb gc && tb gc --verify &&
	fill && tb rm $STORE/runs/kept >out && has out "of the store, 3" && test ! -e $STORE/runs/kept &&
	fill && tb gc --clear && is "" "$(ls $STORE/$ADA)"
'

finish
