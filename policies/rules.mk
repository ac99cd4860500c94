# The example policies and their schema.
install::
	install -D -m 644 -t $(DESTDIR)$(DATA_DIR)/policies policies/policy.schema.json
	install -D -m 644 -t $(DESTDIR)$(DATA_DIR)/policies/examples policies/examples/*.json
