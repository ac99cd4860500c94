# Installing. Another rules.mk adds its files with `install::` and `uninstall::` rules of its own.
.PHONY: install uninstall deb

# systemd and udev look in /usr/local/lib and /usr/lib, and under no other prefix.
SYSTEM_DIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),$(PREFIX)/lib,$(SYSCONFDIR))
UNIT := $(SYSTEM_DIR)/systemd/system/trialbox.service
UDEV_RULE := $(SYSTEM_DIR)/udev/rules.d/59-trialbox.rules

install:: all
	install -D -m 755 $(BUILD)/trialbox $(DESTDIR)$(PREFIX)/bin/trialbox
	install -D -m 4755 $(BUILD)/trialbox-helper $(DESTDIR)$(PROGRAM_DIR)/trialbox-helper
	install -m 711 $(BUILD)/trialbox-init $(DESTDIR)$(PROGRAM_DIR)/trialbox-init
	install -D -m 644 -t $(DESTDIR)$(PROGRAM_DIR)/scratch $(TEMPLATES)
	rm -rf $(DESTDIR)$(DATA_DIR)/plugins $(DESTDIR)$(PROGRAM_DIR)/bytecode
	host/build/compile-plugins $(DESTDIR)$(PROGRAM_DIR)/bytecode
	install -d -m 755 $(DESTDIR)$(DATA_DIR)
	cp -R plugins $(DESTDIR)$(DATA_DIR)/plugins
	chmod -R u=rwX,go=rX $(DESTDIR)$(DATA_DIR)/plugins
	install -D -m 644 policies/trialbox.service $(DESTDIR)$(UNIT)
	install -D -m 644 policies/59-trialbox.rules $(DESTDIR)$(UDEV_RULE)
	host/build/first-policy $(DESTDIR)$(CONFIG_DIR)/policy.json
	$(if $(DESTDIR),,host/build/activate on)

uninstall::
	$(if $(DESTDIR),,host/build/activate off)
	rm -f $(DESTDIR)$(PREFIX)/bin/trialbox $(DESTDIR)$(UNIT) $(DESTDIR)$(UDEV_RULE)
	rm -rf $(DESTDIR)$(PROGRAM_DIR) $(DESTDIR)$(DATA_DIR)
	$(if $(DESTDIR),,[ ! -d /run/systemd/system ] || systemctl daemon-reload)
	@echo "Kept the policy in $(CONFIG_DIR) and the users' stores in $(STORE_DIR)."

# The package holds whatever `make install` installs. DEB_REVISION tells rebuilds apart.
DEB_REVISION ?= 1
DEB_BUILD := $(BUILD)/deb

deb:
	@host/build/need build dpkg-dev
	rm -rf $(DEB_BUILD)/root
	umask 022 && $(MAKE) -s install BUILD=$(DEB_BUILD) DESTDIR=$(abspath $(DEB_BUILD))/root \
		PREFIX=/usr SYSCONFDIR=/etc SYSTEM_DIR=/lib >/dev/null
	policies/debian/pack $(DEB_BUILD) $(VERSION)-$(DEB_REVISION) $(BUILD)
