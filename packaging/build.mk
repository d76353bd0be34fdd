# What tells other programs of Weft: pkg-config, CMake, bash and man.
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = weft.pc

cmakedir = $(libdir)/cmake/weft
cmake_DATA = weft-config.cmake weft-config-version.cmake
CLEANFILES += $(cmake_DATA)
%.cmake: $(srcdir)/%D%/%.cmake.in Makefile
	$(AM_V_GEN)sed -e 's|@version[@]|$(VERSION)|' \
	  -e "s|@to_includedir[@]|$$(realpath -ms --relative-to='$(cmakedir)' '$(includedir)')|" $< >$@

completiondir = $(datadir)/bash-completion/completions
TOOLS = weft_info weft_perftest weft_run

install-data-local: install-manual
	$(MKDIR_P) '$(DESTDIR)$(completiondir)'
	for tool in $(TOOLS); do $(INSTALL_DATA) $(srcdir)/%D%/completion.sh "$(DESTDIR)$(completiondir)/$$tool" || exit; done

uninstall-local: uninstall-manual
	for tool in $(TOOLS); do rm -f "$(DESTDIR)$(completiondir)/$$tool"; done

.PHONY: install-manual uninstall-manual
if HAVE_MAN
all-local: man/stamp

# The stamp lists the pages.
man/stamp: $(srcdir)/%D%/manual_pages.py weft_info$(EXEEXT) $(pkginclude_HEADERS) $(wildcard $(srcdir)/docs/*.md)
	$(AM_V_GEN)rm -rf man && $(PYTHON) $< $(srcdir) ./weft_info$(EXEEXT) man >man.list && mv man.list $@

install-manual: man/stamp
	for section in 1 3 5 7; do \
	  $(MKDIR_P) "$(DESTDIR)$(mandir)/man$$section" && \
	  $(INSTALL_DATA) man/man$$section/* "$(DESTDIR)$(mandir)/man$$section" || exit; \
	done

uninstall-manual: man/stamp
	while read -r page; do rm -f "$(DESTDIR)$(mandir)/$$page"; done <man/stamp
endif
