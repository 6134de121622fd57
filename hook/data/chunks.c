/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/chunks.h"

#include <stdlib.h>

#include "data/cntr.h"
#include "data/cq_gate.h"
#include "data/post.h"

struct hmem_chunked {
	struct hmem_ep *ep; /* not an alias, which could close first */
	enum hmem_kind kind;
	uint64_t flags;
	char *buf;
	struct fi_rma_iov remote;
	fi_addr_t peer;
	uint64_t data;
	bool paused;

	size_t posted; /* bytes */
	unsigned in_flight;
	bool blocks_port;
	bool error_counted; /* by the provider */
	struct hmem_comp result;
	LIST_ENTRY(hmem_chunked) link;
	TAILQ_ENTRY(hmem_chunked) backlog_link; /* while it blocks the endpoint */
};

bool hmem_chunks_apply(struct hmem_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct hmem_ep_core *core = ep->core;
	struct hmem_engine *engine = &core->domain->engine;
	const struct iovec *iov = msg->msg_iov;
	struct fi_hook_hmem_route route;

	if (!core->domain->may_chunk || !core->dirs[HMEM_TX].cq)
		return false;
	/* The target, or a trigger, would see each part counted. */
	if (core->attr.caps & (FI_RMA_EVENT | FI_TRIGGER) || flags & (FI_INJECT | FI_FENCE))
		return false;
	if (msg->iov_count != 1 || msg->rma_iov_count != 1 || !msg->rma_iov ||
	    msg->rma_iov->len != iov->iov_len || iov->iov_len > core->attr.max_msg_size)
		return false;
	if (msg->desc && engine->regions.count)
		return false;
	return !hmem_op_route(engine, &core->scope->space, iov->iov_base, iov->iov_len, &route) &&
	       route.path == FI_HOOK_HMEM_STAGED;
}

static struct hmem_cq *cq_of(const struct hmem_chunked *job)
{
	return job->ep->core->dirs[HMEM_TX].cq;
}

static struct hmem_cntr *counter_of(const struct hmem_chunked *job)
{
	return job->ep->core->counters[job->kind].cntr;
}

/* Remote CQ data tells the target that everything is there, so it goes last and alone. */
static uint64_t part_flags(const struct hmem_chunked *job, bool last)
{
	const uint64_t weaker = FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
	const uint64_t flags = (job->flags | FI_COMPLETION) & ~FI_MORE;

	if (last || !(flags & FI_REMOTE_CQ_DATA))
		return flags;
	return (flags & ~(FI_REMOTE_CQ_DATA | weaker)) | FI_DELIVERY_COMPLETE;
}

static ssize_t post_part(struct hmem_chunked *job)
{
	const size_t len = hmem_min(HMEM_CHUNK_BYTES, job->remote.len - job->posted);
	const bool last = job->posted + len == job->remote.len;
	const struct fi_rma_iov remote = { job->remote.addr + job->posted, len, job->remote.key };
	const struct iovec iov = { job->buf + job->posted, len };
	struct fi_msg_rma msg = { NULL, NULL, 1, job->peer, &remote, 1, NULL, job->data };
	struct fid_ep *inner = job->ep->object.inner.ep;
	const struct hmem_list *list;
	struct hmem_scan scan;
	struct hmem_post post;
	ssize_t ret;

	if (last && job->flags & FI_REMOTE_CQ_DATA && job->in_flight)
		return -FI_EAGAIN;
	if (hmem_scan_buffer(job->ep, iov.iov_base, len, &scan) || !scan.found)
		return -FI_EFAULT;
	hmem_post_init(&post, job->kind, job->result.entry.op_context, part_flags(job, last));
	list = hmem_post_vector(&post, &iov, NULL, 1);
	post.transfer.whole = job;
	post.transfer.continues = job->posted > 0;
	ret = hmem_post_begin(job->ep, &post, &scan);
	if (ret)
		return ret;
	HMEM_REDIRECT(&msg, list, post.transfer.context);
	ret = hmem_post_end(
		job->ep, &post,
		(job->kind == HMEM_READ ? fi_readmsg : fi_writemsg)(inner, &msg, post.flags));
	if (!ret) {
		job->posted += len;
		job->in_flight++;
	}
	return ret;
}

static bool has_more_to_post(const struct hmem_chunked *job)
{
	return job->posted < job->remote.len && !job->result.error;
}

static void block_port(struct hmem_chunked *job, bool blocked)
{
	struct hmem_domain *domain = job->ep->core->domain;

	if (job->blocks_port == blocked)
		return;
	job->blocks_port = blocked;
	job->ep->core->backlog += blocked ? 1U : -1U;
	job->ep->core->slow_path_reasons += blocked ? 1U : -1U;
	hmem_lock(&domain->backlog_lock);
	if (blocked)
		TAILQ_INSERT_TAIL(&domain->backlog, job, backlog_link);
	else
		TAILQ_REMOVE(&domain->backlog, job, backlog_link);
	domain->has_backlog = !TAILQ_EMPTY(&domain->backlog);
	hmem_unlock(&domain->backlog_lock);
}

void hmem_chunks_progress(struct hmem_domain *domain)
{
	struct hmem_chunked *job;
	struct hmem_cq *cq = NULL;

	if (!domain->has_backlog)
		return;
	hmem_lock(&domain->backlog_lock);
	job = TAILQ_FIRST(&domain->backlog);
	if (job) {
		TAILQ_REMOVE(&domain->backlog, job, backlog_link);
		TAILQ_INSERT_TAIL(&domain->backlog, job, backlog_link);
		cq = cq_of(job);
		hmem_object_hold(&cq->object);
	}
	hmem_unlock(&domain->backlog_lock);
	if (cq) {
		hmem_cq_try_drain(cq);
		hmem_object_release(&cq->object);
	}
}

