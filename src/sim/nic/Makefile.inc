# The simulated NIC has a folder to itself, so that FI_PROVIDER_PATH can name it alone.
simnicdir = $(libdir)/hmem-hook/sim/nic
simnic_PROGRAMS = out/lib/hmem-hook/sim/nic/libsimnic-fi.so
out_lib_hmem_hook_sim_nic_libsimnic_fi_so_SHORTNAME = simnic
out_lib_hmem_hook_sim_nic_libsimnic_fi_so_LDFLAGS = $(SHARED)
out_lib_hmem_hook_sim_nic_libsimnic_fi_so_LDADD = src/libhmem.a $(FABRIC_LIBS)
out_lib_hmem_hook_sim_nic_libsimnic_fi_so_SOURCES = \
	include/hmem/simnic.h src/sim/nic/alu.c src/sim/nic/av.c src/sim/nic/buffers.c \
	src/sim/nic/calls_atomic.c src/sim/nic/calls_msg.c src/sim/nic/calls_rma.c \
	src/sim/nic/calls_tagged.c src/sim/nic/cntr.c src/sim/nic/cq.c src/sim/nic/domain.c \
	src/sim/nic/endpoint.c src/sim/nic/extensions.c src/sim/nic/fabric.c \
	src/sim/nic/profile.c src/sim/nic/profile.h src/sim/nic/info.c src/sim/nic/memory.c \
	src/sim/nic/memory.h src/sim/nic/mr.c src/sim/nic/nic.h src/sim/nic/op.c \
	src/sim/nic/op.h src/sim/nic/post.c src/sim/nic/progress.c src/sim/nic/provider.c \
	src/sim/nic/receive.c src/sim/nic/state.c src/sim/nic/target.c src/sim/nic/transmit.c \
	src/sim/nic/wire.c src/sim/nic/wire.h
