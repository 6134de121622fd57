/* SPDX-License-Identifier: BSD-2-Clause */
#include "link.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

enum {
	/* The two sides may have only one core between them. */
	POLLS_BEFORE_YIELD = 64,
	ADDRESS_SIZE = 512,
	TAG = 1
};

/* Only this side writes it, so the timed loops need no locked instruction. */
static void beat(struct cli_link *link)
{
	atomic_store_explicit(&link->heartbeat, link->heartbeat + 1, memory_order_relaxed);
	link->idle_polls = 0;
}

static void progress(struct cli_link *link)
{
	/* Large enough for the error entry of any release. */
	struct fi_cq_err_entry error[2] = { 0 };
	struct fi_cq_msg_entry entries[16];
	const ssize_t count = fi_cq_read(link->cq, entries, 16);

	if (count == -FI_EAGAIN) {
		if (++link->idle_polls >= POLLS_BEFORE_YIELD)
			sched_yield();
		return;
	}
	if (count == -FI_EAVAIL && fi_cq_readerr(link->cq, error, 0) > 0)
		cli_must(-abs(error->err), error->flags & FI_RECV ? "a receive" : "a transfer");
	cli_must(count, "fi_cq_read");
	for (ssize_t i = 0; i < count; i++)
		if (entries[i].flags & FI_RECV)
			link->bytes_awaited -= entries[i].len;
	link->completed += (size_t)count;
	beat(link);
}

static ssize_t try_send(struct cli_link *link, const void *buf, size_t len, void *desc,
			void *context)
{
	if (link->options->peer)
		return fi_tsend(link->ep, buf, len, desc, link->peer, TAG, context);
	return fi_send(link->ep, buf, len, desc, link->peer, context);
}

static ssize_t try_recv(struct cli_link *link, void *buf, size_t len, void *desc, void *context)
{
	if (link->options->peer)
		return fi_trecv(link->ep, buf, len, desc, FI_ADDR_UNSPEC, TAG, 0, context);
	return fi_recv(link->ep, buf, len, desc, FI_ADDR_UNSPEC, context);
}

void cli_link_send(struct cli_link *link, const void *buf, size_t len, void *desc)
{
	void *context = &link->contexts[link->posted++];
	ssize_t ret;

	while ((ret = try_send(link, buf, len, desc, context)) == -FI_EAGAIN)
		progress(link);
	cli_must(ret, link->options->peer ? "fi_tsend" : "fi_send");
}

void cli_link_recv(struct cli_link *link, void *buf, size_t len, void *desc)
{
	void *context = &link->contexts[link->posted++];
	ssize_t ret;

	link->bytes_awaited += len;
	while ((ret = try_recv(link, buf, len, desc, context)) == -FI_EAGAIN)
		progress(link);
	cli_must(ret, link->options->peer ? "fi_trecv" : "fi_recv");
}

static void post_access(struct cli_link *link, bool writes, void *buf, struct fi_rma_iov target)
{
	const struct iovec iov = { buf, target.len };
	void *desc = NULL;
	const struct fi_msg_rma msg = {
		&iov, &desc, 1, link->peer, &target, 1, &link->contexts[link->posted++], 0
	};
	ssize_t ret;

	while ((ret = writes ? fi_writemsg(link->ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE) :
			       fi_readmsg(link->ep, &msg, FI_COMPLETION)) == -FI_EAGAIN)
		progress(link);
	cli_must(ret, writes ? "fi_writemsg" : "fi_readmsg");
}

void cli_link_write(struct cli_link *link, const void *buf, struct fi_rma_iov target)
{
	post_access(link, true, (void *)buf, target);
}

void cli_link_read(struct cli_link *link, void *buf, struct fi_rma_iov target)
{
	post_access(link, false, buf, target);
}

void cli_link_wait(struct cli_link *link)
{
	while (link->completed < link->posted)
		progress(link);
	if (link->bytes_awaited || link->completed != link->posted)
		cli_die(CLI_FAILED, "the completions do not match the messages that were sent");
	link->posted = link->completed = 0;
}

/* If the other side is gone, the leader's watchdog says how it ended. */
static void await_end(void)
{
	for (;;)
		pause();
}

static void tell(struct cli_link *link, const void *data, size_t len)
{
	if (TEMP_FAILURE_RETRY(send(link->socket, data, len, MSG_NOSIGNAL)) < 0)
		await_end();
}

