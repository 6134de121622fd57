# SPDX-License-Identifier: BSD-2-Clause
"""Device arrays through mpi4py, which loads MPI long after the process has started."""
import ctypes
import sys

from mpi4py import MPI

N = 12
BLANK = [-1] * N
Values = ctypes.c_int * N
BYTES = ctypes.c_size_t(ctypes.sizeof(Values))

client = ctypes.CDLL(sys.argv[1])
client.hmem_gpu_open_any.restype = client.hmem_gpu_alloc.restype = ctypes.c_void_p
gpu = ctypes.c_void_p(client.hmem_gpu_open_any())
world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
following, previous = (rank + 1) % ranks, (rank - 1) % ranks


class DeviceArray:
    """It describes itself to mpi4py as an array of CuPy or PyTorch does."""

    def __init__(self, values):
        self.address = ctypes.c_void_p(client.hmem_gpu_alloc(gpu, 0, BYTES))
        self.__cuda_array_interface__ = {
            "shape": (N,),
            "typestr": "<i4",
            "data": (self.address.value, False),
            "version": 3,
        }
        if client.hmem_gpu_upload(gpu, self.address, Values(*values), BYTES):
            raise OSError("the upload failed")

    def expect(self, values):
        got = Values()
        if client.hmem_gpu_download(gpu, got, self.address, BYTES) or list(got) != values:
            raise ValueError(f"rank {rank} has {list(got)} for {values}")


def values_of(owner):
    return [100 * owner + i for i in range(N)]


def exchange(out, into):
    world.Sendrecv(out, following, recvbuf=into, source=previous)
    into.expect(values_of(previous))


def exchange_with_gaps(out, into):
    alternate = MPI.INT.Create_vector(N // 2, 1, 2).Commit()
    receive = world.Irecv([into, 1, alternate], previous)
    MPI.Request.Waitall([receive, world.Isend([out, 1, alternate], following)])
    into.expect([-1 if i % 2 else value for i, value in enumerate(values_of(previous))])


def reduce(out, into):
    world.Iallreduce(out, into, MPI.MAX).Wait()
    world.Allreduce(MPI.IN_PLACE, into)
    into.expect([ranks * value for value in values_of(ranks - 1)])


def transpose(out, into):
    each = N // ranks
    world.Alltoallv([out, [each] * ranks], [into, [each] * ranks])
    into.expect([100 * owner + each * rank + i for owner in range(ranks) for i in range(each)])


def put(out, into):
    window = MPI.Win.Create(into, comm=world)
    window.Fence()
    window.Put(out, following)
    window.Fence()
    into.expect(values_of(previous))
    window.Free()


for case in exchange, exchange_with_gaps, reduce, transpose, put:
    case(DeviceArray(values_of(rank)), DeviceArray(BLANK))
if world.allgather(rank) == list(range(ranks)) and rank == 0:
    print("verified arrays")