static void post_parts(struct hmem_chunked *job)
{
	ssize_t ret = 0;

	while (!ret && !job->paused && has_more_to_post(job) &&
	       job->in_flight < HMEM_CHUNKS_IN_FLIGHT)
		ret = post_part(job);
	if (ret && ret != -FI_EAGAIN)
		job->result.error = (int)-ret;
	if (!has_more_to_post(job))
		block_port(job, false);
}

static void destroy(struct hmem_chunked *job)
{
	block_port(job, false);
	if (counter_of(job))
		counter_of(job)->chunked_operations--;
	LIST_REMOVE(job, link);
	free(job);
}

/* The provider counts every part. Each was hidden as it came, and now one is shown. */
static void report(struct hmem_chunked *job)
{
	const bool selective = job->ep->core->dirs[HMEM_TX].selective;
	struct hmem_cntr *cntr = counter_of(job);
	struct hmem_cq *cq = cq_of(job);

	if (cntr && !job->result.error)
		cntr->adjust.parts--;
	else if (cntr && !job->error_counted)
		fi_cntr_adderr(cntr->object.inner.cntr, 1);
	if (job->result.error)
		job->result.entry.len = 0;
	if ((job->result.error || !selective || job->flags & FI_COMPLETION) && !cq->is_private)
		hmem_comp_queue_push(&cq->comps, &job->result);
	destroy(job);
}

static bool is_over(const struct hmem_chunked *job)
{
	return !job->in_flight && !has_more_to_post(job);
}

void hmem_chunks_advance(struct hmem_cq *cq)
{
	struct hmem_chunked *job;
	struct hmem_chunked *next;

	LIST_FOREACH_SAFE(job, &cq->chunked, link, next) {
		post_parts(job);
		if (is_over(job) && !hmem_comp_queue_reserve(&cq->comps, 1))
			report(job);
	}
}

void hmem_chunks_complete(struct hmem_op *part, const struct hmem_completion *completion)
{
	struct hmem_chunked *job = part->whole;
	struct hmem_cntr *cntr = counter_of(job);
	struct fi_cq_tagged_entry *result = &job->result.entry;
	int error = completion->error;

	if (cntr && !error)
		cntr->adjust.parts++;
	else if (cntr && job->error_counted)
		cntr->adjust.failed_parts++;
	job->error_counted |= error != 0;

	/* Once the error count has risen, the application may have reused the buffer. */
	for (uint32_t i = 0; job->result.error && i < part->segment_count; i++)
		part->segments[i].flow = HMEM_FLOW_OUT;
	if (hmem_op_complete(part, completion) == HMEM_FAIL)
		error = FI_EIO;
	if (!job->result.error) {
		job->result.error = error;
		job->result.prov_errno = completion->prov_errno;
		result->flags = completion->entry->flags;
		result->len += completion->entry->len;
	}
	job->in_flight--;

	/* Now, so that it keeps its place among the entries. It takes the room of the part's. */
	if (is_over(job))
		report(job);
}

ssize_t hmem_chunks_start(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg_rma *msg,
			  uint64_t flags)
{
	struct hmem_chunked *job;
	struct hmem_cq *cq = ep->core->dirs[HMEM_TX].cq;
	ssize_t ret = hmem_post_await_turn(ep->core);

	if (ret)
		return ret;
	job = malloc(sizeof(*job));
	if (!job)
		return -FI_ENOMEM;
	*job = (struct hmem_chunked){
		.ep = HMEM_CONTAINER(ep->core, struct hmem_ep, own_core),
		.kind = kind,
		.flags = flags,
		.buf = msg->msg_iov->iov_base,
		.remote = *msg->rma_iov,
		.peer = msg->addr,
		.data = msg->data,
		.result = { .entry.op_context = msg->context, .source = FI_ADDR_NOTAVAIL },
	};
	hmem_cq_lock(cq);
	LIST_INSERT_HEAD(&cq->chunked, job, link);
	ep->core->has_chunked = true;
	block_port(job, true);
	if (counter_of(job))
		counter_of(job)->chunked_operations++;
	ret = post_part(job);
	if (ret)
		destroy(job);
	else
		post_parts(job);
	hmem_cq_unlock(cq);
	return ret;
}

void hmem_chunks_pause(struct hmem_ep_core *core, bool paused)
{
	struct hmem_cq *cq = core->dirs[HMEM_TX].cq;
	struct hmem_chunked *job;

	if (!core->has_chunked)
		return;
	hmem_cq_lock(cq);
	LIST_FOREACH(job, &cq->chunked, link)
		if (job->ep->core == core)
			job->paused = paused;
	hmem_cq_unlock(cq);
}

void hmem_chunks_abandon(struct hmem_ep_core *core)
{
	struct hmem_cq *cq = core->dirs[HMEM_TX].cq;
	struct hmem_chunked *job;
	struct hmem_chunked *next;

	/* In one step, so that a reader finds either a part with its job, or an orphan. */
	hmem_cq_lock(cq);
	hmem_op_pool_close(core->pool);
	LIST_FOREACH_SAFE(job, &cq->chunked, link, next)
		if (job->ep->core == core)
			destroy(job);
	hmem_cq_unlock(cq);
}
