/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fi_info and attributes that the provider gets in place of the application's. They are the
 * application's own wherever nothing has to change.
 */
#ifndef HMEM_HOOK_INNER_INFO_H
#define HMEM_HOOK_INNER_INFO_H

#include "inner/wrapper.h"

/* The capabilities that one of the provider's objects is opened with. */
struct hmem_inner_caps {
	bool hmem;	    /* FI_HMEM is added if this is set, and removed if not. */
	bool rma;	    /* FI_RMA is added, so that peers can read the card of hook/peer. */
	bool thread_safe;   /* FI_THREAD_SAFE is added, for the thread of hook/peer. */
	int mr_mode;	    /* The mode bits that the provider demands with FI_HMEM. */
	size_t inject_size; /* The largest inject that the provider allows with FI_HMEM. */
};

/* Changes `info` in place to have the capabilities. */
void hmem_inner_caps_apply(const struct hmem_inner_caps *caps, struct fi_info *info);

/*
 * Sets `inner` to the info with which to open the provider's object for `object`. That info has the
 * capabilities in `caps`, and the provider's handles in place of the hook's. If it has to be a
 * copy, `object` owns it, because some providers keep pointers into the info for the object's whole
 * life.
 */
int hmem_inner_info(const struct hmem_inner_caps *caps, struct fi_info *info,
		    struct hmem_object *object, struct fi_info **inner);

/* Room for a copy of a context's attributes, with zeroes for the fields of later releases. */
union hmem_context_attr {
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	uint64_t room_for_later_releases[16];
};

/*
 * Returns the transmit attributes to give the provider. They are `attr` itself, which may be NULL,
 * if nothing has to change. Otherwise they are in `copy`, which must start zeroed.
 */
struct fi_tx_attr *hmem_inner_tx_attr(const struct hmem_inner_caps *caps, struct fi_tx_attr *attr,
				      union hmem_context_attr *copy);

/* Works like hmem_inner_tx_attr(), for receive attributes. */
struct fi_rx_attr *hmem_inner_rx_attr(const struct hmem_inner_caps *caps, struct fi_rx_attr *attr,
				      union hmem_context_attr *copy);

#endif
