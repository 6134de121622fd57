/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the transfer calls share. Each has the same shape:
 *
 *	if (hmem_buffer_is_host(ep, buf, len, &scan))
 *		return hmem_host_result(ep, kind, len, <the same call on the provider>);
 *	return hmem_post(ep, <the call's arguments, as a struct hmem_xfer>, &scan);
 */
#ifndef HMEM_HOOK_DATA_POST_H
#define HMEM_HOOK_DATA_POST_H

#include <rdma/fi_rma.h>

#include "endpoint.h"
#include "hmem/host.h"
#include "hmem/op.h"

/* Marks the inject calls, which have no flags, context or completion. Never reaches a provider. */
#define HMEM_INJECT_CALL (1ULL << 23)

static inline struct hmem_ep *hmem_ep(struct fid_ep *fid)
{
	return HMEM_SELF(struct hmem_ep, fid);
}

HMEM_INLINE bool hmem_has_slow_path(const struct hmem_ep *ep)
{
	return HMEM_UNLIKELY(
		atomic_load_explicit(&ep->core->slow_path_reasons, memory_order_relaxed));
}

/*
 * These return true if the call can be passed on: all is host memory, no chunked operation is
 * ahead of it, and FI_TRIGGER is not a default flag. `scan` is valid if they return false.
 */
bool hmem_scan_buffer(const struct hmem_ep *ep, const void *buf, size_t len,
		      struct hmem_scan *scan);
bool hmem_scan_vector(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan);
bool hmem_scan_lists(const struct hmem_ep *ep, const struct hmem_list *lists, size_t count,
		     struct hmem_scan *scan);

HMEM_INLINE bool hmem_buffer_is_host(const struct hmem_ep *ep, const void *buf, size_t len,
				     struct hmem_scan *scan)
{
	return (hmem_surely_host(buf) && !hmem_has_slow_path(ep)) ||
	       hmem_scan_buffer(ep, buf, len, scan);
}

HMEM_INLINE bool hmem_vector_is_host(const struct hmem_ep *ep, const struct iovec *iov,
				     size_t count, struct hmem_scan *scan)
{
	return ((hmem_no_runtime() || (count == 1 && iov && hmem_surely_host(iov->iov_base))) &&
		!hmem_has_slow_path(ep)) ||
	       hmem_scan_vector(ep, iov, count, scan);
}

/* A triggered operation names a counter of ours, so it cannot be passed on even for host memory. */
HMEM_INLINE bool hmem_msg_is_host(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
				  uint64_t flags, struct hmem_scan *scan)
{
	if (HMEM_LIKELY(!(flags & FI_TRIGGER)))
		return hmem_vector_is_host(ep, iov, count, scan);
	hmem_scan_vector(ep, iov, count, scan);
	return false;
}

/*
 * After FI_MORE a provider may hold its work back until the next call. If that call has device
 * memory, the hook may refuse it before the provider hears of it, and the work would never start.
 * So the flag is dropped in a process that uses a GPU and relies on the hook for it.
 */
HMEM_INLINE uint64_t hmem_host_flags(const struct hmem_ep *ep, uint64_t flags)
{
	return HMEM_UNLIKELY(flags & FI_MORE) && ep->core->domain->drops_more ? flags & ~FI_MORE :
										flags;
}

void hmem_note_host_op(struct hmem_ep_core *core, enum hmem_kind kind, size_t bytes);
size_t hmem_vector_bytes(const struct iovec *iov, size_t count);

HMEM_INLINE bool hmem_notes_host_ops(const struct hmem_ep *ep, enum hmem_kind kind)
{
	return atomic_load_explicit(&ep->core->host_notes[kind], memory_order_relaxed);
}

HMEM_INLINE ssize_t hmem_host_result(const struct hmem_ep *ep, enum hmem_kind kind, size_t bytes,
				     ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_notes_host_ops(ep, kind)) && !ret)
		hmem_note_host_op(ep->core, kind, bytes);
	return ret;
}

HMEM_INLINE ssize_t hmem_host_vector_result(const struct hmem_ep *ep, enum hmem_kind kind,
					    const struct iovec *iov, size_t count, ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_notes_host_ops(ep, kind)) && !ret)
		hmem_note_host_op(ep->core, kind, hmem_vector_bytes(iov, count));
	return ret;
}

/* Which of a family's calls was made. The provider gets the same one wherever that is possible. */
enum hmem_form {
	HMEM_FORM_BUFFER, /* fi_send, fi_trecv, fi_read, fi_atomic and so on */
	HMEM_FORM_VECTOR,
	HMEM_FORM_MSG,
	HMEM_FORM_DATA, /* fi_senddata, fi_tsenddata and fi_writedata */
	HMEM_FORM_INJECT,
	HMEM_FORM_INJECT_DATA
};

