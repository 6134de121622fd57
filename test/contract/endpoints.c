/* SPDX-License-Identifier: BSD-2-Clause */
/* Every kind of endpoint: connected, datagram, scalable, and those that share contexts. */
#include "contract.h"

enum {
	CONTEXTS = 2,
	CONTEXT_BITS = 1
};

static void connected_endpoints_carry_device_memory(struct rig *rig)
{
	OPEN(rig, .type = FI_EP_MSG);
	exchange(rig, HOST);
	exchange(rig, DEVICE);
	rig_transfer(rig, rig_device(rig, HMEM_MIB), rig_device(rig, HMEM_MIB), HMEM_MIB);
}

static ssize_t next_event(struct rig *rig, struct fid_eq *eq, uint32_t *event,
			  struct fi_eq_cm_entry *entry)
{
	struct fid_eq *other = eq == rig->a.eq ? rig->b.eq : rig->a.eq;
	int64_t deadline = 0;
	ssize_t ret;

	do {
		fi_eq_read(other, event, entry, sizeof(*entry), FI_PEEK);
		ret = fi_eq_read(eq, event, entry, sizeof(*entry), 0);
	} while (ret == -FI_EAGAIN && rig_retry(rig, &deadline));
	return ret;
}

static void a_shutdown_event_names_our_endpoint(struct rig *rig)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	OPEN(rig, .type = FI_EP_MSG);
	exchange(rig, DEVICE);
	OK(fi_shutdown(rig->a.ep, 0));
	assert_int_equal(next_event(rig, rig->b.eq, &event, &entry), sizeof(entry));
	assert_int_equal(event, FI_SHUTDOWN);
	assert_ptr_equal(entry.fid, &rig->b.ep->fid);
}

static void a_rejection_names_our_endpoint(struct rig *rig)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	char name[256];
	size_t len = sizeof(name);
	struct fid_ep *ep;
	uint32_t event;

	OPEN(rig, .type = FI_EP_MSG);
	OK(fi_getname(&rig->b.pep->fid, name, &len));
	OK(fi_endpoint(rig->a.domain, rig->a.info, &ep, &error));
	rig_bind(rig, &rig->a, ep);
	OK(fi_connect(ep, name, NULL, 0));
	assert_int_equal(next_event(rig, rig->b.eq, &event, &entry), sizeof(entry));
	assert_int_equal(event, FI_CONNREQ);
	OK(fi_reject(rig->b.pep, entry.info->handle, NULL, 0));
	fi_freeinfo(entry.info);
	assert_int_equal(next_event(rig, rig->a.eq, &event, &entry), -FI_EAVAIL);
	assert_true(fi_eq_readerr(rig->a.eq, &error, 0) > 0);
	assert_int_equal(error.err, FI_ECONNREFUSED);
	assert_ptr_equal(error.fid, &ep->fid);
	assert_ptr_equal(error.fid->context, &error);
	close_ep(&ep);
}

static void an_eq_returns_what_was_written_to_it(struct rig *rig)
{
	struct fi_eq_attr attr = { .flags = FI_WRITE };
	struct fi_eq_entry entry;
	struct fid_eq *eq;
	uint32_t event;

	OPEN(rig, .type = FI_EP_MSG);
	OK(fi_eq_open(rig->a.fabric, &attr, &eq, NULL));
	for (int i = 0; i < 2; i++) {
		const struct fi_eq_entry written = { i ? &rig->a.ep->fid : NULL, &attr, 5 };

		assert_true(fi_eq_write(eq, FI_NOTIFY, &written, sizeof(written), 0) > 0);
		assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
		assert_memory_equal(&entry, &written, sizeof(entry));
	}
	OK(fi_close(&eq->fid));
}

static void datagrams_carry_device_memory(struct rig *rig)
{
	OPEN(rig, .type = FI_EP_DGRAM);
	exchange(rig, HOST);
	exchange(rig, DEVICE);
	rig_transfer(rig, rig_device(rig, 1400), rig_device(rig, 1400), 1400);
}

