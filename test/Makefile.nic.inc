check_PROGRAMS += test/integration/simnic
TESTS += test/integration/simnic
test_integration_simnic_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)
