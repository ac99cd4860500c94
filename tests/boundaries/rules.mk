# The slow proofs of the boundaries, which `make test` leaves out.
.PHONY: test-faults test-stress

# With EVERY=3, each system call gets one of the three faults in place of all.
test-faults:
	@$(MAKE) -s test T=tests/boundaries/faults.t SUDO='$(SUDO) env EVERY=$(EVERY)'

# `make test-stress TRIALS=500` is a smaller form.
test-stress:
	@$(MAKE) -s test T=tests/boundaries/stress.t SUDO='$(SUDO) env TRIALS=$(TRIALS)'
