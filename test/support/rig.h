/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two endpoints in one process, each on its own fabric and domain, under the real libfabric and the
 * built plugin. Every call here fails the running cmocka test if anything goes wrong.
 *
 * HMEM_TEST_PREFIX names the build's out/ folder. Optional:
 *   HMEM_TEST_FILTER=pattern     run only tests whose "name/target" matches this glob
 *   HMEM_TEST_PEERS=1            run every test as peers too, whether or not it asks for that
 *   HMEM_TEST_REAL_GPU=1         use the real driver; tests that need the simulator are skipped
 *   HMEM_TEST_GPU=ze             run the tests for CUDA on this runtime instead
 *   HMEM_TEST_SIMULATED_DRIVER=1 with HMEM_TEST_REAL_GPU: only the loader is real, so sim() works
 *   HMEM_TEST_HMEM_PROVIDER=shm  real providers that take the direct path in this libfabric,
 *                                separated by commas; "verbs" stands for "verbs;ofi_rxm" too
 *   HMEM_TEST_TARGETS=efa,psm3   run only on these targets, which rig_targets.c names
 *   HMEM_TEST_PROVIDER_PATH=dir  further folders for FI_PROVIDER_PATH, which the rig sets
 *   HMEM_TEST_PLUGIN_FOLDER=dir  its first folder, in place of the plugin's own
 *   HMEM_TEST_VERBS_ADDRESS=ip   the address of the RDMA device that the verbs targets use
 *
 * The targets verbs-rxm, verbs-rxm-local, verbs-msg, efa and psm3 need a test bed, so they run only
 * when HMEM_TEST_TARGETS names them, and then fail if their provider is missing. They belong to
 * ON_REAL: a test that cannot run on one of them opts out with rig_skip_if(), which gives the
 * reason.
 */
#ifndef HMEM_TEST_SUPPORT_RIG_H
#define HMEM_TEST_SUPPORT_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_ext_hook_hmem.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "hmem/client.h"
#include "hmem/simgpu.h"
#include "hmem/simnic.h"
#include "hmem/util.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* What a test runs on. */
enum rig_target {
	ON_NIC_DIRECT = 1 << 0,
	ON_NIC_STAGED = 1 << 1, /* the simulated NIC without FI_HMEM */
	/* The same two with every MR mode, FI_CONTEXT2 and FI_ASYNC_IOV. */
	ON_STRICT_DIRECT = 1 << 2,
	ON_STRICT_STAGED = 1 << 3,
	ON_RXM = 1 << 4, /* tcp;ofi_rxm */
	ON_TCP = 1 << 5, /* its own RDM endpoints: "net" on 1.17, and none before */
	ON_SHM = 1 << 6,
	ON_SOCKETS = 1 << 7,
	ON_RXD = 1 << 8,
	ON_UDP = 1 << 9,
	ON_VERBS_RXM = 1 << 10,	      /* verbs;ofi_rxm, as the MPIs open it */
	ON_VERBS_RXM_LOCAL = 1 << 11, /* the same with FI_MR_LOCAL */
	ON_VERBS_MSG = 1 << 12,	      /* verbs' own connected endpoints */
	ON_EFA = 1 << 13,
	ON_PSM3 = 1 << 14,
	/* The NIC as staged cxi has it: FI_MR_ENDPOINT, and own keys of 4 bytes. Only peers use it.
	 */
	ON_BOUND_STAGED = 1 << 15,

	ON_DIRECT = ON_NIC_DIRECT | ON_STRICT_DIRECT,
	ON_BOTH_PATHS = ON_NIC_DIRECT | ON_NIC_STAGED,
	ON_NIC = ON_BOTH_PATHS | ON_STRICT_DIRECT | ON_STRICT_STAGED | ON_BOUND_STAGED,
	ON_VERBS_RDM = ON_VERBS_RXM | ON_VERBS_RXM_LOCAL,
	ON_VERBS = ON_VERBS_RDM | ON_VERBS_MSG,
	ON_BEDS = ON_VERBS | ON_EFA | ON_PSM3,
	ON_REAL = ON_RXM | ON_TCP | ON_SHM | ON_SOCKETS | ON_BEDS,
	ON_ALL = ON_NIC | ON_REAL,

