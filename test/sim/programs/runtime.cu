/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary program, built against the vendor's own headers and library: with nvcc or clang, or
 * as C for cudart or HIP. It checks the usual calls, and prints the PCI bus of each device it sees.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define PROPERTIES hipDeviceProp_t
#define WARP_SIZE hipDeviceAttributeWarpSize
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define PROPERTIES struct cudaDeviceProp
#define WARP_SIZE cudaDevAttrWarpSize
#endif

#define CHECK(condition) check(condition, #condition, __LINE__)
#define GIVES(error, call) CHECK(GPU(call) == GPU(error))
#define OK(call) GIVES(Success, call)

enum {
	LEN = 4096
};

static void check(int holds, const char *condition, int line)
{
	if (holds)
		return;
	printf("line %d: not true: %s (%s)\n", line, condition,
	       GPU(GetErrorString)(GPU(GetLastError)()));
	exit(1);
}

static char *filled(int value)
{
	void *device;

	OK(Malloc(&device, LEN));
	OK(Memset(device, value, LEN));
	OK(DeviceSynchronize());
	return (char *)device;
}

static char byte_at(const void *device)
{
	char byte = 0;

	OK(Memcpy(&byte, device, 1, GPU(MemcpyDeviceToHost)));
	return byte;
}

static int list_devices(void)
{
	int count;
	int version;

	OK(GetDeviceCount(&count));
	OK(DriverGetVersion(&version));
	OK(RuntimeGetVersion(&version));
	printf("buses");
	for (int device = 0; device < count; device++) {
		PROPERTIES properties;
		char id[32];
		int warp;

		OK(GetDeviceProperties(&properties, device));
		OK(DeviceGetAttribute(&warp, WARP_SIZE, device));
		OK(DeviceGetPCIBusId(id, sizeof(id), device));
		CHECK(warp >= 32 && warp == properties.warpSize);
		CHECK(properties.name[0] && properties.totalGlobalMem && properties.managedMemory);
		CHECK(strtol(strchr(id, ':') + 1, NULL, 16) == properties.pciBusID);
		printf(" %x", properties.pciBusID);
	}
	printf("\n");
	GIVES(ErrorInvalidDevice, SetDevice(count));
	GIVES(ErrorInvalidDevice, GetLastError());
	OK(SetDeviceFlags(GPU(DeviceScheduleYield)));
	return count;
}

static void copy_between_devices(void)
{
	char *here = filled(1);
	char *there;
	int can;

	OK(DeviceCanAccessPeer(&can, 0, 1));
	CHECK(can);
	OK(DeviceEnablePeerAccess(1, 0));
	GIVES(ErrorPeerAccessAlreadyEnabled, DeviceEnablePeerAccess(1, 0));
	OK(SetDevice(1));
	there = filled(2);
	OK(SetDevice(0));
	OK(MemcpyPeer(here, 0, there, 1, LEN));
	CHECK(byte_at(here + LEN - 1) == 2);
	OK(DeviceDisablePeerAccess(1));
	GIVES(ErrorPeerAccessNotEnabled, DeviceDisablePeerAccess(1));
	GIVES(ErrorPeerAccessNotEnabled, GetLastError());
}

static void copy_rows(void)
{
	char rows[3][5] = { "abcd", "efgh", "ijkl" };
	char back[3][5] = { "", "", "" };
	size_t before, after, total, pitch;
	void *device;

	OK(MemGetInfo(&before, &total));
	OK(MallocPitch(&device, &pitch, 5, 3));
	OK(MemGetInfo(&after, &total));
	CHECK(pitch > 5 && after < before && before <= total);
	OK(Memcpy2D(device, pitch, rows, 5, 5, 3, GPU(MemcpyHostToDevice)));
	CHECK(byte_at((char *)device + 2 * pitch) == 'i');
	OK(Memcpy2DAsync(back, 5, device, pitch, 5, 3, GPU(MemcpyDeviceToHost), NULL));
	OK(StreamSynchronize(NULL));
	CHECK(!memcmp(rows, back, sizeof(rows)));
	GIVES(ErrorInvalidPitchValue,
	      Memcpy2D(device, pitch, rows, 4, 5, 3, GPU(MemcpyHostToDevice)));
	GIVES(ErrorInvalidPitchValue, GetLastError());
	OK(Free(device));
}

