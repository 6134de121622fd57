# Real MPI jobs take minutes and need an MPI compiler, so `run` builds and starts them.
EXTRA_DIST += \
	test/mpi/common.bash test/mpi/device.c test/mpi/gpu.h test/mpi/host.c test/mpi/jobs.h \
	test/mpi/run test/mpi/window.c
