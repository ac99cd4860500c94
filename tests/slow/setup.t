#!/bin/bash
test_description='environment.setup, and a venv or conda environment'
. "$(dirname "$0")/../offline-lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/image-lib.sh"

mkdir /media/www && echo fetched >/media/www/hello
serve 8800 env -C /media/www python3 "$TESTS/provider/web.py" 8800 /media/web.log

# stamps NAME counts the different lines that the trials printed.
stamps() {
	cat "$1".run/trials/*/stdout | sort -u | wc -l
}

test_expect_success 'it sees the repo, runs once for all trials and arms, and stays out of the diff' '
	commit shop list=apples old=x && chown -R $ADA shop && try once <<-"END" &&
	repos = "shop", trials = 2, agents = sh("a", "cat built ~/stamp /tmp/stamp | xargs; echo more >>built; test ! -e old"),
	environment = { setup = { "cp list built; rm old", { "sh", "-c", "date +%N | tee ~/stamp >/tmp/stamp" } } },
	tasks = { { id = "t", verify = "grep -q more built && test -e ~/stamp -a ! -e old" } },
	treatments = { { id = "plain" }, { id = "hint", env = { HINT = 1 }, fixtures = { { text = "", at = "hint" } } } },
	END
	is 1 "$(stamps once)" && has once.run/trials/t1/stdout apples && is 1 "$(grep -c "running the setup" once.out)" &&
	is "[[\"passed\",0,1]]" "$(rows once.run "map([.status, .exit_code, .changed_files]) | unique")" &&
	tb show once.run t1 --diff >diff && has diff " apples" && lacks diff old
'

test_expect_success 'a later run uses the outcome, until what it saw has changed' '
	tb run once.lua --out twice.run 2>err && lacks err setup && is "$(printed once)" "$(printed twice)" &&
	chown -R 0 shop && commit shop list=pears && chown -R $ADA shop &&
	tb run once.lua --out moved.run && has moved.run/trials/t1/stdout pears
'

test_expect_success 'rerun, and a pack on another account, have the very same outcome' '
	rm -rf shop && tb gc && tb rerun once.run --out again.run && is "$(printed once)" "$(printed again)" &&
	tb pack once.run --out once.pack && install -m 644 once.pack /media/once.pack &&
	as $BOB trialbox rerun /media/once.pack --out /media/home/$BOB/once.run --yes &&
	is "$(printed once)" "$(printed /media/home/$BOB/once)"
'

test_expect_success 'an outcome that is lost is drift' '
	rm -rf $STORE/$ADA/layers/$(jq -r ".pins | to_entries[] | select(.key | startswith(\"setup:\")).value" once.run/run.json) &&
	refused "has changed, and your store no longer has the old one" tb rerun once.run --out lost.run && has /media/refusal "setup cp list"
'

test_expect_success 'on an image it is root, and what it gives away, closes or deletes stays so' '
	tiny_image && try owned <<-"END" &&
	environment = { base = "tiny", setup = [[echo made:x:900:900::/home/made:/bin/sh >>/etc/passwd &&
		mkdir -m 2755 /home/made && chown made /home/made && echo 1 >/etc/closed && chmod 600 /etc/closed &&
		rm -r /var/service /bin/vi && mkdir out && echo 1 >/opt/mine && ln /opt/mine /opt/twin && chown agent /opt/mine /etc/group]] },
	tasks = { { id = "t", verify = { user = "made", run = "test $(id -u) = 900 && touch ~/x" } } },
	agents = sh("a", "stat -c %U:%a /etc/closed /opt/twin /etc/group /home/made out; ls /var /bin/vi; touch out/x"),
	END
	is "root:600 agent:644 agent:644 made:2755 agent:755 /var:" "$(printed owned)" && is passed:1 "$(by owned status .changed_files)"
'

test_expect_success 'it has its own hosts, and trials have none of them' '
	try fetch <<-"END" && is "fetched 0" "$(printed fetch)" && has fetch.out reproducible &&
	environment = { setup = { run = "curl -fsS --noproxy \"\" $URL >got", env = { URL = "http://127.0.0.1:8800/hello" },
		network = { allow = "127.0.0.1:8800" } } },
	tasks = { { id = "t" } }, agents = sh("a", "cat got; env | grep -ci -e proxy -e ^URL"),
	END
	sed "s/allow = \"127.0.0.1:8800/allow = \"127.0.0.1:8801/" fetch.lua >other.lua && refused 403 tb run other.lua &&
	test_when_finished "write_policy ." && write_policy ".rules[0].network = []" &&
	refused "this site does not allow 127.0.0.1:8801" tb run other.lua && is 1 "$(wc -l </media/web.log)"
'

test_expect_success 'those of the experiment, task and treatment run in turn, and false drops earlier ones' '
	try turns <<-"END" && is "a/x:ET a/y:ETfY b/x: b/y:fY" "$(printed turns | xargs -n 1 | sort | xargs)"
	environment = { setup = "printf E >>log" }, agents = sh("a", "echo $TRIALBOX_TASK/$ARM:$(cat log)"),
	tasks = { { id = "a", environment = { setup = "printf T >>log" } }, { id = "b", environment = { setup = false } } },
	treatments = { { id = "x", env = { ARM = "x" } },
		{ id = "y", env = { ARM = "y" }, fixtures = { { text = "f", at = "f" } }, environment = { setup = "(cat f; printf Y) >>log" } } },
	END
'

test_expect_success 'one that fails or is late stops the run, with its output, and is not kept' '
	write broken <<-"END" &&
	tasks = { { id = "t" } }, agents = sh("a", "true"),
	environment = { setup = { "true", "printf \"no \\033[2Jluck\"; exit 3" } },
	END
	for _ in 1 2; do refused "broken.lua:3" tb run broken.lua --out broken.run && has /media/refusal "status 3" || return 1; done &&
	has /media/refusal luck && lacks /media/refusal "$(printf "\033")" && test ! -e broken.run &&
	write late <<-"END" && refused "past the time limit of 1s" tb run late.lua
	tasks = { { id = "t" } }, agents = sh("a", "true"), environment = { setup = { run = "sleep 100", time = 1 } },
	END
'

test_expect_success 'rm leaves nothing of an outcome' '
	try marked <<-"END" && grep -rq MARK-42 $STORE/$ADA && tb rm marked.run && ! grep -r MARK-42 $STORE/$ADA
	tasks = { { id = "t" } }, agents = sh("a", "true"), environment = { base = "tiny", user = "service", setup = "echo MARK-$((6 * 7)) | tee /var/service/x /y >z; chown 70 /y" },
	END
'

test_expect_success 'a venv is pinned, and mounted at its own path' '
	venv=/media/home/$ADA/env && as $ADA python3 -m venv --without-pip $venv &&
	echo "WORD = \"pinned\"" | as $ADA tee $(echo $venv/lib/*/site-packages)/mine.py &&
	printf "#!$venv/bin/python\nimport mine, sys\nprint(mine.WORD, sys.prefix)\n" >$venv/bin/tool && chmod +x $venv/bin/tool &&
	touch $venv/../beside && try venv <<-"END" &&
	environment = { venv = "~/env" }, tasks = { { id = "t", verify = "tool" } },
	agents = sh("a", "tool; ls $VIRTUAL_ENV/..; rm $VIRTUAL_ENV/bin/tool"),
	END
	is "pinned $venv env" "$(printed venv)" && is passed:0 "$(by venv status .changed_files)" &&
	sed -i s/pinned/edited/ $venv/lib/*/site-packages/mine.py && tb run venv.lua --out edited.run && is "edited $venv env" "$(printed edited)" &&
	sed "s/venv = /base = \"tiny\", &/" venv.lua >other.lua && refused "which the image lacks" tb check other.lua &&
	rm -r $venv && tb pack venv.run --out venv.pack && install -m 644 venv.pack /media/venv.pack &&
	as $BOB trialbox rerun /media/venv.pack --out /media/home/$BOB/venv.run --yes && is "$(printed venv)" "$(printed /media/home/$BOB/venv)"
'

test_expect_success 'so is a conda environment, without the other environments and the package cache' '
	mkdir -p conda/{bin,conda-meta,envs/other,pkgs} && printf "#!/bin/sh\necho mine\n" >conda/bin/tool && chmod +x conda/bin/tool &&
	try conda <<-"END" && is "mine bin conda-meta" "$(printed conda)"
	environment = { base = "tiny", conda = "conda" }, tasks = { { id = "t" } }, agents = sh("a", "tool; ls $CONDA_PREFIX"),
	END
'

test_expect_success 'it is activated, and a rerun has the same variables' '
	mkdir -p conda/etc/conda/activate.d && echo "{\"env_vars\": {\"OWN\": \"a b\"}}" >conda/conda-meta/state &&
	echo "export DATA=\$CONDA_PREFIX/data STAMP=\$(cat /proc/sys/kernel/random/uuid) KEPT=script; false" >conda/etc/conda/activate.d/a.sh &&
	try active <<-"END" && is "$WORK/conda/data a b env" "$(cut -d, -f1 active.run/trials/*/stdout | uniq)" &&
	environment = { conda = "conda", env = { KEPT = "env" } }, tasks = { { id = "t" }, { id = "u", environment = { base = "tiny" } } },
	agents = sh("a", "echo $DATA $OWN $KEPT,$STAMP"),
	END
	tb rerun active.run --out reactive.run && is "$(printed active)" "$(printed reactive)" &&
	echo "echo broken; exit 3" >conda/etc/conda/activate.d/b.sh && refused "activate it" tb run active.lua --out no && has /media/refusal broken
