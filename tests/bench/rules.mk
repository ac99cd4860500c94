# `make bench` times trialbox beside its peers, in a site like those of the tests.
.PHONY: bench

bench:
	@host/build/need build bubblewrap hyperfine jq runc sharness
	@$(MAKE) -s -j$(JOBS) test-stage BUILD=$(TEST_BUILD) $(TEST_PATHS)
	@$(SUDO) env TRIALBOX_STAGE=$(abspath $(TEST_BUILD))/stage tests/bench/trials $(ONLY)
