! SPDX-License-Identifier: BSD-2-Clause
! Device buffers through one of Fortran's bindings: BINDING is 77, 90 or 2008.
program bindings
  use, intrinsic :: iso_c_binding
#if BINDING == 2008
  use mpi_f08
#define HANDLE(kind) type(kind)
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
#ifndef HANDLE
#define HANDLE(kind) integer
#endif

  interface
    type(c_ptr) function hmem_gpu_open_any() bind(c)
      import
    end function
    type(c_ptr) function hmem_gpu_alloc(gpu, kind, len) bind(c)
      import
      type(c_ptr), value :: gpu
      integer(c_int), value :: kind
      integer(c_size_t), value :: len
    end function
    integer(c_int) function hmem_gpu_upload(gpu, to, from, len) bind(c)
      import
      type(c_ptr), value :: gpu, to, from
      integer(c_size_t), value :: len
    end function
  end interface
  procedure(hmem_gpu_upload), bind(c) :: hmem_gpu_download

  integer, parameter :: n = 12, ranks = 3, blank = -1
  integer(c_size_t), parameter :: bytes = 4 * n
  integer, pointer, contiguous :: out(:), in(:)
  type(c_ptr) :: gpu
  integer :: rank, next, previous, i, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  gpu = hmem_gpu_open_any()
  if (.not. c_associated(gpu)) error stop 'there is no GPU'
  call c_f_pointer(hmem_gpu_alloc(gpu, 0, bytes), out, [n])
  call c_f_pointer(hmem_gpu_alloc(gpu, 0, bytes), in, [n])
  call store(out, values_of(rank))
  call exchange()
  call exchange_with_gaps()
  call exchange_persistently()
  call reduce()
  call transpose_blocks()
  call broadcast_from_bottom()
  call put()
  call write_and_read()
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) print '(a)', 'verified bindings'
  call MPI_Finalize(error)

contains

  function values_of(owner)
    integer, intent(in) :: owner
    integer :: values_of(n)

    values_of = [(100 * owner + i, i = 1, n)]
  end function

  subroutine store(device, values)
    integer, pointer, contiguous, intent(in) :: device(:)
    integer, target, intent(in) :: values(n)

    if (hmem_gpu_upload(gpu, c_loc(device), c_loc(values), bytes) /= 0) error stop 'upload'
  end subroutine

  subroutine clear()
    call store(in, [(blank, i = 1, n)])
  end subroutine

  subroutine expect(values, what)
    integer, intent(in) :: values(n)
    character(*), intent(in) :: what
    integer, target :: got(n)

    if (hmem_gpu_download(gpu, c_loc(got), c_loc(in), bytes) /= 0) error stop 'download'
    if (all(got == values)) return
    print *, what, ' gave', got
    call MPI_Abort(MPI_COMM_WORLD, 1, error)
  end subroutine

  subroutine exchange()
    call clear()
    call MPI_Sendrecv(out, n, MPI_INTEGER, next, 0, in, n, MPI_INTEGER, previous, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call expect(values_of(previous), 'Sendrecv')
  end subroutine

  subroutine exchange_with_gaps()
    HANDLE(MPI_Datatype) :: alternate
    HANDLE(MPI_Request) :: requests(2)

    call clear()
    call MPI_Type_vector(n / 2, 1, 2, MPI_INTEGER, alternate, error)
    call MPI_Type_commit(alternate, error)
    call MPI_Irecv(in, 1, alternate, previous, 0, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(out, 1, alternate, next, 0, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call expect(merge(values_of(previous), blank, [(mod(i, 2) == 1, i = 1, n)]), 'Irecv')
  end subroutine

  subroutine exchange_persistently()
    HANDLE(MPI_Request) :: request
    integer :: round
    logical :: done

    call MPI_Recv_init(in, n, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, request, error)
    do round = 1, 2
      call clear()
      call MPI_Start(request, error)
      call MPI_Send(out, n, MPI_INTEGER, next, 0, MPI_COMM_WORLD, error)
      done = .false.
      do while (.not. done)
        call MPI_Test(request, done, MPI_STATUS_IGNORE, error)
      end do
      call expect(values_of(previous), 'Recv_init')
    end do
    call MPI_Request_free(request, error)
  end subroutine

  subroutine reduce()
    HANDLE(MPI_Request) :: request

    call clear()
    call MPI_Iallreduce(out, in, n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call expect(values_of(ranks - 1), 'Iallreduce')
    call MPI_Allreduce(MPI_IN_PLACE, in, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call expect(ranks * values_of(ranks - 1), 'Allreduce')
  end subroutine

  subroutine transpose_blocks()
    integer, parameter :: each = n / ranks
    integer :: counts(ranks), places(ranks), owner

    counts = each
    places = [(each * i, i = 0, ranks - 1)]
    call clear()
    call MPI_Alltoallv(out, counts, places, MPI_INTEGER, in, counts, places, MPI_INTEGER, &
                       MPI_COMM_WORLD, error)
    call expect([((100 * owner + each * rank + i, i = 1, each), owner = 0, ranks - 1)], 'Alltoallv')
  end subroutine

  subroutine broadcast_from_bottom()
    HANDLE(MPI_Datatype) :: absolute
    integer(MPI_ADDRESS_KIND) :: addresses(1)

    call store(in, values_of(rank))
    call MPI_Get_address(in, addresses(1), error)
    call MPI_Type_create_hindexed(1, [n], addresses, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, error)
    call expect(values_of(1), 'Bcast')
  end subroutine

  subroutine put()
    HANDLE(MPI_Win) :: window

    call clear()
    call MPI_Win_create(in, int(bytes, MPI_ADDRESS_KIND), 4, MPI_INFO_NULL, MPI_COMM_WORLD, &
                        window, error)
    call MPI_Win_fence(0, window, error)
    call MPI_Put(out, n, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, window, error)
    call MPI_Win_fence(0, window, error)
    call expect(values_of(previous), 'Put')
    call MPI_Win_free(window, error)
  end subroutine

  subroutine write_and_read()
    HANDLE(MPI_File) :: file

    call clear()
    call MPI_File_open(MPI_COMM_WORLD, 'bindings.data', MPI_MODE_CREATE + MPI_MODE_RDWR + &
                       MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, error)
    call MPI_File_write_at(file, int(rank * bytes, MPI_OFFSET_KIND), out, n, MPI_INTEGER, &
                           MPI_STATUS_IGNORE, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_File_read_at(file, int(next * bytes, MPI_OFFSET_KIND), in, n, MPI_INTEGER, &
                          MPI_STATUS_IGNORE, error)
    call MPI_File_close(file, error)
    call expect(values_of(next), 'File_read_at')
  end subroutine
end program
