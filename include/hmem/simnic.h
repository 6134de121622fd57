/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulated NIC, libsimnic-fi.so: a libfabric provider that is as strict as the strictest
 * GPUDirect hardware. This is what tests can see and change; they find simnic_state() with dlsym().
 *
 * The plugin never includes this.
 */
#ifndef HMEM_SIMNIC_H
#define HMEM_SIMNIC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define SIMNIC_PROVIDER "simnic"
#define SIMNIC_LIBRARY "libsimnic-fi.so"

/*
 * With this variable set to "cxi" or "opx" when libfabric starts, the NIC takes that provider's
 * name, limits and habits, and hides the real one. With SIMNIC_UNKNOWN_PROVIDER it takes only a
 * name that the hook does not know. A profile's modes are demanded besides those of the switches.
 */
#define SIMNIC_PROFILE_VARIABLE "SIMNIC_PROFILE"
#define SIMNIC_UNKNOWN_PROVIDER "plainnic"

/* What the NIC offers and demands. Zero is the default. Change it only while no domain is open. */
struct simnic_switches {
	bool no_hmem;	      /* offers no FI_HMEM, yet accepts any iface, as host memory */
	unsigned deaf_ifaces; /* 1 << enum fi_hmem_iface for each that gives -FI_ENOSYS */
	int mr_mode;   /* any of FI_MR_LOCAL, FI_MR_ENDPOINT, FI_MR_PROV_KEY, FI_MR_VIRT_ADDR */
	uint64_t mode; /* any of FI_CONTEXT, FI_CONTEXT2, FI_MSG_PREFIX, FI_RX_CQ_DATA, FI_ASYNC_IOV
			*/
	size_t iov_limit;    /* 0 for 8 */
	size_t max_msg_size; /* 0 for no limit */
	size_t mr_key_size;  /* 0 for 8 */
	size_t cq_data_size; /* 0 for the profile's */
	size_t queue_depth;  /* transmits outstanding before -FI_EAGAIN; 0 for no limit */
	size_t pin_budget;   /* bytes of device memory registered at once; 0 for no limit */
	bool dmabuf_only;    /* refuses device memory that is given by address */
	bool holds_more;     /* starts no FI_MORE work until a call without the flag */
	bool mr_outlives_ep; /* under FI_MR_ENDPOINT, a bound MR cannot close first; else it must */
	bool auto_progress;  /* has a progress thread */
	unsigned entry_delay; /* counts a completion this many CQ or counter reads before its entry
			       */

	/* A positive FI_E* code for each post with a device buffer, though registering it works. */
	int device_post_error;

	/* For cxi. A build without GPU support still offers FI_HMEM, and fails to map the memory.
	 */
	bool no_gpu_support;
	bool fork_safe; /* as under CXI_FORK_SAFE, injects are copied without being mapped */
};

#define SIMNIC_INJECT_SIZE 256
#define SIMNIC_PREFIX_SIZE 32

enum simnic_call {
	SIMNIC_POST,	 /* any of the 37 transfer calls */
	SIMNIC_REGISTER, /* any of the three registration calls, and enabling an MR */
	SIMNIC_OPEN,	 /* a domain, endpoint, CQ or counter */
	SIMNIC_CLOSE,	 /* the same */
	SIMNIC_TRANSFER, /* an accepted transmit; failing it gives an error completion */
	SIMNIC_CALL_KINDS
};

/* A transfer call as the NIC received it. Of each list it has the first segment. */
struct simnic_post {
	const char *call; /* as in the man pages: "fi_send", "fi_inject_writedata" */
	void *context;
	uint64_t flags; /* 0 for calls that take none */
	const void *buf;
	void *desc;
	size_t count;
};

/* A registration as the NIC received it. */
struct simnic_registration {
	const void *addr;
	size_t len;
	uint64_t access;
	uint64_t key;
	uint64_t flags;
	int iface;
	uint64_t device;     /* all 64 bits of the union */
	bool lacked_context; /* of simulated CUDA memory, whose context was not current */
};

struct simnic_state {
	struct simnic_switches switches;

	/* The Nth call from now of a kind in `fail_kinds` (1 << kind) fails. 0 for none. */
	atomic_long fail_countdown;
	atomic_uint fail_kinds;
	atomic_bool fail_always; /* and so does every one after it */
	atomic_int fail_error;	 /* a positive FI_E* code; 0 for FI_EIO */

	/* Called at the start of each call, under no lock of the NIC. May block. */
	void (*_Atomic observer)(enum simnic_call call);

	_Atomic uint64_t device_registrations; /* that succeeded */
	_Atomic uint64_t host_registrations;
	_Atomic uint64_t remote_registrations; /* of either kind, with remote access */
	_Atomic int64_t open_mrs;
	_Atomic int64_t pinned_bytes;
	_Atomic uint64_t violations; /* of the rules, each failed and logged on stderr */

	/* Meaningful only when one thread makes the calls. */
	struct simnic_post last_post;
	struct simnic_registration last_registration;

	_Atomic uint64_t contextless_registrations; /* attempts with `lacked_context` */

	_Atomic uint64_t
		mislabelled_registrations;     /* attempts on host memory with a device iface */
	_Atomic uint64_t dmabuf_registrations; /* attempts with FI_MR_DMABUF */
	_Atomic uint64_t shared_registrations; /* answered with an MR from opx's cache */
	_Atomic uint64_t refused_posts;	       /* by `device_post_error` */
	_Atomic uint64_t domains_opened;
	_Atomic uint64_t last_domain_caps;
	_Atomic uint64_t last_endpoint_caps;
	_Atomic unsigned last_cxi_options; /* of the domain on which one was last set */
};

struct fid;
struct fid_ep;
struct fi_cq_tagged_entry;

/* An extension table that every profile has on its domains, and that the hook knows nothing of. */
#define SIMNIC_DOMAIN_OPS "simnic_domain_ops"

struct simnic_domain_ops {
	int (*count_objects)(struct fid *domain, size_t *count);
};

/* The layout of cxi's struct fi_cxi_dom_ops, whose names are "dom_ops_v1" to "dom_ops_v6". */
struct simnic_cxi_domain_ops {
	int (*cntr_read)(struct fid *domain, unsigned cntr, uint64_t *value, struct timespec *when);
	int (*topology)(struct fid *domain, unsigned *group, unsigned *switch_id, unsigned *core);
	int (*enable_hybrid_mr_desc)(struct fid *domain, bool enable);
	size_t (*ep_get_unexp_msgs)(struct fid_ep *ep, struct fi_cq_tagged_entry *entries,
				    size_t count, uint64_t *sources, size_t *total);
	int (*get_dwq_depth)(struct fid *domain, size_t *depth);
	int (*enable_mr_match_events)(struct fid *domain, bool enable);
	int (*enable_optimized_mrs)(struct fid *domain, bool enable);
};

enum simnic_cxi_option {
	SIMNIC_CXI_HYBRID_MR_DESC = 1 << 0,
	SIMNIC_CXI_MR_MATCH_EVENTS = 1 << 1,
	SIMNIC_CXI_OPTIMIZED_MRS = 1 << 2
};

/* The layout of cxi's struct fi_cxi_cntr_ops. */
#define SIMNIC_CXI_COUNTER_OPS "cxi_counter_ops"

struct simnic_cxi_cntr_ops {
	int (*set_wb_buffer)(struct fid *cntr, void *buf, size_t len);
	int (*get_mmio_addr)(struct fid *cntr, void **addr, size_t *len);
};

__attribute__((visibility("default"))) struct simnic_state *simnic_state(void);

#endif