/* The arguments of one transfer call of any family but the collectives. */
struct hmem_xfer {
	/* Makes the call, in the given form, on one of the provider's endpoints. */
	ssize_t (*call)(struct fid_ep *ep, const struct hmem_xfer *xfer);
	enum hmem_kind kind;
	enum hmem_form form;
	uint64_t flags; /* Those that apply, whether they are an argument or the endpoint's. */
	void *context;
	fi_addr_t addr;
	uint64_t data;
	struct hmem_list *lists; /* An atomic has its operand, result and compare values here. */
	size_t list_count;
	union {
		struct {
			uint64_t tag;
			uint64_t ignore;
		};
		struct {
			const struct fi_rma_iov *rma_iov; /* For an atomic, lengths are counts. */
			size_t rma_iov_count;
		};
	};
	bool is_atomic;
	enum fi_datatype datatype;
	enum fi_op op;
};

/* The flags that apply to a call which takes none. */
HMEM_INLINE uint64_t hmem_implied_flags(const struct hmem_ep *ep, enum hmem_kind kind,
					enum hmem_form form)
{
	const uint64_t data =
		form == HMEM_FORM_DATA || form == HMEM_FORM_INJECT_DATA ? FI_REMOTE_CQ_DATA : 0;

	return data |
	       (form >= HMEM_FORM_INJECT ? HMEM_INJECT_CALL : ep->op_flags[hmem_dir_of(kind)]);
}

/* A list of bytes that an operation of this kind reads or writes. */
HMEM_INLINE struct hmem_list hmem_byte_list(enum hmem_kind kind, const struct iovec *iov,
					    void **desc, size_t count)
{
	const bool in = kind == HMEM_RECV || kind == HMEM_READ;

	return (struct hmem_list){ iov, desc, count, 1, in ? HMEM_FLOW_IN : HMEM_FLOW_OUT, 0 };
}

/* The descriptor for a form that takes one buffer. */
HMEM_INLINE void *hmem_first_desc(const struct hmem_list *list)
{
	return list->desc ? list->desc[0] : NULL;
}

/*
 * Posts a call that cannot simply be passed on, and returns what the application is to get. It may
 * change `xfer` and its lists. `prefix` is the length of the FI_MSG_PREFIX, if the call has one.
 */
ssize_t hmem_post(struct hmem_ep *ep, struct hmem_xfer *xfer, size_t prefix,
		  const struct hmem_scan *scan);

/* Points a message of any family at a record's, or a list's, segments. */
#define HMEM_REDIRECT(msg, segments, new_context) \
	((msg)->msg_iov = (segments)->iov, (msg)->desc = (segments)->desc, \
	 (msg)->context = (new_context))

struct hmem_post {
	uint64_t flags; /* hmem_post_begin() replaces them with those to post */
	struct hmem_transfer transfer;
};

/* Starts a post that has no list yet. */
HMEM_INLINE void hmem_post_init(struct hmem_post *post, enum hmem_kind kind, void *context,
				uint64_t flags)
{
	post->flags = flags;
	post->transfer.kind = kind;
	post->transfer.context = context;
	post->transfer.list_count = 0;
	post->transfer.prefix = 0;
	post->transfer.must_stage = FI_HOOK_HMEM_NO_REASON;
	post->transfer.stages_operands = false;
	post->transfer.shows_device_memory = false;
	post->transfer.whole = NULL;
	post->transfer.may_rndv = false;
	post->transfer.tracked = false;
	post->transfer.reason = FI_HOOK_HMEM_NO_REASON;
}

HMEM_INLINE const struct hmem_list *hmem_post_add(struct hmem_post *post, struct hmem_list list)
{
	post->transfer.lists[post->transfer.list_count] = list;
	return &post->transfer.lists[post->transfer.list_count++];
}

/* The usual case: one list of bytes. */
HMEM_INLINE const struct hmem_list *
hmem_post_vector(struct hmem_post *post, const struct iovec *iov, void **desc, size_t count)
{
	return hmem_post_add(post, hmem_byte_list(post->transfer.kind, iov, desc, count));
}

/*
 * On success, the caller posts the lists, the context and the flags as they now stand, and returns
 * hmem_post_end() of the result.
 */
int hmem_post_begin(struct hmem_ep *ep, struct hmem_post *post, const struct hmem_scan *scan);

/* For a transmit: -FI_EAGAIN while a chunked operation is still ahead of it. */
int hmem_post_await_turn(struct hmem_ep_core *core);

void hmem_post_refused(struct hmem_ep *ep, const struct hmem_post *post, ssize_t ret);

HMEM_INLINE ssize_t hmem_post_end(struct hmem_ep *ep, const struct hmem_post *post, ssize_t ret)
{
	hmem_op_posted(ep->core->pool, &post->transfer, ret);
	if (HMEM_UNLIKELY(ret))
		hmem_post_refused(ep, post, ret);
	return ret;
}

/* A peek or discard moves no data, and must not show the provider a device address. */
#define HMEM_MOVES_NO_DATA (FI_PEEK | FI_DISCARD)
extern const struct iovec hmem_no_buffer;

#endif
