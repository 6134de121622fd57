# A GPU as an application uses it. Link src/libhmem.a after it.
noinst_LIBRARIES += src/libclient.a
src_libclient_a_SOURCES = \
	include/hmem/client.h src/client/backend.h src/client/client.c src/client/cuda.c \
	src/client/cuda_api.h src/client/hip.c src/client/hip_api.h src/client/vmm_api.h \
	src/client/ze.c src/client/ze_api.h