	/*
	 * On the targets of AS_PEERS, a test can run in each way of enum rig_cooperation. The
	 * strict NIC then has keys and CQ data of 4 bytes, as efa does.
	 */
	NOT_ALONE = 1 << 26,
	ONLY_AS_NEIGHBOURS = NOT_ALONE | 1 << 27,
	ONLY_OVER_THE_WIRE = NOT_ALONE | 1 << 28,
	ONLY_AS_PEERS = ONLY_AS_NEIGHBOURS | ONLY_OVER_THE_WIRE,
	AND_AS_PEERS = ONLY_AS_PEERS & ~NOT_ALONE,
	ON_STAGED = ON_NIC_STAGED | ON_REAL,
	/* On these, names carry a suffix. */
	ON_RDMA = ON_STRICT_STAGED | ON_BOUND_STAGED | ON_VERBS_RDM,
	AS_PEERS = (ON_STAGED & ~ON_BEDS) | ON_RDMA | ONLY_AS_PEERS
};

/* How the rig asks for a target. Zero is the default for each member after the provider. */
struct rig_description {
	enum rig_target target;
	const char *name;
	const char *provider;
	const char *asked_as;	     /* the name in the hints, if it is another */
	enum fi_ep_type type;	     /* FI_EP_RDM, for tests that name none */
	enum fi_cq_format format;    /* FI_CQ_FORMAT_TAGGED, likewise */
	int mr_mode;		     /* offered in the hints */
	uint64_t mode;		     /* likewise */
	uint32_t api_version;	     /* 1.15; a later one only as far as libfabric has it */
	const char *source;	     /* the address to bind; by default the provider picks one */
	const char *source_variable; /* the environment variable that has it instead */
};

enum rig_cooperation {
	ALONE,
	AS_NEIGHBOURS, /* PEER=1; "peer-" in the test's name */
	OVER_THE_WIRE  /* and PEER_ENGINES=none and PEER_THRESHOLD=256K; "wire-" */
};

enum rig_runtime {
	WITH_CUDA = 1 << 0,
	WITH_HIP5 = 1 << 1,
	WITH_HIP6 = 1 << 2,
	WITH_HIP7 = 1 << 3,
	WITH_ZE = 1 << 4,
	WITH_NO_GPU = 1 << 5, /* `gpu` stays NULL, and the test may load one itself */
	WITH_HIP = WITH_HIP5 | WITH_HIP6 | WITH_HIP7,
	WITH_ANY = WITH_CUDA | WITH_HIP | WITH_ZE
};

enum side {
	TX,
	RX
};

/* Zero is the default for each. */
struct rig_options {
	uint64_t caps;	      /* besides FI_MSG; the test is skipped if the provider lacks them */
	enum fi_ep_type type; /* the target's; FI_EP_MSG endpoints come connected */
	enum fi_cq_format format;    /* the target's */
	enum fi_wait_obj wait_obj;   /* of CQs; FI_WAIT_SET gives each node one set */
	enum fi_threading threading; /* FI_THREAD_SAFE */
	uint32_t api_version;	     /* the target's */
	uint64_t op_flags[2];	     /* by enum side */
	size_t cq_size;
	bool manual_progress; /* is asked for; otherwise the provider chooses */
	bool selective;
	bool counters;
	bool no_cq;
	bool remote_peer;  /* the nodes will talk to another process, and not to each other */
	bool no_endpoints; /* stop after the CQs and counters; see rig_bind() */
	bool unhooked[2];  /* by node: uses the provider's own fabric */
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_wait *wait_set;
	struct fid_av *av;
	struct fid_cq *cq[2];
	struct fid_cntr *cntr[2];
	struct fid_pep *pep;
	struct fid_ep *ep; /* a test that closes any of these sets it to NULL */
	fi_addr_t peer;
	struct fi_hook_hmem_ops *hook; /* NULL if unhooked */
	struct fid_fabric *wrapped_fabric;
};

