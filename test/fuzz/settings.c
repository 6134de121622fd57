/* SPDX-License-Identifier: BSD-2-Clause */
/* A libFuzzer target for the settings parser. The first byte picks the setting. */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "hmem/settings.h"
#include "hmem/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool same_values(const struct hmem_settings *a, const struct hmem_settings *b)
{
	return a->mode == b->mode && a->runtimes == b->runtimes && a->report == b->report &&
	       a->cache_max_count == b->cache_max_count && a->cache_max_size == b->cache_max_size &&
	       a->bounce_max_size == b->bounce_max_size && a->peer == b->peer &&
	       a->peer_copiers == b->peer_copiers;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = {
		"MODE",	    "RUNTIMES",	     "CACHE_MAX_COUNT", "CACHE_MAX_SIZE", "BOUNCE_MAX_SIZE",
		"STATS",    "PEER",	     "PEER_ENGINES",	"INITIATOR_ONLY", "HIP_WAIT",
		"CPU_COPY", "PEER_THRESHOLD"
	};
	struct hmem_settings plain = hmem_settings_default;
	struct hmem_settings shouted = hmem_settings_default;
	char *text = size ? calloc(1, size + 2) : NULL;
	const char *name;
	bool refused;

	if (!text)
		return 0;
	name = names[data[0] % HMEM_COUNT(names)];
	text[0] = ' ';
	memcpy(text + 1, data + 1, size - 1);
	refused = hmem_settings_apply(&plain, name, text + 1);
	if (refused && !same_values(&plain, &hmem_settings_default))
		abort();

	/* Letter case and surrounding spaces must make no difference. */
	for (char *c = text; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	text[size] = '\t';
	if (!memchr(data + 1, 0, size - 1) &&
	    (refused != !!hmem_settings_apply(&shouted, name, text) ||
	     !same_values(&plain, &shouted)))
		abort();
	free(text);
	return 0;
}
