# See README.md for the targets. Parts of the build live beside their sources, in rules.mk files.
VERSION := 0.1.0

PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
STATE_DIR ?= /run/trialbox
STORE_DIR ?= /var/lib/trialbox
BUILD ?= build

CONFIG_DIR := $(SYSCONFDIR)/trialbox
PROGRAM_DIR := $(PREFIX)/libexec/trialbox
DATA_DIR := $(PREFIX)/share/trialbox
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean demo

include host/build/rules.mk host/build/install.mk
include $(filter-out host/build/%,$(wildcard host/*/rules.mk)) \
	$(wildcard policies/rules.mk tests/rules.mk tests/*/rules.mk docs/rules.mk)

demo:
	@host/build/demo "$(MAKE)" $(PREFIX)

clean:
	rm -rf $(BUILD)
