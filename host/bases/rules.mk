install::
	install -D -m 755 -t $(DESTDIR)$(DATA_DIR)/debian $(wildcard host/bases/debian/*)