/* The other side's last transfer may need our provider to make progress. */
static void hear(struct cli_link *link, void *data, size_t len)
{
	struct pollfd ready = { .fd = link->socket, .events = POLLIN };

	while (link->ep && poll(&ready, 1, 0) <= 0)
		progress(link);
	if (TEMP_FAILURE_RETRY(recv(link->socket, data, len, 0)) <= 0)
		await_end();
	beat(link);
}

uint64_t cli_link_swap(struct cli_link *link, uint64_t value)
{
	uint64_t theirs;

	tell(link, &value, sizeof(value));
	hear(link, &theirs, sizeof(theirs));
	return theirs;
}

long cli_link_agree(struct cli_link *link, long value)
{
	const long theirs = (long)cli_link_swap(link, (uint64_t)value);

	return link->leads ? value : theirs;
}

static void open_gpu(struct cli_link *link)
{
	const struct cli_options *options = link->options;
	const int device = options->devices[!link->leads];
	const int highest = options->devices[options->devices[1] > options->devices[0]];

	link->gpu = options->runtime == HMEM_RUNTIME_COUNT ? hmem_gpu_open_any() :
							     hmem_gpu_open(options->runtime, NULL);
	if (!link->gpu)
		cli_die(CLI_UNAVAILABLE, "found no GPU (%s)%s", hmem_gpu_error(),
			options->simulate == HMEM_RUNTIME_COUNT ?
				"; --simulate cuda supplies a simulated one" :
				"");
	if (highest >= hmem_gpu_count(link->gpu))
		cli_die(CLI_UNAVAILABLE, "there is no device %d; the last is %d", highest,
			hmem_gpu_count(link->gpu) - 1);
	if (hmem_gpu_use(link->gpu, device))
		cli_die(CLI_FAILED, "cannot use device %d: %s", device, hmem_gpu_error());
}

static void choose_provider(struct cli_link *link)
{
	const struct cli_options *options = link->options;

	link->info = options->peer ? cli_find_peer_offers(options->provider, options->domain) :
				     cli_find_offers(options->provider, options->domain, FI_EP_RDM);
	if (!link->info)
		cli_die(CLI_UNAVAILABLE,
			"found no FI_EP_RDM endpoint%s for provider %s on domain %s; "
			"'fi_hmem info' lists the providers, and simnic needs --simulate",
			options->peer ? " with tagged messages and RMA" : "",
			options->provider ? options->provider : "(any)",
			options->domain ? options->domain : "(any)");
	if (options->max_size > link->info->ep_attr->max_msg_size)
		cli_die(CLI_USAGE, "%s carries at most %zu bytes in a message; lower --max-size",
			link->info->fabric_attr->prov_name, link->info->ep_attr->max_msg_size);
}

static void open_endpoint(struct cli_link *link)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG };
	struct fi_av_attr av_attr = { .type = link->info->domain_attr->av_type };

	cli_must(cli_domain_open(link->info, &link->domain), "opening the domain");
	cli_must(fi_cq_open(link->domain.domain, &cq_attr, &link->cq, NULL), "fi_cq_open");
	cli_must(fi_av_open(link->domain.domain, &av_attr, &link->av, NULL), "fi_av_open");
	cli_must(fi_endpoint(link->domain.domain, link->info, &link->ep, NULL), "fi_endpoint");
	cli_must(fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
	cli_must(fi_ep_bind(link->ep, &link->av->fid, 0), "binding the AV");
	cli_must(fi_enable(link->ep), "fi_enable");
}

/* The leader goes first, so that a mistake in the options is reported once. */
void cli_link_open(struct cli_link *link)
{
	char ours[ADDRESS_SIZE] = "";
	char theirs[ADDRESS_SIZE] = "";
	size_t len = sizeof(ours);

	if (!link->leads)
		hear(link, theirs, sizeof(theirs));
	open_gpu(link);
	choose_provider(link);
	open_endpoint(link);
	cli_must(fi_getname(&link->ep->fid, ours, &len), "fi_getname");
	tell(link, ours, sizeof(ours));
	if (link->leads)
		hear(link, theirs, sizeof(theirs));
	if (fi_av_insert(link->av, theirs, 1, &link->peer, 0, NULL) != 1)
		cli_die(CLI_FAILED, "the provider does not accept the other side's address");
	cli_link_agree(link, 0);
}

void cli_link_close(struct cli_link *link)
{
	cli_link_agree(link, 0);
	cli_must(fi_close(&link->ep->fid), "closing the endpoint");
	cli_must(fi_close(&link->av->fid), "closing the AV");
	cli_must(fi_close(&link->cq->fid), "closing the CQ");
	cli_domain_close(&link->domain);
	fi_freeinfo(link->info);
}
