# SPDX-License-Identifier: GPL-2.0
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
# DKMS looks only here, whatever the prefix.
DKMSDIR ?= /usr/src

VERSION := $(shell sed -n 's/.*FLOWSIG_VERSION "\(.*\)"/\1/p' kmod/version.h)

# Each of these is given a command, and calls it with a mode, a source and a destination.
define each_file
	$(call $(1),755,$(BUILD)/flowsig,$(BINDIR)/flowsig)
	$(call $(1),755,$(BUILD)/flowsigd,$(SBINDIR)/flowsigd)
	$(call $(1),644,$(BUILD)/flowsig.service,$(UNITDIR)/flowsig.service)
	$(call $(1),644,$(BUILD)/$(LIBRARY_SONAME),$(LIBDIR)/$(LIBRARY_SONAME))
	$(call $(1),644,$(BUILD)/libflowsig.a,$(LIBDIR)/libflowsig.a)
	$(call $(1),644,$(BUILD)/flowsig.pc,$(LIBDIR)/pkgconfig/flowsig.pc)
	$(call $(1),644,include/flowsig.h,$(INCLUDEDIR)/flowsig.h)
	$(foreach f,$(wildcard man/*.[1358]),
		$(call $(1),644,$f,$(DATADIR)/man/man$(subst .,,$(suffix $f))/$(notdir $f)))
	$(foreach f,$(wildcard contrib/flowsig.bash),
		$(call $(1),644,$f,$(DATADIR)/bash-completion/completions/flowsig))
	$(foreach f,$(wildcard contrib/flowsig.lua),
		$(call $(1),644,$f,$(DATADIR)/flowsig/flowsig.lua))
	$(foreach f,$(shell find examples -type f 2>/dev/null),
		$(call $(1),$(shell test -x $f && echo 755 || echo 644),$f,$(DATADIR)/doc/flowsig/$f))
endef

# By name, so that nothing which a build has left in kmod/ goes along.
define each_dkms_file
	$(call $(1),644,$(BUILD)/dkms.conf,$(DKMS_TREE)/dkms.conf)
	$(foreach f,$(shell find kmod -name Kbuild -o -name probes.mk -o -name '*.inc' -o -name '*.[chS]' ! -name '*.mod.c'),
		$(call $(1),644,$f,$(DKMS_TREE)/$(f:kmod/%=%)))
endef

DKMS_TREE = $(DKMSDIR)/flowsig-$(VERSION)
put = install -D -m $(1) $(2) "$(DESTDIR)$(3)"
take = rm -f "$(DESTDIR)$(3)"
prune = test ! -d "$(DESTDIR)$(1)" || find "$(DESTDIR)$(1)" -type d -empty -delete

# Made each time, since the paths come from the command line.
$(BUILD)/flowsig.service $(BUILD)/dkms.conf $(BUILD)/flowsig.pc $(BUILD)/flowsig.spec: \
		$(BUILD)/%: packaging/%.in FORCE
	@mkdir -p $(@D)
	@rm -f $@
	sed -e 's|@BINDIR@|$(BINDIR)|; s|@SBINDIR@|$(SBINDIR)|; s|@VERSION@|$(VERSION)|' \
		-e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' $< >$@

install: userspace $(BUILD)/flowsig.service $(BUILD)/flowsig.pc
	$(call each_file,put)
	ln -sf $(LIBRARY_SONAME) "$(DESTDIR)$(LIBDIR)/libflowsig.so"

uninstall:
	$(call each_file,take)
	$(call take,,,$(LIBDIR)/libflowsig.so)
	$(call prune,$(DATADIR)/flowsig)
	$(call prune,$(DATADIR)/doc/flowsig)

install-dkms: $(BUILD)/dkms.conf
	$(call each_dkms_file,put)

uninstall-dkms:
	$(call each_dkms_file,take)
	$(call prune,$(DKMS_TREE))

# dpkg-buildpackage cleans its tree and writes beside it, so it gets a copy of the tracked files.
DEB_TREE = $(BUILD)/deb/flowsig-$(VERSION)

deb:
	@git ls-files --error-unmatch Makefile >/dev/null 2>&1 || { echo "make deb needs a git" \
		"checkout. In an unpacked archive, run dpkg-buildpackage --no-sign." >&2; exit 2; }
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_TREE)
	git ls-files -z | xargs -0 cp -P --parents --preserve=mode -t $(DEB_TREE)
	cd $(DEB_TREE) && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --no-sign

# From the last commit. Where rpm does not manage the system, give RPMFLAGS=--nodeps.
rpm: $(BUILD)/flowsig.spec
	rm -rf $(BUILD)/rpm
	mkdir -p $(BUILD)/rpm/SOURCES
	git archive --prefix=flowsig-$(VERSION)/ -o $(BUILD)/rpm/SOURCES/flowsig-$(VERSION).tar.gz HEAD
	env -u MAKEFLAGS -u BUILD rpmbuild -ba $(RPMFLAGS) --define "_topdir $(abspath $(BUILD))/rpm" $<

.PHONY: install uninstall install-dkms uninstall-dkms deb rpm FORCE
