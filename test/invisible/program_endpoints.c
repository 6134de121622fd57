/* SPDX-License-Identifier: BSD-2-Clause */
/* The program's use of endpoint options, contexts and connections. */
#include "program.h"

void program_use_options(struct fid_ep *ep)
{
	uint64_t *flags = KEEP(uint64_t, FI_TRANSMIT);
	size_t *size = KEEP(size_t, 128);

	upcoming.topic = "options";
	STEP(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, size, sizeof(*size)));
	STEP(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, size, KEEP(size_t, 8)));
	STEP(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED, KEEP(bool, true),
		       sizeof(bool)));
	STEP(fi_control(&ep->fid, FI_GETOPSFLAG, flags));
	*flags = FI_TRANSMIT | FI_DELIVERY_COMPLETE;
	STEP(fi_control(&ep->fid, FI_SETOPSFLAG, flags));
	STEP(fi_get_val(&ep->fid, 1, size));
	STEP(fi_set_val(&ep->fid, 1, size));
	STEP(fi_tx_size_left(ep));
	STEP(fi_rx_size_left(ep));
	STEP(fi_getname(&ep->fid, program_context(), KEEP(size_t, 64)));
}

static struct fi_tx_attr *tx_attr(const struct program *p)
{
	return program_keep(p->info->tx_attr, sizeof(struct fi_tx_attr));
}

static struct fi_rx_attr *rx_attr(const struct program *p)
{
	return program_keep(p->info->rx_attr, sizeof(struct fi_rx_attr));
}

static void use_context(const struct program *p, struct fid_ep *context, uint64_t direction)
{
	MUST(fi_ep_bind(context, &p->cq->fid, direction));
	MUST(fi_enable(context));
	program_post_each(p, context, direction == FI_RECV ? RECEIVE_FAMILIES : ~RECEIVE_FAMILIES);
	MUST(fi_close(&context->fid));
}

static void use_scalable_ep(const struct program *p)
{
	struct fid_ep *context;
	struct fid_ep *sep;

	upcoming.topic = "a scalable endpoint";
	MUST(fi_scalable_ep(p->domain, p->info, &sep, program_context()));
	MUST(fi_scalable_ep_bind(sep, &p->av->fid, 0));
	MUST(fi_tx_context(sep, 0, tx_attr(p), &context, program_context()));
	use_context(p, context, FI_TRANSMIT);
	MUST(fi_rx_context(sep, 0, rx_attr(p), &context, program_context()));
	use_context(p, context, FI_RECV);
	MUST(fi_tx_context(sep, 1, NULL, &context, NULL));
	MUST(fi_close(&context->fid));
	MUST(fi_rx_context(sep, 1, NULL, &context, NULL));
	MUST(fi_close(&context->fid));
	MUST(fi_enable(sep));
	MUST(fi_close(&sep->fid));
}

