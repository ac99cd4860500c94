all: $(BUILD)/trialbox-unpack

$(BUILD)/trialbox-unpack: $(call objects,$(wildcard host/unpack/*.c)) $(LIBRARY)
	$(LINK) $(SANITIZERS) -pie $^ -larchive -lsodium -o $@

install::
	install -m 755 $(BUILD)/trialbox-unpack $(DESTDIR)$(PROGRAM_DIR)/trialbox-unpack
