/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/probe.h"

#include <stdlib.h>
#include <string.h>

/* A refused read looks like a broken connection on tcp, so one failure proves nothing. */
#define TRIES 2

struct hmem_probe {
	struct hmem_control_op op;
	struct hmem_peer_domain *peers;
	struct hmem_control_addr *far;
	uint64_t card_addr;
	struct hmem_bounce *buffer;
	unsigned failures;
	bool posted;
	bool has_card;
	bool released;
	LIST_ENTRY(hmem_probe) link;
};

static void destroy(struct hmem_probe *probe)
{
	struct hmem_control *control = &probe->peers->control;

	hmem_control_put_addr(control, &probe->far);
	if (probe->buffer)
		hmem_bounce_put(&control->buffers, probe->buffer);
	LIST_REMOVE(probe, link);
	free(probe);
}

static void complete(struct hmem_control_op *op, size_t len, int error)
{
	struct hmem_probe *probe = HMEM_CONTAINER(op, struct hmem_probe, op);

	probe->posted = false;
	probe->has_card = !error;
	probe->failures += error != 0;
	if (probe->released)
		destroy(probe);
}

int hmem_probe_start(struct hmem_peer_domain *peers, const struct hmem_name *name, uint64_t addr,
		     struct hmem_probe **started)
{
	struct hmem_probe *probe = calloc(1, sizeof(*probe));
	struct hmem_bounce *buffer;
	int ret;

	if (!probe)
		return -FI_ENOMEM;
	*probe = (struct hmem_probe){ .op.complete = complete, .peers = peers, .card_addr = addr };
	LIST_INSERT_HEAD(&peers->probes, probe, link);
	ret = hmem_peers_open_control(peers);
	if (!ret)
		ret = hmem_control_get_addr(&peers->control, name, &probe->far);
	if (!ret)
		ret = hmem_control_get_buffer(&peers->control, sizeof(struct hmem_card), &buffer);
	if (ret) {
		destroy(probe);
		return ret;
	}
	probe->buffer = buffer;
	peers->questions++;
	*started = probe;
	return 0;
}

int hmem_probe_poll(struct hmem_probe *probe, struct hmem_card *card)
{
	struct hmem_control *control = &probe->peers->control;
	ssize_t ret;

	if (probe->has_card)
		memcpy(card, probe->buffer->data, sizeof(*card));
	else
		*card = (struct hmem_card){ 0 };
	if (probe->has_card || probe->failures >= TRIES)
		return 0;
	if (probe->posted)
		return -FI_EAGAIN;
	ret = fi_read(control->ep, probe->buffer->data, sizeof(*card), probe->buffer->desc,
		      probe->far->address, probe->card_addr, hmem_control_card_key(control),
		      &probe->op);
	probe->posted = !ret;
	return ret ? (int)ret : -FI_EAGAIN;
}

void hmem_probe_release(struct hmem_probe *probe)
{
	if (probe && probe->posted)
		probe->released = true;
	else if (probe)
		destroy(probe);
}

void hmem_probes_free(struct hmem_peer_domain *peers)
{
	struct hmem_probe *probe;
	struct hmem_probe *next;

	LIST_FOREACH_SAFE(probe, &peers->probes, link, next) {
		probe->far = NULL;
		destroy(probe);
	}
}
