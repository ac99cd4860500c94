install::
	install -D -m 755 -t $(DESTDIR)$(DATA_DIR)/debian $(wildcard host/rootfs/image/debian/*)
all: $(BUILD)/trialbox-unpack

$(BUILD)/trialbox-unpack: $(call objects,$(wildcard host/rootfs/image/unpack/*.c)) $(LIBRARY)
	$(LINK) $(SANITIZERS) -pie $^ -larchive -lnettle -lsodium -o $@

install::
	install -m 755 $(BUILD)/trialbox-unpack $(DESTDIR)$(PROGRAM_DIR)/trialbox-unpack
