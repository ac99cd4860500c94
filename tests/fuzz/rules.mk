# `make fuzz` runs each libFuzzer target on a fixed series of inputs. `make fuzz FOR=600` runs each
# for so many seconds, and TARGETS picks some.
TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_RUNS := $(addprefix fuzz-,$(TARGETS))
.PHONY: fuzz fuzzers $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

$(FUZZ_RUNS): fuzz-%: fuzzers
	@$(SUDO) tests/fuzz/run $(FUZZ_BUILD) $* $(FOR)

fuzzers:
	@host/build/need build clang-22 libclang-rt-22-dev perl
	@$(MAKE) -s BUILD=$(FUZZ_BUILD) CC=clang-22 SANITIZE=1 WARNINGS= GCC_FLAGS= \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(addprefix $(FUZZ_BUILD)/fuzzer/,$(TARGETS))

$(BUILD)/fuzzer/%: $(BUILD)/checked/tests/fuzz/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -fsanitize=fuzzer $(filter %.o,$^) $(LIBRARY) $(HOST_LIBS) $(WRAP) -o $@

$(BUILD)/fuzzer/aws-events: $(call objects,host/gateway/server/aws_events.c)
$(BUILD)/fuzzer/image-archive: $(call objects,host/rootfs/image/unpack/archive.c host/rootfs/image/unpack/image.c)
$(BUILD)/fuzzer/image-archive: WRAP := -larchive -Wl,--wrap=read_program,--wrap=store_size_check
$(BUILD)/fuzzer/pack: WRAP := -Wl,--wrap=store_size_check,--wrap=plan_call
$(BUILD)/fuzzer/serve-lines: WRAP := -Wl,--wrap=plans_obtain
$(BUILD)/fuzzer/packets: WRAP := -Wl,--wrap=ioctl,--wrap=question_ask
$(BUILD)/fuzzer/to-init $(BUILD)/fuzzer/packets: $(call objects,$(call sources_in,host/sandbox/init))
$(BUILD)/fuzzer/to-init: WRAP := -Wl,--wrap=_exit,--wrap=channel_receive_descriptor \
	-Wl,--defsym=counters=__start___sancov_cntrs,--defsym=counters_end=__stop___sancov_cntrs
$(call objects,host/sandbox/init/main.c): CPPFLAGS += -Dmain=init_main
