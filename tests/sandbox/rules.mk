# The program with which tests/sandbox.t uses the Sandbox object directly.
unit-tests: $(BUILD)/sandbox-driver

$(BUILD)/sandbox-driver: $(call objects,tests/sandbox/driver.c) $(LIBRARY)
	$(LINK) $(SANITIZERS) -pie $^ $(HOST_LIBS) -o $@
