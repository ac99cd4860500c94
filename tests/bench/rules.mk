# `make bench` times trialbox beside its peers, in a site like those of the tests.
# `make bench ONLY=trials SECTIONS=start` runs some scripts of this folder, or parts of one.
.PHONY: bench

ONLY ?= $(filter-out %.mk %.sh %.py %.lua %.c,$(notdir $(wildcard tests/bench/*)))

bench: build/browser/node
	@host/build/need build bubblewrap hyperfine runc time $$(sed 's/#.*//' tests/packages/*)
	@$(MAKE) -s -j$(JOBS) test-stage BUILD=$(TEST_BUILD) $(TEST_PATHS)
	@$(if $(filter python,$(ONLY)),$(MAKE) -s $(PARITY)/podman/bin/podman $(PARITY)/apptainer/bin/apptainer)
	@$(if $(filter images,$(ONLY)),host/build/need buildah mmdebstrap && $(MAKE) -s $(PARITY)/podman/bin/podman)
	@for name in $(ONLY); do echo "== $$name"; $(SUDO) env SECTIONS='$(SECTIONS)' PARITY=$(PARITY) \
		TRIALBOX_STAGE=$(abspath $(TEST_BUILD))/stage $(CURDIR)/tests/bench/$$name || exit; done
