# Compiling. SANITIZE=1 builds the host with ASan and UBSan; WERROR=1 makes warnings errors.
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
# Structures are sent whole to other processes, so their padding must hold nothing. The sanitizers'
# libraries are linked in, as a compiler from outside the distribution keeps them off the loader's path.
GCC_FLAGS := -fzero-init-padding-bits=all $(if $(SANITIZE),-static-libasan -static-libubsan -static-libgcc)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(if $(SANITIZE),,-D_FORTIFY_SOURCE=3)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
COMMON_FLAGS := -std=gnu23 -D_GNU_SOURCE -include $(BUILD)/config.h -Ihelper -I$(BUILD)
HOST_FLAGS := $(COMMON_FLAGS) -iquote host -isystem /usr/include/lua5.4
COMPILE = $(CC) $(CPPFLAGS) $(WARNINGS) $(GCC_FLAGS) $(HARDENING) $(CFLAGS) -ffunction-sections -MMD -MP -c
LINK = $(CC) $(GCC_FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now,--as-needed,--gc-sections

# Objects of unprivileged programs. Those of the helper and init are never sanitized.
objects = $(patsubst %.c,$(BUILD)/checked/%.o,$(1))
plain_objects = $(patsubst %.c,$(BUILD)/plain/%.o,$(1))

# Folders of host/ that hold a program of their own.
PROGRAM_FOLDERS := build cli gateway/server rootfs/image/unpack sandbox/init
sources_in = $(sort $(shell find $(1) -name '*.c'))
LIBRARY_SOURCES := $(addprefix helper/,policy.c request.c strict.c units.c) \
	$(filter-out $(PROGRAM_FOLDERS:%=host/%/%),$(call sources_in,host))
LIBRARY := $(BUILD)/libtrialbox.a
# Each shared object adds a tenth of a millisecond to every command, so where the system has these
# as archives they are linked in. STATIC= links them as shared objects.
STATIC ?= lua5.4 event_core sodium nettle csv yaml z
library = $(or $(if $(filter $(1),$(STATIC)),$(wildcard $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a)))),-l$(1))
HOST_LIBS := $(foreach name,lua5.4 event_core cjson sodium nettle csv yaml z m,$(call library,$(name)))
TEMPLATES := $(addprefix $(BUILD)/scratch/,$(shell seq 24 40))

all: $(addprefix $(BUILD)/,trialbox trialbox-helper trialbox-init) $(TEMPLATES)

# Rewritten only when a path changes, so that everything is then compiled again.
.PHONY: FORCE
$(BUILD)/config.h: FORCE
	@mkdir -p $(@D)
	@printf '#define %s "%s"\n' $(foreach name,VERSION CONFIG_DIR PROGRAM_DIR DATA_DIR STATE_DIR \
		STORE_DIR,$(name) '$($(name))') >$@.new
	@printf '#if __GNUC__ < 16 && !__clang__\n#error "trialbox needs GCC 16 or later"\n#endif\n' >>$@.new
	@echo '/* $(CFLAGS) $(SANITIZERS) */' >>$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(BUILD)/checked/%.o: %.c $(BUILD)/config.h
	@mkdir -p $(@D)
	$(COMPILE) $(HOST_FLAGS) $(SANITIZERS) $< -o $@

$(BUILD)/plain/host/%.o: host/%.c $(BUILD)/config.h
	@mkdir -p $(@D)
	$(COMPILE) $(HOST_FLAGS) $< -o $@

$(BUILD)/plain/helper/%.o: helper/%.c $(BUILD)/config.h | $(BUILD)/filter.h
	@mkdir -p $(@D)
	$(COMPILE) $(COMMON_FLAGS) -Wconversion -Wno-sign-conversion $< -o $@

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	@rm -f $@
	$(AR) rcsP --thin $@ $^

$(BUILD)/trialbox: $(call objects,$(wildcard host/cli/*.c)) $(LIBRARY)
	$(LINK) $(SANITIZERS) -pie $^ $(HOST_LIBS) -o $@

$(BUILD)/trialbox-helper: $(call plain_objects,$(wildcard helper/*.c))
	$(LINK) -pie $^ -lcjson -o $@

# Of libsodium it gets only the map's hash. The linker drops the map's functions for JSON.
$(BUILD)/trialbox-init: $(call plain_objects,$(call sources_in,host/sandbox/init) \
		$(addprefix host/util/,buffer.c descriptors.c error.c files.c glob.c map.c memory.c \
		archive/codec.c archive/extract.c archive/walk.c))
	$(LINK) -static-pie $^ -lsodium -o $@

$(BUILD)/compile-filter: host/build/compile-filter.c | $(BUILD)/config.h
	$(CC) $(COMMON_FLAGS) $(WARNINGS) $(CFLAGS) $< -lseccomp -o $@

$(BUILD)/pack-template: host/build/pack-template.c | $(BUILD)/config.h
	$(CC) $(COMMON_FLAGS) $(WARNINGS) $(CFLAGS) $< -o $@

$(BUILD)/filter.h: helper/syscalls.txt $(BUILD)/compile-filter
	$(BUILD)/compile-filter <$< >$@

$(BUILD)/commands.h: plugins/trialbox/commands.lua host/build/make-commands | $(BUILD)/config.h
	host/build/make-commands $< >$@
$(call objects,host/cli/main.c): $(BUILD)/commands.h

$(BUILD)/scratch/%: host/build/make-template $(BUILD)/pack-template
	@mkdir -p $(@D)
	$< $(BUILD)/pack-template $* $@

-include $(shell find $(BUILD)/checked $(BUILD)/plain -name '*.d' 2>/dev/null)