'

test_expect_success 'make sees a treatment'\''s file after a setup, and a rerun has the same times' '
	mkdir project && printf "built: source\n\tcp source built\n" >project/Makefile && echo old >project/source && echo new >source &&
	try made <<-"END" && is "new new old" "$(cat made.run/trials/*/stdout | sort | xargs)" && is "" "$(cat made.run/trials/*/stderr)" &&
	environment = { setup = "make" }, tasks = { { id = "t", fixtures = { { path = "project", at = "." } } } },
	treatments = { { id = "none" }, { id = "file", fixtures = "source" },
		{ id = "built", fixtures = { { text = "new\n", at = "source" } }, environment = { setup = "make" } } },
	agents = sh("a", "make -s && make -q && cat built"),
	END
	rm -r project source && tb rerun made.run --out remade.run && is "$(printed made)" "$(printed remade)"
'

test_expect_success 'each input is newer than the image and the inputs beneath it, and none is in the future' '
	mkdir dated && printf "FROM tiny\nRUN mkdir /opt/d && touch /opt/d/image && touch -d 2099-01-01 /opt/d/future\n" >dated/Dockerfile &&
	commit lower lower=1 && commit upper upper=1 && chown -R $ADA lower upper && tb image build dated dated &&
	try dated <<-"END" && is "mine task experiment upper lower image passed" "$(printed dated) $(rows dated.run ".[0].status")" &&
	environment = { base = "dated" }, repos = "lower", fixtures = { { text = "", at = "experiment" } },
	tasks = { { id = "t", repos = { { url = "upper", at = "u" } }, fixtures = { { text = "", at = "task" } },
		verify = { files = { { text = "", at = "/opt/d/hidden" } }, run = "test /opt/d/hidden -nt task" } } },
	agents = sh("a", "touch mine; stat -c \"%Y %n\" /opt/d/image lower u/upper experiment task mine | sort -nru | sed \"s/.*[ /]//\""),
	END
	tb exec --image dated --repo lower -- test lower -nt /opt/d/image
'

finish
