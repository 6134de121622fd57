/* SPDX-License-Identifier: BSD-2-Clause */
#include "link.h"

#include <endian.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "hmem/util.h"

enum {
	/* The two sides may have only one core between them. */
	POLLS_BEFORE_YIELD = 64,
	BLOCKING_MS = 100,
	BATCH = 16,
	TAG = 1
};

/* Only this thread writes it, so the timed loops need no locked instruction. */
static void beat(struct cli_link *link)
{
	atomic_store_explicit(&link->heartbeat, link->heartbeat + 1, memory_order_relaxed);
	link->idle_polls = 0;
}

static void progress(struct cli_link *link, bool blocks)
{
	/* This is large enough for the error entry of any release. */
	struct fi_cq_err_entry error[2] = { 0 };
	struct fi_cq_msg_entry entries[BATCH];
	const ssize_t count = blocks ? fi_cq_sread(link->cq, entries, BATCH, NULL, BLOCKING_MS) :
				       fi_cq_read(link->cq, entries, BATCH);

	if (blocks && count == -FI_ENOSYS) {
		link->blocks = false;
		return;
	}
	if (count == -FI_EAGAIN || count == -FI_ETIMEDOUT) {
		if (++link->idle_polls >= POLLS_BEFORE_YIELD)
			sched_yield();
		return;
	}
	if (count == -FI_EAVAIL && fi_cq_readerr(link->cq, error, 0) > 0)
		cli_must(-abs(error->err), error->flags & FI_RECV ? "a receive" : "a transfer");
	cli_must(count, "reading the CQ");
	for (ssize_t i = 0; i < count; i++)
		if (entries[i].flags & FI_RECV)
			link->bytes_awaited -= entries[i].len;
	link->completed += (size_t)count;
	beat(link);
}

static ssize_t try_send(const struct cli_link *link, struct cli_transfer *t, void *context)
{
	const struct iovec *iov = t->iov;
	struct fid_ep *ep = link->ep;

	if (t->call == CLI_CALL_INJECT)
		return link->tagged ? fi_tinject(ep, iov->iov_base, iov->iov_len, link->peer, TAG) :
				      fi_inject(ep, iov->iov_base, iov->iov_len, link->peer);
	if (t->count > 1)
		return link->tagged ?
			       fi_tsendv(ep, iov, t->desc, t->count, link->peer, TAG, context) :
			       fi_sendv(ep, iov, t->desc, t->count, link->peer, context);
	if (link->tagged)
		return fi_tsend(ep, iov->iov_base, iov->iov_len, *t->desc, link->peer, TAG,
				context);
	return fi_send(ep, iov->iov_base, iov->iov_len, *t->desc, link->peer, context);
}

static ssize_t try_recv(const struct cli_link *link, struct cli_transfer *t, void *context)
{
	const struct iovec *iov = t->iov;
	const fi_addr_t any = FI_ADDR_UNSPEC;
	struct fid_ep *ep = link->ep;

	if (t->count > 1)
		return link->tagged ? fi_trecvv(ep, iov, t->desc, t->count, any, TAG, 0, context) :
				      fi_recvv(ep, iov, t->desc, t->count, any, context);
	if (link->tagged)
		return fi_trecv(ep, iov->iov_base, iov->iov_len, *t->desc, any, TAG, 0, context);
	return fi_recv(ep, iov->iov_base, iov->iov_len, *t->desc, any, context);
}

