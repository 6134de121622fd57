/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary libfabric program that happens to keep its buffers on a GPU. It tells libfabric
 * nothing about that, registers nothing, and copies nothing for the network's sake.
 *
 *	cc -o exchange exchange.c $(pkg-config --cflags --libs libfabric) -ldl
 *	fi_hmem run --stats -- ./exchange tcp
 *
 * Two processes swap messages and verify them. The program finds CUDA or HIP when it runs, so that
 * it builds with no GPU SDK. With no GPU, add --simulate cuda to the second line.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#define LARGEST ((size_t)4 << 20)
#define MUST(call) must(call, #call)

struct side {
	int rank;
	int socket; /* to the other side, for addresses */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
};

/* These stand for your own cudaMalloc() and cudaMemcpy(). CUDA and HIP agree on their types. */
struct gpu {
	int (*allocate)(void **device, size_t len);
	int (*release)(void *device);
	int (*upload)(void *device, const void *host, size_t len);
	int (*download)(void *host, const void *device, size_t len);
};

static void must(ssize_t result, const char *call)
{
	if (result >= 0)
		return;
	fprintf(stderr, "exchange: %s failed with %zd\n", call, result);
	exit(1);
}

static int open_cuda(struct gpu *gpu)
{
	void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
	int (*init)(unsigned flags) = cuda ? dlsym(cuda, "cuInit") : NULL;
	int (*retain)(void **context, int device) =
		cuda ? dlsym(cuda, "cuDevicePrimaryCtxRetain") : NULL;
	int (*use)(void *context) = cuda ? dlsym(cuda, "cuCtxSetCurrent") : NULL;
	void *context;

	if (!cuda || init(0) || retain(&context, 0) || use(context))
		return -1;
	*gpu = (struct gpu){ dlsym(cuda, "cuMemAlloc_v2"), dlsym(cuda, "cuMemFree_v2"),
			     dlsym(cuda, "cuMemcpyHtoD_v2"), dlsym(cuda, "cuMemcpyDtoH_v2") };
	return 0;
}

static int open_hip(struct gpu *gpu)
{
	static const char *const names[] = { "libamdhip64.so.7", "libamdhip64.so.6",
					     "libamdhip64.so.5" };
	void *hip = NULL;
	int (*use)(int device);

	for (size_t i = 0; !hip && i < sizeof(names) / sizeof(*names); i++)
		hip = dlopen(names[i], RTLD_NOW);
	use = hip ? dlsym(hip, "hipSetDevice") : NULL;
	if (!use || use(0))
		return -1;
	*gpu = (struct gpu){ dlsym(hip, "hipMalloc"), dlsym(hip, "hipFree"),
			     dlsym(hip, "hipMemcpyHtoD"), dlsym(hip, "hipMemcpyDtoH") };
	return 0;
}

static void open_endpoint(struct side *side, const char *provider)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *info;

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	MUST(fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &side->fabric, NULL));
	MUST(fi_domain(side->fabric, info, &side->domain, NULL));
	MUST(fi_av_open(side->domain, &av_attr, &side->av, NULL));
	MUST(fi_cq_open(side->domain, &cq_attr, &side->cq, NULL));
	MUST(fi_endpoint(side->domain, info, &side->ep, NULL));
	MUST(fi_ep_bind(side->ep, &side->av->fid, 0));
	MUST(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(side->ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void meet_peer(struct side *side)
{
	char address[256] = "";
	size_t len = sizeof(address);

	MUST(fi_getname(&side->ep->fid, address, &len));
	MUST(write(side->socket, address, sizeof(address)));
	MUST(read(side->socket, address, sizeof(address)) - 1);
	MUST(fi_av_insert(side->av, address, 1, &side->peer, 0, NULL) - 1);
}

/* Returns the number of completions, 0 or 1. */
static int poll_cq(struct side *side)
{
	struct fi_cq_entry entry;
	const ssize_t count = fi_cq_read(side->cq, &entry, 1);

	if (count == -FI_EAGAIN)
		sched_yield();
	else
		must(count, "fi_cq_read");
	return count > 0;
}

/* This is the point of it all: `out` and `in` are device addresses. */
static void swap(struct side *side, const void *out, void *in, size_t len)
{
	int completed = 0;
	ssize_t ret;

	MUST(fi_recv(side->ep, in, len, NULL, FI_ADDR_UNSPEC, NULL));
	while ((ret = fi_send(side->ep, out, len, NULL, side->peer, NULL)) == -FI_EAGAIN)
		completed += poll_cq(side);
	must(ret, "fi_send");
	while (completed < 2)
		completed += poll_cq(side);
}

static unsigned char pattern(int rank, size_t len, size_t index)
{
	return (unsigned char)(1 + (rank + len + index) % 251);
}

static void swap_all_sizes(struct side *side, const struct gpu *gpu)
{
	static unsigned char host[LARGEST];
	size_t verified = 0;
	void *out;
	void *in;

	MUST(-gpu->allocate(&out, LARGEST));
	MUST(-gpu->allocate(&in, LARGEST));
	for (size_t len = 1; len <= LARGEST; len *= 2) {
		for (size_t i = 0; i < len; i++)
			host[i] = pattern(side->rank, len, i);
		MUST(-gpu->upload(out, host, len));
		swap(side, out, in, len);
		MUST(-gpu->download(host, in, len));
		for (size_t i = 0; i < len; i++, verified++)
			must(host[i] == pattern(!side->rank, len, i) ? 0 : -1, "verifying");
	}
	printf("side %d: verified all %zu bytes received on the GPU\n", side->rank, verified);
	MUST(-gpu->release(in));
	MUST(-gpu->release(out));
}

static void close_endpoint(struct side *side)
{
	char done = 0;

	/* The other side's last send may still need this side to make progress. */
	MUST(write(side->socket, &done, 1));
	while (recv(side->socket, &done, 1, MSG_DONTWAIT) < 0)
		poll_cq(side);
	MUST(fi_close(&side->ep->fid));
	MUST(fi_close(&side->cq->fid));
	MUST(fi_close(&side->av->fid));
	MUST(fi_close(&side->domain->fid));
	MUST(fi_close(&side->fabric->fid));
}

static void run_side(const char *provider, int rank, int socket)
{
	struct side side = { .rank = rank, .socket = socket };
	struct gpu gpu;

	must(open_cuda(&gpu) ? open_hip(&gpu) : 0, "finding a CUDA or HIP GPU");
	open_endpoint(&side, provider);
	meet_peer(&side);
	swap_all_sizes(&side, &gpu);
	close_endpoint(&side);
}

int main(int argc, char **argv)
{
	int sockets[2];
	int status = 0;
	pid_t child;

	if (argc != 2) {
		fputs("usage: exchange PROVIDER\n", stderr);
		return 2;
	}
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	MUST(child = fork());
	alarm(60); /* in case the other side fails and never answers */
	close(sockets[child != 0]);
	run_side(argv[1], child == 0, sockets[child == 0]);
	if (child)
		MUST(waitpid(child, &status, 0));
	return status != 0;
}
