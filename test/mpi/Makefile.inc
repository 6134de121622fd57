# Real MPI jobs take minutes and need an MPI compiler, so `run` builds and starts them.
EXTRA_DIST += \
	test/mpi/.clang-tidy test/mpi/abi.c test/mpi/bench test/mpi/cases test/mpi/common.bash \
	test/mpi/device.c test/mpi/compare test/mpi/gpu.h test/mpi/ping_pong.c test/mpi/timing.c \
	test/mpi/guests test/mpi/guests.bash test/mpi/hook.bash test/mpi/host.c test/mpi/jobs.h \
	test/mpi/layer.bash test/mpi/mpis.bash test/mpi/run test/mpi/skips test/mpi/window.c