static void use_shared_contexts(const struct program *p)
{
	struct fid_stx *stx;
	struct fid_ep *srx;
	struct fid_ep *ep;

	upcoming.topic = "shared contexts";
	MUST(fi_stx_context(p->domain, tx_attr(p), &stx, program_context()));
	MUST(fi_srx_context(p->domain, rx_attr(p), &srx, program_context()));
	MUST(fi_endpoint(p->domain, p->info, &ep, program_context()));
	MUST(fi_ep_bind(ep, &stx->fid, 0));
	MUST(fi_ep_bind(ep, &srx->fid, 0));
	MUST(fi_ep_bind(ep, &p->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
	program_post_each(p, srx, RECEIVE_FAMILIES);
	STEP(fi_cancel(&srx->fid, program_context()));
	MUST(fi_close(&ep->fid));
	MUST(fi_close(&srx->fid));
	MUST(fi_close(&stx->fid));
}

static void use_alias(const struct program *p)
{
	struct fid_ep *alias = NULL;
	struct fid_ep *ep;

	upcoming.topic = "an alias with default flags";
	ep = program_open_ep(p, p->info, FI_SELECTIVE_COMPLETION);
	MUST(fi_ep_alias(ep, &alias, FI_TRANSMIT | FI_COMPLETION | FI_INJECT));
	program_post_each(p, alias, ALL_FAMILIES);
	MUST(fi_close(&alias->fid));
	MUST(fi_close(&ep->fid));
}

void program_use_contexts(const struct program *p)
{
	use_scalable_ep(p);
	use_shared_contexts(p);
	use_alias(p);
}

/* Returns the event's info, which the caller frees. */
static struct fi_info *await_event(const struct program *p, uint32_t event,
				   const struct fid *subject)
{
	struct fi_eq_cm_entry *entry = program_context();
	uint32_t found = 0;

	STEP(fi_eq_read(p->eq, &found, entry, sizeof(*entry), FI_PEEK));
	STEP(fi_eq_sread(p->eq, &found, entry, sizeof(*entry), 0, 0));
	next_script.event = event;
	STEP(fi_eq_sread(p->eq, &found, entry, sizeof(*entry),
			 event == FI_CONNREQ ? -1 : LONG_WAIT_MS, 0));
	program_require(found == event, "an event is missing");
	program_observe(entry->fid == subject);
	return entry->info;
}

static void use_connection(const struct program *p, struct fid_ep *ep)
{
	struct fi_eq_err_entry *error = program_context();
	char *text = program_context();

	await_event(p, FI_CONNECTED, &ep->fid);
	STEP(fi_getpeer(ep, text, KEEP(size_t, 64)));
	program_post_each(p, ep, 1U << CALL_SEND | 1U << CALL_RECV);
	STEP(fi_shutdown(ep, 0));
	next_script.error = true;
	STEP(fi_eq_readerr(p->eq, error, 0));
	program_observe(error->fid == &ep->fid);
	STEP(fi_eq_strerror(p->eq, 5, error, text, 9) == text);
	MUST(fi_close(&ep->fid));
}

static void serve(const struct program *p, struct fid_pep *pep)
{
	struct fi_info *unwanted = await_event(p, FI_CONNREQ, &pep->fid);
	struct fi_info *wanted = await_event(p, FI_CONNREQ, &pep->fid);
	struct fid_ep *ep;

	STEP(fi_reject(pep, unwanted->handle, program_context(), 3));
	ep = program_open_ep(p, wanted, 0);
	STEP(fi_accept(ep, program_context(), 4));
	use_connection(p, ep);
	fi_freeinfo(unwanted);
	fi_freeinfo(wanted);
}

/* An endpoint can take over the address of a passive one, which its info then names. */
static void call_out(const struct program *p, struct fid_pep *pep)
{
	struct fi_info *info = fi_dupinfo(p->info);
	struct fid_ep *ep;

	program_require(info, "fi_dupinfo");
	info->handle = &pep->fid;
	ep = program_open_ep(p, info, 0);
	STEP(fi_connect(ep, program_context(), program_context(), 5));
	use_connection(p, ep);
	fi_freeinfo(info);
}

void program_connect(const struct program *p)
{
	struct fid_pep *pep;

	upcoming.topic = "connections";
	MUST(fi_passive_ep(p->fabric, p->info, &pep, program_context()));
	MUST(fi_pep_bind(pep, &p->eq->fid, 0));
	STEP(fi_setname(&pep->fid, program_context(), 16));
	STEP(fi_control(&pep->fid, FI_BACKLOG, KEEP(int, 5)));
	STEP(fi_getopt(&pep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, KEEP(size_t, 0),
		       KEEP(size_t, 8)));
	STEP(fi_listen(pep));
	STEP(fi_getname(&pep->fid, program_context(), KEEP(size_t, 64)));
	serve(p, pep);
	call_out(p, pep);
	STEP(fi_eq_write(p->eq, FI_NOTIFY, KEEP(struct fi_eq_entry, .data = 6),
			 sizeof(struct fi_eq_entry), 0));
	MUST(fi_close(&pep->fid));
	MUST(fi_domain_bind(p->domain, &p->eq->fid, 0));
}