struct rig_buffer;

struct rig {
	struct node a;
	struct node b;
	enum rig_target target;
	const struct rig_description *description;
	const char *provider;
	bool direct; /* plain device memory should take the direct path */
	enum rig_cooperation peers;
	struct rig_options options;
	struct rig_buffer *buffers;
	uint64_t next_key;
	const void *argument; /* from the table of tests */
};

struct rig_test {
	const char *name;
	void (*run)(struct rig *rig);
	unsigned targets;
	unsigned runtimes; /* 0 for rig_usual_runtime() */
	const void *argument;
};

#define RIG_TEST(function, ...) \
	{ \
		.name = #function, .run = function, .targets = __VA_ARGS__ \
	}

/*
 * Runs each test on each of its targets, in one child process per runtime. After a test it closes
 * everything, checks that no MR, pin or simulator fault is left, and resets settings and switches.
 */
int rig_main(const struct rig_test *tests, size_t count);

extern struct hmem_gpu *gpu;
extern enum rig_runtime rig_runtime;
extern struct simnic_state *nic;

/* Whether the GPU is a real one. The other two then skip the test. */
bool rig_on_hardware(void);
void rig_need_simulator(void);
struct simgpu_state *sim(void);

/* Skips the test if the condition holds, and prints why. A child that the test started exits. */
void rig_skip_if(bool condition, const char *reason);

/* Skips the test if a child ended in that way. `status` comes from waitpid(). */
void rig_skip_like_child(int status);

/*
 * For an open call that a provider need not have, and that failed with `ret`. Repeat the call on
 * rig_inner() of its handles, and pass that result as `inner_ret`. The test is skipped if the
 * provider lacks the call too, and fails otherwise, so that a fault of the hook cannot hide.
 */
void rig_skip_as_unsupported(int ret, int inner_ret);

/* The provider's own handle for one of the node's, or NULL for NULL. */
void *rig_inner(const struct node *node, void *handle);

/* The runtime of tests that name none: CUDA, or on hardware the first that has a GPU, else 0. */
enum rig_runtime rig_usual_runtime(void);

/*
 * A runtime's library, and that library loaded and initialised. HMEM_TEST_GPU may put another
 * simulator in CUDA's place. On hardware, any runtime but the usual one skips the test.
 */
const char *rig_library(enum rig_runtime runtime);
struct hmem_gpu *rig_load_gpu(enum rig_runtime runtime);

/* Sets FI_OFI_HOOK_HMEM_<name> for this test. It takes effect at rig_open(), as do NIC switches. */
void rig_set(const char *name, const char *value);

/* `options` may be NULL. After rig_close() a test may open again; its buffers stay. */
void rig_open(struct rig *rig, const struct rig_options *options);
void rig_close(struct rig *rig);

/*
 * For a process that ends with endpoints open. shm names a region after its process, and refuses
 * to enable an endpoint whose name is still in /dev/shm when that id comes round again.
 */
void rig_remove_shm_regions(pid_t owner);

/* Whether HMEM_TEST_TARGETS names a target that needs a test bed. */
bool rig_has_bed(void);

/* Whether HMEM_TEST_HMEM_PROVIDER names the provider or its core. */
bool rig_provider_goes_direct(const char *provider);

/* The address that the target's endpoints bind, or NULL. */
const char *rig_source(const struct rig *rig);

/* The info that rig_open() would use. The caller frees it. */
struct fi_info *rig_info(const struct rig *rig, const struct rig_options *options);

