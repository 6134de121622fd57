# The example needs only libfabric. Its source is installed, and the program is not.
noinst_PROGRAMS += src/example/exchange
src_example_exchange_LDADD = $(FABRIC_LIBS)

exampledir = $(docdir)/examples
example_DATA = src/example/exchange.c
