/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The suffix by which a name leads to its control endpoint. The provider never sees one: it is
 * added to what the application gets, and taken off what it gives.
 */
#include <stdlib.h>
#include <string.h>

#include "hmem/host.h"
#include "peer/card.h"
#include "peer/name.h"
#include "peer/peer.h"

/* No page is smaller than this. */
#define PAGE_BYTES 4096

struct hmem_kept_suffix {
	const struct fid_av *av;
	fi_addr_t address;
	struct hmem_name_suffix suffix;
	size_t inserts; /* An AV can give the same address again, and keep it until as many
			   removals. */
	RB_ENTRY(hmem_kept_suffix) node;
};

static int compare_addresses(const struct hmem_kept_suffix *a, const struct hmem_kept_suffix *b)
{
	return a->av != b->av ?
		       hmem_compare((uintptr_t)a->av, (uintptr_t)b->av) :
		       hmem_compare(a->address & HMEM_ADDRESS_BITS, b->address & HMEM_ADDRESS_BITS);
}

HMEM_TREE(hmem_suffix_tree, hmem_kept_suffix, node, compare_addresses)

static struct hmem_kept_suffix *find(struct hmem_peer_domain *peers, const struct fid_av *av,
				     fi_addr_t address)
{
	struct hmem_kept_suffix key = { .av = av, .address = address };

	return RB_FIND(hmem_suffix_tree, &peers->suffixes, &key);
}

/* A buffer with room only for the plain name gets that, as its owner may parse it. */
static bool append(const struct hmem_name_buffer *name, const struct hmem_name_suffix *suffix)
{
	const size_t len = *name->len;

	if (name->room >= len && name->room < len + sizeof(*suffix))
		return false;
	if (name->room >= len)
		memcpy(name->bytes + len, suffix, sizeof(*suffix));
	*name->len += sizeof(*suffix);
	return true;
}

/* A job's names must have one length, so a suffix that is of no use is given all the same. */
static void append_own(struct hmem_peer_domain *peers, const struct hmem_name_buffer *name)
{
	struct hmem_name_suffix suffix;

	if (!hmem_suffix_encode(name->bytes, &peers->who, (uintptr_t)&peers->card, &suffix) ||
	    peers->hidden_because)
		suffix.version = 0;
	if (append(name, &suffix) && suffix.version)
		peers->gave_long_name = true;
	else
		peers->gave_plain_name = true;
}

void hmem_peer_extend_own_name(struct hmem_peer_ep *endpoint, const struct hmem_name_buffer *name)
{
	struct hmem_peer_domain *peers = endpoint->peers;

	hmem_peers_lock(peers);
	hmem_card_follow_name(endpoint);
	if (peers->discovery == HMEM_BY_NAME && *name->len == peers->who.name.len) {
		if (name->room < *name->len)
			*name->len += sizeof(struct hmem_name_suffix);
		else
			append_own(peers, name);
	}
	hmem_peers_unlock(peers);
}

bool hmem_name_find_suffix(struct hmem_peer_domain *peers, const struct fid_av *av,
			   fi_addr_t address, struct hmem_name_suffix *suffix)
{
	const struct hmem_kept_suffix *kept;

	hmem_lock(&peers->inbox_lock);
	kept = find(peers, av, address);
	if (kept)
		*suffix = kept->suffix;
	hmem_unlock(&peers->inbox_lock);
	return kept != NULL;
}

void hmem_peer_extend_name(struct hmem_peer_domain *peers, const struct fid_av *av,
			   fi_addr_t address, const struct hmem_name_buffer *name)
{
	struct hmem_name_suffix suffix;

	if (hmem_name_find_suffix(peers, av, address, &suffix))
		append(name, &suffix);
}

/*
 * fi_av_insert() has no length, so a suffix can only be recognised by reading past the plain name.
 * What lies there may belong to anything, or may not be mapped.
 */
__attribute__((no_sanitize("address", "thread"))) static bool
read_suffix(const char *name, size_t len, struct hmem_name_suffix *suffix)
{
	const volatile char *bytes = name + len;
	const uintptr_t last = (uintptr_t)bytes + sizeof(*suffix) - 1;

	if (last / PAGE_BYTES != ((uintptr_t)bytes - 1) / PAGE_BYTES &&
	    !hmem_host_can_read((const void *)last))
		return false;
	for (size_t i = 0; i < sizeof(*suffix); i++)
		((char *)suffix)[i] = bytes[i];
	return hmem_suffix_fits(name, len, suffix);
}