/* Binds the node's AV, CQs and counters to an endpoint, as the options say, and enables it. */
void rig_bind(const struct rig *rig, const struct node *node, struct fid_ep *ep);

/*
 * Makes node b listen, and returns its address. That also becomes the destination in node a's
 * info, as older releases of verbs resolve it when they open the endpoint.
 */
const void *rig_listen(struct rig *rig);

/* Returns the address of `ep` in the node's AV. */
fi_addr_t rig_address(const struct node *node, struct fid_ep *ep);

/* Buffers that go with the test. Each starts filled with RIG_BLANK, unless it is over 256 MiB. */
#define RIG_BLANK 0xee
char *rig_alloc(struct rig *rig, enum hmem_gpu_memory kind, size_t len);
char *rig_device(struct rig *rig, size_t len);
char *rig_host(struct rig *rig, size_t len);
void rig_free(struct rig *rig, void *buf);

/* The descriptor that a host buffer of the rig needs: NULL unless the NIC has FI_MR_LOCAL. */
void *rig_desc(struct rig *rig, const struct node *node, const void *buf);

/* Registers any memory, as the MR mode demands, until rig_close(). */
struct fid_mr *rig_register(struct rig *rig, const struct node *node, void *buf, size_t len,
			    uint64_t access);

/* Registers it for remote access, and says how a peer names it. */
struct fi_rma_iov rig_expose(struct rig *rig, const struct node *node, void *buf, size_t len);

/* These take device and host memory alike. */
void rig_write(void *buf, const void *bytes, size_t len);
void rig_read(void *bytes, const void *buf, size_t len);
void rig_fill(void *buf, size_t len, unsigned seed);
void rig_expect(const void *buf, size_t len, unsigned seed);
void rig_expect_blank(const void *buf, size_t len);

/* Drives both nodes, and takes no entry. */
void rig_progress(const struct rig *rig);

/* For RETRY. False when the time has run out. */
bool rig_retry(const struct rig *rig, int64_t *deadline);

/* The result of a call that is repeated, with progress, while it gives -FI_EAGAIN. */
#define RETRY(rig, call) \
	__extension__({ \
		int64_t deadline_ = 0; \
		ssize_t ret_; \
		while ((ret_ = (call)) == -FI_EAGAIN && rig_retry(rig, &deadline_)) \
			continue; \
		ret_; \
	})
#define POST(rig, call) assert_int_equal(RETRY(rig, call), 0)
#define OK(call) assert_int_equal(call, 0)

/* Takes one entry or error, with `err` 0 for an entry. False if there is none yet. */
bool rig_poll(struct fid_cq *cq, struct fi_cq_err_entry *entry);

/* Waits for one. */
struct fi_cq_err_entry rig_wait(const struct rig *rig, struct fid_cq *cq);

/* Waits for a success with this context. */
struct fi_cq_err_entry rig_done(const struct rig *rig, struct fid_cq *cq, const void *context);

/* Checks that nothing arrives on the CQ for a while. */
void rig_expect_quiet(const struct rig *rig, struct fid_cq *cq);

/* Drives the peer, and not this counter's CQs, until the counter reaches the value. */
void rig_wait_count(const struct rig *rig, struct fid_cntr *cntr, uint64_t value);

/*
 * Under FI_RX_CQ_DATA a remote write with CQ data uses up a receive, so this posts one on node b.
 * Returns the context that the write's entry will have there, which is NULL otherwise.
 */
void *rig_await_cq_data(struct rig *rig);

/* `len`, or the provider's longest message if that is shorter. */
size_t rig_longest(const struct rig *rig, size_t len);

/* Sends new bytes from `from` on node a to `to` on node b, and checks both entries and the data. */
void rig_transfer(struct rig *rig, void *from, void *to, size_t len);

struct fi_hook_hmem_stats rig_stats(const struct node *node);

#endif
