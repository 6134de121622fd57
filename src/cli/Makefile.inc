# What users meet: fi_hmem, the man pages and the pkg-config file.

# The benchmark of peers uses these too.
noinst_LIBRARIES += src/liblink.a
src_liblink_a_SOURCES = \
	src/cli/buffer.c src/cli/buffer.h src/cli/channel.c src/cli/channel.h src/cli/domain.c \
	src/cli/domain.h src/cli/link.c src/cli/link.h src/cli/output.c

bin_PROGRAMS = out/bin/fi_hmem
out_bin_fi_hmem_SHORTNAME = cli
out_bin_fi_hmem_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook \
	-DHMEM_BINDIR='"$(bindir)"' -DHMEM_LIBDIR='"$(libdir)"'
out_bin_fi_hmem_LDADD = src/liblink.a src/libclient.a src/libhmem.a $(FABRIC_LIBS)
out_bin_fi_hmem_SOURCES = \
	src/cli/advice.c src/cli/advice.h src/cli/bench.c src/cli/check.c src/cli/cli.h \
	src/cli/describe.c src/cli/describe.h src/cli/environment.c src/cli/environment.h \
	src/cli/forecast.c src/cli/forecast.h src/cli/info.c src/cli/json.c src/cli/json.h \
	src/cli/launcher.c src/cli/launcher.h src/cli/layout.c src/cli/layout.h src/cli/main.c \
	src/cli/measure.c src/cli/measure.h src/cli/network.c src/cli/network.h \
	src/cli/options.c src/cli/pair.c src/cli/pair.h src/cli/pmi.c src/cli/pmi.h \
	src/cli/probe.c src/cli/probe.h src/cli/run.c src/cli/site_mpi.c src/cli/site_mpi.h \
	src/cli/survey.c src/cli/survey.h src/cli/survey_json.c src/cli/survey_text.c \
	src/cli/trial.c src/cli/trial.h hook/preload/search_path.c hook/preload/search_path.h

# It holds the configured folders.
src/cli/cli-layout.$(OBJEXT): Makefile

man_MANS = docs/man/fi_hmem.1 docs/man/fi_hook_hmem.7

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = hmem-hook.pc
EXTRA_DIST += src/cli/hmem-hook.pc.in
CLEANFILES += hmem-hook.pc

hmem-hook.pc: src/cli/hmem-hook.pc.in Makefile
	$(AM_V_GEN)sed -e 's|[@]prefix@|$(prefix)|' -e 's|[@]libdir@|$(libdir)|' \
		-e 's|[@]includedir@|$(includedir)|' -e 's|[@]VERSION@|$(VERSION)|' \
		$(srcdir)/src/cli/hmem-hook.pc.in >$@
