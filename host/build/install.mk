# Installing. Another rules.mk adds its files with `install::` and `uninstall::` rules of its own.
.PHONY: install uninstall

install:: all
	install -D -m 755 $(BUILD)/trialbox $(DESTDIR)$(PREFIX)/bin/trialbox
	install -D -m 4755 $(BUILD)/trialbox-helper $(DESTDIR)$(PROGRAM_DIR)/trialbox-helper
	install -m 711 $(BUILD)/trialbox-init $(DESTDIR)$(PROGRAM_DIR)/trialbox-init
	install -D -m 644 -t $(DESTDIR)$(PROGRAM_DIR)/scratch $(TEMPLATES)
	rm -rf $(DESTDIR)$(DATA_DIR)/plugins
	install -d -m 755 $(DESTDIR)$(DATA_DIR)
	cp -R plugins $(DESTDIR)$(DATA_DIR)/plugins
	chmod -R u=rwX,go=rX $(DESTDIR)$(DATA_DIR)/plugins
	host/build/first-policy $(DESTDIR)$(CONFIG_DIR)/policy.json

uninstall::
	rm -f $(DESTDIR)$(PREFIX)/bin/trialbox
	rm -rf $(DESTDIR)$(PROGRAM_DIR) $(DESTDIR)$(DATA_DIR)
	@echo "Kept the policy in $(CONFIG_DIR) and the users' stores in $(STORE_DIR)."