size_t hmem_peer_plain_name_len(const struct hmem_peer_domain *peers, const char *name, size_t len)
{
	struct hmem_name_suffix suffix;

	if (peers->discovery != HMEM_BY_NAME || !name ||
	    len != peers->who.name.len + sizeof(suffix))
		return len;
	return read_suffix(name, peers->who.name.len, &suffix) ? peers->who.name.len : len;
}

static void keep(struct hmem_peer_domain *peers, const struct fid_av *av, fi_addr_t address,
		 const struct hmem_name_suffix *suffix)
{
	struct hmem_kept_suffix *kept = hmem_alloc_nofail(sizeof(*kept));
	struct hmem_kept_suffix *earlier;

	*kept = (struct hmem_kept_suffix){
		.av = av, .address = address, .suffix = *suffix, .inserts = 1
	};
	hmem_lock(&peers->inbox_lock);
	earlier = RB_INSERT(hmem_suffix_tree, &peers->suffixes, kept);
	if (earlier) {
		earlier->suffix = *suffix;
		earlier->inserts++;
	}
	hmem_unlock(&peers->inbox_lock);
	if (earlier)
		free(kept);
} /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */

/* Each name in the array is followed by its suffix, if it has one, and then by the next name. */
static void split(const struct hmem_av_insert *call, size_t len, char *names,
		  struct hmem_name_suffix *suffixes)
{
	const char *name = call->names;

	for (size_t i = 0; i < call->count; i++) {
		const bool is_long = read_suffix(name, len, &suffixes[i]);

		memcpy(names + i * len, name, len);
		suffixes[i].id = is_long ? suffixes[i].id : 0;
		name += len + (is_long ? sizeof(suffixes[i]) : 0);
	}
}

int hmem_peer_av_insert(struct hmem_peer_domain *peers, const struct fi_ops_av *inner,
			const struct hmem_av_insert *call)
{
	const size_t len = peers->discovery == HMEM_BY_NAME ? peers->who.name.len : 0;
	struct hmem_name_suffix *suffixes;
	fi_addr_t *addresses;
	char *names;
	int ret;

	if (!len || !call->names || !call->count)
		return inner->insert(call->av, call->names, call->count, call->addresses,
				     call->flags, call->context);
	suffixes = calloc(call->count, sizeof(*suffixes) + sizeof(*addresses) + len);
	if (!suffixes)
		return -FI_ENOMEM;
	addresses = (fi_addr_t *)&suffixes[call->count];
	names = (char *)&addresses[call->count];
	addresses = call->addresses ? call->addresses : addresses;
	split(call, len, names, suffixes);
	ret = inner->insert(call->av, names, call->count, addresses, call->flags, call->context);
	for (size_t i = 0; ret >= 0 && i < call->count; i++)
		if (suffixes[i].id && addresses[i] != FI_ADDR_NOTAVAIL)
			keep(peers, call->av, addresses[i], &suffixes[i]);
	free(suffixes);
	return ret;
}

/* Takes the next suffix that is to be forgotten out of the tree, or returns NULL. */
static struct hmem_kept_suffix *take(struct hmem_peer_domain *peers, const struct fid_av *av,
				     fi_addr_t address)
{
	struct hmem_kept_suffix first = { .av = av };
	struct hmem_kept_suffix *kept;

	hmem_lock(&peers->inbox_lock);
	kept = address == FI_ADDR_UNSPEC ? RB_NFIND(hmem_suffix_tree, &peers->suffixes, &first) :
					   find(peers, av, address);
	if (kept && kept->av == av && (address == FI_ADDR_UNSPEC || !--kept->inserts))
		RB_REMOVE(hmem_suffix_tree, &peers->suffixes, kept);
	else
		kept = NULL;
	hmem_unlock(&peers->inbox_lock);
	return kept;
}

void hmem_name_forget(struct hmem_peer_domain *peers, const struct fid_av *av, fi_addr_t address)
{
	struct hmem_kept_suffix *kept;

	while ((kept = take(peers, av, address)))
		free(kept);
}
