# The slow proofs of the boundaries, which `make test` leaves out.
.PHONY: test-faults test-stress

test-faults:
	@$(MAKE) -s test T=tests/boundaries/faults.t

# `make test-stress TRIALS=500` is a smaller form.
test-stress:
	@$(MAKE) -s test T=tests/boundaries/stress.t SUDO='$(SUDO) env TRIALS=$(TRIALS)'
