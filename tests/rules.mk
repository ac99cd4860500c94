# `make test` runs every tests/*.t and tests/unit/*.c; `make test T=tests/exec.t` runs some.
.PHONY: test test-slow test-stage unit-tests lint format

# Each test script mounts a folder of its own at /media, in a private mount namespace.
TEST_BUILD := $(BUILD)/test$(if $(SANITIZE),-sanitized)
TEST_PATHS := PREFIX=/media/trialbox SYSCONFDIR=/media/etc STATE_DIR=/media/state \
	STORE_DIR=/media/store
UNIT_TESTS = $(patsubst tests/unit/%.c,$(1)/unit/%,$(wildcard tests/unit/*.c))
T ?= $(call UNIT_TESTS,$(TEST_BUILD)) $(wildcard tests/*.t)
JOBS ?= $(shell nproc)

test: build/browser/node
	@host/build/need build $$(sed 's/#.*//' tests/packages/*)
	@$(MAKE) -s -j$(JOBS) test-stage unit-tests BUILD=$(TEST_BUILD) $(TEST_PATHS)
	$(SUDO) env TRIALBOX_STAGE=$(abspath $(TEST_BUILD))/stage CI=$(CI) \
		prove -j$(JOBS) --timer --exec 'timeout -v -k 10 900' $(T) $(if $(V),-v :: -v)

# What drives the browsers in tests/page/. A test's PATH may lack this Node.js, so there is a link to it.
build/browser/node:
	npm install --silent --ignore-scripts --no-save --prefix $(@D) puppeteer-core@latest
	ln -sf "$$(node -p process.execPath)" $@

# Those that take long, or fetch Debian packages.
test-slow:
	@$(MAKE) -s test T='$(if $(filter command line,$(origin T)),$(T),$(wildcard tests/slow/*.t))'

test-stage: all
	rm -rf $(BUILD)/stage
	$(MAKE) -s install DESTDIR=$(abspath $(BUILD))/stage >/dev/null

unit-tests: $(call UNIT_TESTS,$(BUILD))

$(BUILD)/unit/%: $(BUILD)/checked/tests/unit/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie $(filter %.o,$^) $(LIBRARY) $(HOST_LIBS) -lcmocka -o $@
$(BUILD)/unit/token: $(call objects,host/gateway/server/credentials/token.c)
.PRECIOUS: $(BUILD)/checked/%.o

format:
	git ls-files -z -co --exclude-standard '*.c' '*.h' | xargs -0 clang-format-22 -i

# `make lint F="a.c b.lua"` checks only those files.
lint: $(BUILD)/config.h $(BUILD)/filter.h $(BUILD)/commands.h
	tests/lint '$(HOST_FLAGS)' $(F)
