# The simulated XPMEM. It bears the real library's name, so it too has a folder of its own.
simxpmemdir = $(simgpudir)/xpmem
simxpmem_PROGRAMS = out/lib/hmem-hook/sim/xpmem/libxpmem.so.0
out_lib_hmem_hook_sim_xpmem_libxpmem_so_0_LDFLAGS = $(SIMGPU_LINK)
out_lib_hmem_hook_sim_xpmem_libxpmem_so_0_LDADD =
out_lib_hmem_hook_sim_xpmem_libxpmem_so_0_SOURCES = src/sim/xpmem/xpmem.c
