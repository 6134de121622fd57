#!/bin/bash
# Open MPI 5's CUDA support and UCX's, from the environment in HMEM_TEST_OPENMPI5, run simulated.
# shellcheck source=test/sim/programs/common.bash
. "$HMEM_TEST_SRCDIR/test/sim/programs/common.bash"

mpi=${HMEM_TEST_OPENMPI5:-}
[[ -n $mpi && -x $mpi/bin/ompi_info ]] || skip "HMEM_TEST_OPENMPI5 names no conda-forge Open MPI 5"
PATH=$PATH:/usr/sbin
need ip
unshare -rn true || skip "there is no network namespace to keep them on loopback"

# shellcheck disable=SC2016  # for the inner shell
simulated=(unshare -rn sh -c 'ip link set lo up && exec "$@"' - "$fi_hmem" run --simulate cuda --)

expect 0 "${simulated[@]}" "$mpi/bin/ompi_info"
has out 'MCA accelerator: cuda'
has out 'MCA rcache: gpusm'

expect 0 "${simulated[@]}" "$mpi/bin/ucx_info" -d
has out 'Transport: cuda_copy'
has out 'memory types: .*cuda \(.*detect'

expect 0 env OMPI_CC=cc "$mpi/bin/mpicc" -Wl,-rpath,"$mpi/lib" "$sources/mpi_self.c" -ldl -o self
for pml in ob1 ucx; do
	expect 0 env OMPI_MCA_pml=$pml OMPI_MCA_opal_cuda_support=true OMPI_MCA_pml_ucx_tls=any \
		OMPI_MCA_pml_ucx_devices=any "${simulated[@]}" ./self
	has out '^the device buffer has arrived$'
done