static ssize_t try_access(const struct cli_link *link, struct cli_transfer *t, void *context)
{
	const struct fi_msg_rma msg = { t->iov,	    t->desc, t->count, link->peer,
					&t->target, 1,	     context,  0 };

	if (t->call == CLI_CALL_WRITE)
		return fi_writemsg(link->ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	return fi_readmsg(link->ep, &msg, FI_COMPLETION);
}

void cli_link_post(struct cli_link *link, const struct cli_transfer *transfer)
{
	static const struct {
		ssize_t (*attempt)(const struct cli_link *link, struct cli_transfer *transfer,
				   void *context);
		const char *name;
	} calls[] = { [CLI_CALL_SEND] = { try_send, "posting a send" },
		      [CLI_CALL_INJECT] = { try_send, "an inject" },
		      [CLI_CALL_RECV] = { try_recv, "posting a receive" },
		      [CLI_CALL_WRITE] = { try_access, "posting a write" },
		      [CLI_CALL_READ] = { try_access, "posting a read" } };
	void *context = &link->contexts[link->posted];
	struct cli_transfer *kept = &link->transfers[link->posted];
	ssize_t ret;

	*kept = *transfer;
	link->posted += transfer->call != CLI_CALL_INJECT;
	for (size_t i = 0; transfer->call == CLI_CALL_RECV && i < transfer->count; i++)
		link->bytes_awaited += transfer->iov[i].iov_len;
	while ((ret = calls[transfer->call].attempt(link, kept, context)) == -FI_EAGAIN)
		progress(link, false);
	cli_must(ret, calls[transfer->call].name);
}

void cli_link_wait(struct cli_link *link)
{
	while (link->completed < link->posted)
		progress(link, link->blocks);
	if (link->bytes_awaited || link->completed != link->posted)
		cli_die(CLI_FAILED, "the completions do not match the messages that were sent");
	link->posted = link->completed = 0;
}

/* Returns the length of the partner's data. Its last transfer may need our provider's progress. */
static size_t exchange(struct cli_link *link, const void *ours, size_t len, void *theirs,
		       size_t room)
{
	ssize_t got;

	cli_channel_send(link->channel, ours, len);
	do {
		while (!cli_channel_wait(link->channel, link->ep ? 0 : -1))
			if (link->ep)
				progress(link, false);
		got = cli_channel_receive(link->channel, theirs, room);
		if (got >= 0 || !link->leads) /* Only the leader sends pulses. */
			beat(link);
	} while (got < 0);
	return (size_t)got;
}

uint64_t cli_link_swap(struct cli_link *link, uint64_t value)
{
	uint64_t theirs;

	value = htole64(value);
	if (exchange(link, &value, sizeof(value), &theirs, sizeof(theirs)) != sizeof(theirs))
		cli_die(CLI_FAILED, "the partner is out of step");
	return le64toh(theirs);
}

uint64_t cli_link_agree(struct cli_link *link, uint64_t value)
{
	const uint64_t theirs = cli_link_swap(link, value);

	return link->leads ? value : theirs;
}

bool cli_link_both(struct cli_link *link, bool value)
{
	return cli_link_swap(link, value) && value;
}

void cli_link_swap_text(struct cli_link *link, const char *ours, char theirs[CLI_MAX_FRAME])
{
	theirs[exchange(link, ours, strnlen(ours, CLI_MAX_FRAME - 1), theirs, CLI_MAX_FRAME - 1)] =
		'\0';
	cli_make_printable(theirs);
}

static void open_gpu(struct cli_link *link)
{
	const struct cli_options *options = link->options;
	const int device = options->devices[!link->leads];

	link->gpu = options->runtime == HMEM_RUNTIME_COUNT ? hmem_gpu_open_any() :
							     hmem_gpu_open(options->runtime, NULL);
	if (!link->gpu)
		cli_die(CLI_UNAVAILABLE, "found no GPU (%s)%s", hmem_gpu_error(),
			options->simulate == HMEM_RUNTIME_COUNT ?
				"; --simulate cuda supplies a simulated one" :
				"");
	if (device >= hmem_gpu_count(link->gpu))
		cli_die(CLI_UNAVAILABLE, "there is no device %d; the last is %d", device,
			hmem_gpu_count(link->gpu) - 1);
	if (hmem_gpu_use(link->gpu, device))
		cli_die(CLI_FAILED, "cannot use device %d: %s", device, hmem_gpu_error());
}

static void choose_provider(struct cli_link *link)
{
	const struct cli_options *options = link->options;
	struct fi_info *offers = cli_list_offers(options->provider, options->domain, FI_EP_RDM);

	link->info = offers ? cli_choose_offer(options->provider, offers, link->style) : NULL;
	fi_freeinfo(offers);
	if (!link->info || !(link->info->caps & (FI_MSG | FI_TAGGED)))
		cli_die_of_no_provider(options);
	if (hmem_max(options->min_size, options->max_size) > link->info->ep_attr->max_msg_size)
		cli_die(CLI_USAGE, "%s carries at most %zu bytes in a message; lower --max-size",
			link->info->fabric_attr->prov_name, link->info->ep_attr->max_msg_size);
}

/* The two sides go through the same steps only if they can do the same things. */
static void compare_providers(struct cli_link *link)
{
	const struct fi_info *info = link->info;
	char *ours = cli_format("%s (%s", info->fabric_attr->prov_name,
				fi_tostr(&info->addr_format, FI_TYPE_ADDR_FORMAT));
	char *whole = cli_format(
		"%s, %s)", ours,
		fi_tostr(&(uint64_t){ info->caps & (FI_MSG | FI_TAGGED | FI_RMA) }, FI_TYPE_CAPS));
	char theirs[CLI_MAX_FRAME];

	cli_link_swap_text(link, whole, theirs);
	if (strcmp(whole, theirs) != 0)
		cli_die(CLI_UNAVAILABLE,
			"one side has the provider %s, but the other has %.200s; choose one with "
			"--provider and --domain",
			whole, theirs);
	free(whole);
	free(ours);
}

static void open_cq(struct cli_link *link)
{
	struct fi_cq_attr waitable = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr polled = { .format = FI_CQ_FORMAT_MSG };

	link->blocks = link->wants_to_block &&
		       !fi_cq_open(link->domain.domain, &waitable, &link->cq, NULL);
	if (!link->blocks)
		cli_must(fi_cq_open(link->domain.domain, &polled, &link->cq, NULL), "fi_cq_open");
}

static void open_endpoint(struct cli_link *link)
{
	struct fi_av_attr av_attr = { .type = link->info->domain_attr->av_type };

	cli_must(cli_domain_open(link->info, &link->domain), "opening the domain");
	open_cq(link);
	cli_must(fi_av_open(link->domain.domain, &av_attr, &link->av, NULL), "fi_av_open");
	cli_must(fi_endpoint(link->domain.domain, link->info, &link->ep, NULL), "fi_endpoint");
	cli_must(fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
	cli_must(fi_ep_bind(link->ep, &link->av->fid, 0), "binding the AV");
	cli_must(fi_enable(link->ep), "fi_enable");
}

static fi_addr_t insert(const struct cli_link *link, const char *name)
{
	fi_addr_t address;

	if (fi_av_insert(link->av, name, 1, &address, 0, NULL) != 1)
		cli_die(CLI_FAILED, "the provider does not accept the address of an endpoint");
	return address;
}

/* A provider reads as many bytes as it expects, so a name that came is followed by zeros. */
static void swap_names(struct cli_link *link)
{
	char theirs[CLI_MAX_FRAME + 1] = "";
	size_t len = sizeof(link->name);

	memset(link->name, 0, len);
	cli_must(fi_getname(&link->ep->fid, link->name, &len), "fi_getname");
	exchange(link, link->name, len, theirs, CLI_MAX_FRAME);
	link->peer = insert(link, theirs);
}

fi_addr_t cli_link_self(const struct cli_link *link)
{
	return insert(link, link->name);
}

size_t cli_link_largest(struct cli_link *link, size_t usual)
{
	const size_t own = hmem_min(usual, link->info->ep_attr->max_msg_size);

	if (link->options->max_size)
		return link->options->max_size;
	return hmem_max(link->options->min_size, hmem_min(own, cli_link_swap(link, own)));
}

/* Only tagged messages can go by rendezvous. */
static bool prefers_tags(const struct cli_link *link)
{
	const bool wanted = link->options->peer || !cli_domain_cooperation(&link->domain).obstacle;

	return link->info->caps & FI_TAGGED && (wanted || !(link->info->caps & FI_MSG));
}

void cli_link_open(struct cli_link *link)
{
	if (!link->gpu)
		open_gpu(link);
	choose_provider(link);
	compare_providers(link);
	open_endpoint(link);
	swap_names(link);
	link->tagged = cli_link_both(link, prefers_tags(link));
}

void cli_link_close(struct cli_link *link)
{
	cli_link_agree(link, 0);
	cli_must(fi_close(&link->ep->fid), "closing the endpoint");
	link->ep = NULL;
	cli_must(fi_close(&link->av->fid), "closing the AV");
	cli_must(fi_close(&link->cq->fid), "closing the CQ");
	cli_domain_close(&link->domain);
	fi_freeinfo(link->info);
}
