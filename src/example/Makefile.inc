# The example is built but not installed.
noinst_PROGRAMS += src/example/exchange
src_example_exchange_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS)