static void open_scalable(struct node *node, struct fid_ep **tx, struct fid_ep **rx)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .rx_ctx_bits = CONTEXT_BITS };

	OK(fi_close(&node->av->fid));
	OK(fi_av_open(node->domain, &attr, &node->av, NULL));
	node->info->ep_attr->tx_ctx_cnt = node->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	OK(fi_scalable_ep(node->domain, node->info, &node->ep, NULL));
	OK(fi_scalable_ep_bind(node->ep, &node->av->fid, 0));
	for (int i = 0; i < CONTEXTS; i++) {
		OK(fi_tx_context(node->ep, i, NULL, &tx[i], NULL));
		OK(fi_ep_bind(tx[i], &node->cq[TX]->fid, FI_TRANSMIT));
		OK(fi_enable(tx[i]));
		OK(fi_rx_context(node->ep, i, NULL, &rx[i], NULL));
		OK(fi_ep_bind(rx[i], &node->cq[RX]->fid, FI_RECV));
		OK(fi_ep_bind(rx[i], &node->cntr[RX]->fid, FI_RECV));
		OK(fi_enable(rx[i]));
	}
	OK(fi_enable(node->ep));
}

static void scalable_contexts_carry_device_memory(struct rig *rig)
{
	struct fid_ep *tx[2][CONTEXTS];
	struct fid_ep *rx[2][CONTEXTS];
	const struct op *recvs[CONTEXTS];

	OPEN(rig, .caps = FI_NAMED_RX_CTX, .counters = true, .no_endpoints = true);
	open_scalable(&rig->a, tx[0], rx[0]);
	open_scalable(&rig->b, tx[1], rx[1]);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	for (int i = 0; i < CONTEXTS; i++)
		recvs[i] = op_post(rig, rx[1][i], new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	for (int i = 0; i < CONTEXTS; i++) {
		const int target = CONTEXTS - 1 - i;
		struct op *send = new_send(rig, DEVICE, LEN);

		send->args.peer = fi_rx_addr(rig->a.peer, target, CONTEXT_BITS);
		op_post(rig, tx[0][i], send, CALL_SEND, 0);
		rig_wait_count(rig, rig->b.cntr[RX], i + 1);
		expect_data(recvs[target], send);
		expect_delivery(rig, recvs[target], send);
	}
	for (int i = 0; i < 2 * CONTEXTS; i++) {
		close_ep(&tx[i % 2][i / 2]);
		close_ep(&rx[i % 2][i / 2]);
	}
}

static struct fid_ep *open_sharing(struct rig *rig, struct node *node, struct fid *shared)
{
	struct fi_ep_attr *attr = node->info->ep_attr;
	struct fid_ep *ep;

	if (shared)
		*(shared->fclass == FI_CLASS_STX_CTX ? &attr->tx_ctx_cnt : &attr->rx_ctx_cnt) =
			FI_SHARED_CONTEXT;
	OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	if (shared)
		OK(fi_ep_bind(ep, shared, 0));
	rig_bind(rig, node, ep);
	return ep;
}

static void endpoints_share_a_transmit_context(struct rig *rig)
{
	struct fid_ep *senders[2];
	struct fid_stx *stx;

	OPEN(rig, .no_endpoints = true);
	OK(fi_stx_context(rig->a.domain, rig->a.info->tx_attr, &stx, NULL));
	rig->b.ep = open_sharing(rig, &rig->b, NULL);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	for (int i = 0; i < 2; i++)
		senders[i] = open_sharing(rig, &rig->a, &stx->fid);
	for (int i = 0; i < 2; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);

		expect_delivery(rig, recv,
				op_post(rig, senders[i], new_send(rig, DEVICE, LEN), CALL_SEND, 0));
	}
	close_ep(&senders[0]);
	close_ep(&senders[1]);
	OK(fi_close(&stx->fid));
}

static struct fid_ep *open_shared_rx(struct rig *rig, bool selective)
{
	struct fid_ep *srx;

	OPEN(rig, .counters = true, .selective = selective, .no_endpoints = true);
	OK(fi_srx_context(rig->b.domain, rig->b.info->rx_attr, &srx, NULL));
	rig->a.ep = open_sharing(rig, &rig->a, NULL);
	rig->b.ep = open_sharing(rig, &rig->b, &srx->fid);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	return srx;
}

