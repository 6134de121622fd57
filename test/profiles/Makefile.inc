PROFILE_TESTS = test/profiles/any test/profiles/cxi test/profiles/opx test/profiles/unknown
PROFILE_COMMON = test/profiles/profiles.c test/profiles/profiles.h

check_PROGRAMS += $(PROFILE_TESTS)
TESTS += $(PROFILE_TESTS)
test_profiles_any_SOURCES = test/profiles/any.c $(PROFILE_COMMON)
test_profiles_cxi_SOURCES = test/profiles/cxi.c $(PROFILE_COMMON)
test_profiles_opx_SOURCES = test/profiles/opx.c $(PROFILE_COMMON)
test_profiles_unknown_SOURCES = test/profiles/unknown.c $(PROFILE_COMMON)
