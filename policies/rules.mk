# The example policies, their schema, and Slurm's epilog.
install::
	install -D -m 644 -t $(DESTDIR)$(DATA_DIR)/policies policies/policy.schema.json
	install -D -m 644 -t $(DESTDIR)$(DATA_DIR)/policies/examples policies/examples/*.json
	install -D -m 755 -t $(DESTDIR)$(PROGRAM_DIR) policies/slurm-epilog