static void endpoints_share_a_receive_context(struct rig *rig)
{
	struct fid_ep *srx = open_shared_rx(rig, false);
	struct fid_ep *second = open_sharing(rig, &rig->b, &srx->fid);
	const fi_addr_t peers[] = { rig->a.peer, rig_address(&rig->a, second) };

	for (uint64_t i = 0; i < 4; i++) {
		const struct op *recv =
			op_post(rig, srx, new_recv(rig, i ? DEVICE : HOST, LEN), CALL_RECV, 0);
		const struct op *send;

		rig->a.peer = peers[i % 2];
		send = post_send(rig, DEVICE, LEN, 0);
		rig_wait_count(rig, rig->b.cntr[RX], i + 1);
		expect_data(recv, send);
		expect_delivery(rig, recv, send);
	}
	op_post(rig, srx, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	close_ep(&second);
	close_ep(&rig->b.ep);
	close_ep(&srx);
}

static void a_shared_receive_can_be_unsignalled(struct rig *rig)
{
	struct fid_ep *srx = open_shared_rx(rig, true);
	const struct op *silent = op_post(rig, srx, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	const struct op *loud =
		op_post(rig, srx, new_recv(rig, DEVICE, LEN), CALL_RECV, FI_COMPLETION);
	const struct op *send = post_send(rig, DEVICE, LEN, 0);

	expect_delivery(rig, loud, post_send(rig, DEVICE, LEN, FI_COMPLETION));
	expect_data(silent, send);
	close_ep(&rig->b.ep);
	close_ep(&srx);
}

/* sockets posts no entry for it, as the shared context has no CQ of its own. */
static void a_shared_receive_can_be_cancelled(struct rig *rig)
{
	struct fid_ep *srx = open_shared_rx(rig, false);

	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *doomed = op_post(rig, srx, new_recv(rig, memory, LEN), CALL_RECV, 0);
		const struct op *kept = op_post(rig, srx, new_recv(rig, memory, LEN), CALL_RECV, 0);

		OK(fi_cancel(&srx->fid, doomed));
		expect_delivery(rig, kept, post_send(rig, memory, LEN, 0));
		rig_expect_blank(doomed->buf, LEN);
	}
	close_ep(&rig->b.ep);
	close_ep(&srx);
}

/* Returns the context that node b's end of the connection receives through. */
static struct fid_ep *connect_with_shared_rx(struct rig *rig)
{
	struct fi_eq_cm_entry entry;
	const void *name;
	struct fid_ep *srx;
	uint32_t event;

	OPEN(rig, .type = FI_EP_MSG, .no_endpoints = true);
	OK(fi_srx_context(rig->b.domain, rig->b.info->rx_attr, &srx, NULL));
	name = rig_listen(rig);
	rig->a.ep = open_sharing(rig, &rig->a, NULL);
	OK(fi_connect(rig->a.ep, name, NULL, 0));
	assert_int_equal(next_event(rig, rig->b.eq, &event, &entry), sizeof(entry));
	entry.info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	OK(fi_endpoint(rig->b.domain, entry.info, &rig->b.ep, NULL));
	fi_freeinfo(entry.info);
	OK(fi_ep_bind(rig->b.ep, &srx->fid, 0));
	rig_bind(rig, &rig->b, rig->b.ep);
	OK(fi_accept(rig->b.ep, NULL, 0));
	for (const struct node *node = &rig->a; node <= &rig->b; node++) {
		assert_int_equal(next_event(rig, node->eq, &event, &entry), sizeof(entry));
		assert_int_equal(event, FI_CONNECTED);
	}
	return srx;
}

static void a_connection_receives_through_a_shared_context(struct rig *rig)
{
	struct fid_ep *srx = connect_with_shared_rx(rig);

	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		const struct op *recv = op_post(rig, srx, new_recv(rig, memory, LEN), CALL_RECV, 0);

		expect_delivery(rig, recv, post_send(rig, memory, LEN, 0));
	}
	op_post(rig, srx, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	close_ep(&rig->b.ep);
	close_ep(&srx);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(connected_endpoints_carry_device_memory,
			 ON_TCP | ON_SOCKETS | ON_VERBS_MSG),
		RIG_TEST(a_shutdown_event_names_our_endpoint, ON_TCP | ON_SOCKETS | ON_VERBS_MSG),
		RIG_TEST(a_rejection_names_our_endpoint, ON_TCP | ON_SOCKETS | ON_VERBS_MSG),
		RIG_TEST(an_eq_returns_what_was_written_to_it, ON_TCP),
		RIG_TEST(datagrams_carry_device_memory, ON_UDP | ON_SOCKETS),
		RIG_TEST(scalable_contexts_carry_device_memory, ON_SOCKETS),
		RIG_TEST(endpoints_share_a_transmit_context, ON_SOCKETS),
		RIG_TEST(endpoints_share_a_receive_context, ON_SOCKETS),
		RIG_TEST(a_shared_receive_can_be_unsignalled, ON_SOCKETS),
		RIG_TEST(a_shared_receive_can_be_cancelled, ON_SOCKETS),
		RIG_TEST(a_connection_receives_through_a_shared_context, ON_TCP | ON_VERBS_MSG),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
