#!/bin/bash
test_description='totals hold across processes and users, and waiting is fair'
. "$(dirname "$0")/site-lib.sh"

# A line is a scope, a resource, a cap that two trials fill, who asks for a third, and the reason.
while read -r scope resource cap third reason; do
	test_expect_success "$scope.$resource holds across processes" '
		with_policy "$scope.$resource = $cap" &&
		hold a $ADA --scratch disk --disk 16M && hold b ${!third} --scratch disk --disk 16M &&
		ask c ${!third} --scratch disk --disk 16M && waits c "room within $reason of $resource" &&
		release a && eventually 30 is_up c
	'
done <<'TABLE'
.rules[0].total trials 2 ADA your total
.rules[0].total memory "130M" ADA your total
.rules[0].total cpus 2 ADA your total
.rules[0].total disk "40M" ADA your total
.rules[0].pool trials 2 BOB your group's pool
.rules[0].pool memory "130M" BOB your group's pool
.site cpus 2 BOB the site's total
.site disk "40M" BOB the site's total
TABLE

test_expect_success 'one user at their total holds up no other' '
	with_policy ".rules[0].total.trials = 1" &&
	hold a $ADA && ask b $ADA && waits b "room within your total" && hold c $BOB
'

test_expect_success 'a full pool holds up no other rule, but a full site does' '
	with_policy ".rules = [{users: [$EVE]}] + .rules | .rules[1].pool.trials = 1 | .site.trials = 2" &&
	hold a $ADA && ask b $BOB && waits b "room within your group" &&
	hold c $EVE && ask d $EVE && waits d "room within the site"
'

test_expect_success 'memory scratch takes nothing from a total of disk' '
	with_policy ".rules[0].total.disk = \"20M\"" && hold a $ADA --disk 16M && hold b $ADA --disk 16M
'

test_expect_success 'what could never fit is refused, not queued' '
	with_policy ".rules[0].pool.memory = \"1G\"" &&
	refused "2G is over this site'\''s cap of 1G (pool.memory for rule 1" tb exec --memory 2G -- true
'

test_expect_success 'racing starts of three users never pass a total' '
	with_policy ".site.trials = 3 | .rules[0].total.trials = 2" && pids=() &&
	for i in 1 2 3 4 5 6; do
		for uid in 0 $ADA $BOB; do
			as $uid trialbox exec "${SMALL[@]}" -- \
				sh -c "date +\"%s%N $uid 1\"; sleep 0.1; date +\"%s%N $uid -1\"" >race.$uid.$i 2>/dev/null &
			pids+=($!)
		done
	done &&
	wait "${pids[@]}" && sort -n race.* >events && is 36 "$(wc -l <events)" &&
	awk "{ all += \$3; own[\$2] += \$3 } all > 3 || own[\$2] > 2 { exit 1 }" events
'

# Waiting users keep their place by asking again. Without that, this order would be chance.
for scope in .site .rules[0].pool; do
	test_expect_success "room in $scope goes to the user who holds less, not to the longer queue" '
		with_policy "$scope.trials = 3" && hold a1 $ADA && hold a2 $ADA && hold a3 $ADA &&
		for i in 1 2 3 4 5 6; do ask queue$i $ADA; done && waits queue6 room &&
		ask b $BOB && waits b room && release a1 && eventually 30 is_up b &&
		is "" "$(grep -x up queue?.log)"
	'
done

test_expect_success 'a large trial is not starved by small ones' '
	with_policy ".site.memory = \"192M\"" && hold a1 $ADA && hold a2 $ADA &&
	ask big $BOB --memory 128M && waits big room &&
	ask a3 $ADA && waits a3 room && release a1 && eventually 30 is_up big && ! is_up a3
'

test_expect_success 'a user who stops waiting loses their place' '
	with_policy ".site.memory = \"192M\"" && hold a1 $ADA && hold a2 $ADA &&
	ask big $BOB --memory 128M && waits big room && release big && hold a3 $ADA
'

test_expect_success 'with no totals, trials still leave a slot for a waiting user' '
	with_policy ".ids.blocks = 9" && for i in 1 2 3 4 5 6 7; do ask a$i $ADA; done &&
	eventually 30 lists 7 "map(select(.id)) | length" &&
	ask b $BOB && waits b "room within the site" &&
	eventually 10 lists "[$BOB]" "map(select(.state == \"waiting\").uid)"
'

test_expect_success 'a store over its size takes no new layer, and what it has still works' '
	commit small a=1 && mkdir large && head -c 20M /dev/urandom >large/data && commit large &&
	tb exec --repo small -- true && size=$(du -sm "$STORE/$ADA" | cut -f1) &&
	with_policy ".rules[0].store_size = \"$((size + 10))M\"" &&
	refused "over this site'\''s cap of $((size + 10))M (store_size for rule 1" tb exec --repo large -- true &&
	is "$size" "$(du -sm "$STORE/$ADA" | cut -f1)" &&
	commit small b=2 && tb exec --repo small -- test -e b &&
	write_policy ".rules[0].store_size = \"1K\"" && tb exec --repo small -- true
'

# Each of Bob's six sandboxes needs the whole site, which Ada's would never all leave by chance.
test_expect_success 'a run of 10,000 trials does not starve a run of three' '
	with_policy ".site.memory = \"256M\"" && start_run long $ADA 10000 "sleep 0.1\$((TRIALBOX_TRIAL % 10))" &&
	eventually 60 test -s /media/home/$ADA/long/journal.jsonl &&
	start_run short $BOB 3 true "environment = { limits = { memory = \"256M\" } }" &&
	waits short "room within the site'\''s total of memory" &&
	before=$(journal long length) && eventually 60 has /media/home/$BOB/short/journal.jsonl t3 &&
	meanwhile=$(($(journal long length) - before)) && echo "$meanwhile went by" && test $meanwhile -lt 40 &&
	wait "$(cat short.pid)" && is "[\"passed\",\"passed\",\"passed\"]" "$(journal short "map(.status)")"
'

finish
