# These are libFuzzer targets, which `.ci/run fuzz` builds and runs.
EXTRA_DIST += test/fuzz/settings.c test/fuzz/wire.c