static void use_managed_memory(void)
{
	void *managed;
#if defined(CUDART_VERSION) && CUDART_VERSION >= 13000
	const struct cudaMemLocation where = { cudaMemLocationTypeDevice, 0 };
#define PREFETCH_TO where, 0
#else
	const int where = 0;
#define PREFETCH_TO where
#endif

	OK(MallocManaged(&managed, LEN, GPU(MemAttachGlobal)));
	OK(MemAdvise(managed, LEN, GPU(MemAdviseSetPreferredLocation), where));
	OK(MemPrefetchAsync(managed, LEN, PREFETCH_TO, NULL));
	OK(Memset(managed, 3, LEN));
	OK(DeviceSynchronize());
	CHECK(((char *)managed)[LEN - 1] == 3);
	OK(Free(managed));
}

static void use_a_pool(void)
{
	unsigned long long threshold = ~0ULL;
	GPU(MemPool_t) pool;
	void *device;

	OK(DeviceGetDefaultMemPool(&pool, 0));
	OK(MemPoolSetAttribute(pool, GPU(MemPoolAttrReleaseThreshold), &threshold));
	OK(MallocFromPoolAsync(&device, LEN, pool, NULL));
	OK(MemsetAsync(device, 4, LEN, NULL));
	CHECK(byte_at(device) == 4);
	OK(FreeAsync(device, NULL));
	OK(MemPoolTrimTo(pool, 0));
}

static void note_byte(GPU(Stream_t) stream, GPU(Error_t) status, void *pinned)
{
	((char *)pinned)[1] = *(char *)pinned;
}

/* The simulators land a memset as late as they may, so a missing wait shows. */
static void order_two_streams(void)
{
	static char pinned[2];
	char *device = filled(5);
	GPU(Stream_t) writer, reader;
	GPU(Event_t) start, written;
	void *alias;
	float ms;

	OK(HostRegister(pinned, sizeof(pinned), GPU(HostRegisterMapped)));
	OK(HostGetDevicePointer(&alias, pinned, 0));
	OK(StreamCreateWithPriority(&writer, GPU(StreamNonBlocking), 0));
	OK(StreamCreateWithFlags(&reader, GPU(StreamNonBlocking)));
	OK(EventCreate(&start));
	OK(EventCreate(&written));
	OK(EventRecord(start, writer));
	OK(MemsetAsync(device, 6, LEN, writer));
	OK(EventRecord(written, writer));
	CHECK(byte_at(device) == 5);
	OK(StreamWaitEvent(reader, written, 0));
	OK(MemcpyAsync(alias, device, 1, GPU(MemcpyDefault), reader));
	OK(StreamAddCallback(reader, note_byte, pinned, 0));
	OK(StreamSynchronize(reader));
	CHECK(pinned[1] == 6);
	OK(EventElapsedTime(&ms, start, written));
	CHECK(ms > 0);
	OK(HostUnregister(pinned));
}

#if defined(__CUDACC__) || defined(__HIP__)
__device__ char variable[8];

__global__ void kernel(char *device)
{
	*device = variable[0];
}

static void launch(void)
{
	void *addr;

	OK(MemcpyToSymbol(variable, "xy", 2, 3));
	OK(GetSymbolAddress(&addr, variable));
	CHECK(byte_at((char *)addr + 4) == 'y');
	GIVES(ErrorInvalidValue, MemcpyToSymbol(variable, "xy", 2, 7));
	GIVES(ErrorInvalidValue, GetLastError());
	kernel<<<1, 1>>>((char *)addr);
	GIVES(ErrorNotSupported, GetLastError());
}
#else
static void launch(void)
{
	const dim3 one = { 1, 1, 1 };

	GIVES(ErrorNotSupported, LaunchKernel((const void *)launch, one, one, NULL, 0, NULL));
}
#endif

int main(void)
{
	if (list_devices() > 1)
		copy_between_devices();
	copy_rows();
	use_managed_memory();
	use_a_pool();
	order_two_streams();
	launch();
	OK(DeviceReset());
	puts("all calls are right");
	return 0;
}
