# Man pages and bash completion. Both take their commands and options from --help.
MAN_DIR := $(PREFIX)/share/man
COMPLETION := $(PREFIX)/share/bash-completion/completions/trialbox

all: $(BUILD)/man/trialbox.1 $(BUILD)/man/trialbox-policy.5

$(BUILD)/man/%: docs/man/% docs/man/fill $(BUILD)/trialbox
	@mkdir -p $(@D)
	docs/man/fill $(BUILD)/trialbox $(BUILD)/config.h <$< >$@

install::
	install -D -m 644 -t $(DESTDIR)$(MAN_DIR)/man1 $(BUILD)/man/trialbox.1
	install -D -m 644 -t $(DESTDIR)$(MAN_DIR)/man5 $(BUILD)/man/trialbox-policy.5
	install -D -m 644 docs/completion.sh $(DESTDIR)$(COMPLETION)

uninstall::
	rm -f $(DESTDIR)$(MAN_DIR)/man1/trialbox.1 $(DESTDIR)$(MAN_DIR)/man5/trialbox-policy.5 \
		$(DESTDIR)$(COMPLETION)

# Writes the annotations from the schema, and the Lua reference from the annotations.
.PHONY: reference
reference:
	@mkdir -p $(BUILD)
	docs/make-lua-types plugins >$(BUILD)/types.lua && cp $(BUILD)/types.lua plugins/trialbox/types.lua
	docs/make-lua-reference >docs/lua.md
