/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hmem/util.h"

#define SPACES " \t\r\n"
#define YES "1 on yes y true"
#define NO "0 off no n false"
#define SWITCH_FORMS "1, on, yes, 0, off or no"
#define SIZE_FORMS "a size such as 0, 4096, 64M, 64 MiB or 1.5G, or unlimited"

const struct hmem_settings hmem_settings_default = {
	.runtimes = HMEM_ALL_RUNTIMES,
	.cache_max_count = 4096,
	.cache_max_size = SIZE_MAX,
	.bounce_max_size = 256 * HMEM_MIB,
	.hip_wait = true,
	.cpu_copy = true,
	.peer_copiers = HMEM_LOCAL_COPIERS,
};

const char *const hmem_runtime_names[HMEM_RUNTIME_COUNT] = { "cuda", "hip", "ze" };

static const char *const copier_names[] = { "ipc", "xpmem", "cma", "provider" };

/* XPMEM attaches for each copy and then does CMA's work, so it serves only where CMA cannot. */
const enum fi_hook_hmem_copier hmem_copier_order[] = { FI_HOOK_HMEM_IPC, FI_HOOK_HMEM_CMA,
						       FI_HOOK_HMEM_XPMEM, FI_HOOK_HMEM_PROVIDER };

const char *hmem_copier_name(enum fi_hook_hmem_copier copier)
{
	return (size_t)copier < HMEM_COUNT(copier_names) ? copier_names[copier] : NULL;
}

/* Returns whether `text` is one of the space-separated `words`, in any case. */
static bool is_one_of(const char *text, const char *words)
{
	const size_t len = strlen(text);

	while (*words) {
		const size_t word_len = strcspn(words, " ");

		if (word_len == len && !strncasecmp(text, words, len))
			return true;
		words += word_len + strspn(words + word_len, " ");
	}
	return false;
}

static bool parse_unit(const char *text, unsigned *shift)
{
	static const char *const units[] = { "b byte bytes", "k kb ki kib", "m mb mi mib",
					     "g gb gi gib", "t tb ti tib" };

	*shift = 0;
	if (!*text)
		return true;
	for (unsigned i = 0; i < HMEM_COUNT(units); i++) {
		*shift = 10 * i;
		if (is_one_of(text, units[i]))
			return true;
	}
	return false;
}

/* This parses by hand, because strtod() follows the locale and takes signs, exponents and "nan". */
bool hmem_parse_size(const char *text, size_t *size)
{
	const char *start = text;
	size_t whole = 0;
	size_t digits;
	double fraction = 0;
	unsigned shift;

	if (is_one_of(text, "unlimited inf infinity")) {
		*size = SIZE_MAX;
		return true;
	}
	for (; isdigit((unsigned char)*text); text++)
		if (__builtin_mul_overflow(whole, 10, &whole) ||
		    __builtin_add_overflow(whole, *text - '0', &whole))
			return false;
	digits = (size_t)(text - start);
	if (*text == '.') {
		const size_t places = strspn(++text, "0123456789");

		for (size_t i = places; i > 0; i--)
			fraction = (fraction + (text[i - 1] - '0')) / 10;
		text += places;
		digits += places;
	}
	if (!digits || !parse_unit(text + strspn(text, SPACES), &shift))
		return false;
	if (whole > SIZE_MAX >> shift || (fraction > 0 && !shift))
		return false;
	return !__builtin_add_overflow(whole << shift, (size_t)(fraction * (double)(1ULL << shift)),
				       size);
}

static const char *const runtime_spellings[HMEM_RUNTIME_COUNT] = {
	"cuda", "hip rocm rocr", "ze level-zero level_zero levelzero l0"
};

/* Returns the index of the spellings that include `text`, or `count` if none do. */
static unsigned find_name(const char *text, const char *const *spellings, unsigned count)
{
	unsigned index = 0;

	while (index < count && !is_one_of(text, spellings[index]))
		index++;
	return index;
}

enum hmem_runtime_id hmem_parse_runtime(const char *text)
{
	return find_name(text, runtime_spellings, HMEM_RUNTIME_COUNT);
}

static bool parse_set(char *text, const char *const *spellings, unsigned count, unsigned *set)
{
	const char *word;

	*set = is_one_of(text, "all auto") ? (1U << count) - 1 : 0;
	if (is_one_of(text, "all auto none off"))
		return true;
	while ((word = strsep(&text, ",;:" SPACES))) {
		const unsigned index = find_name(word, spellings, count);

		if (index < count)
			*set |= 1U << index;
		else if (*word)
			return false;
	}
	return *set != 0;
}

static bool parse_mode(char *text, struct hmem_settings *settings)
{
	if (is_one_of(text, "auto"))
		settings->mode = HMEM_MODE_AUTO;
	else if (is_one_of(text, "direct"))
		settings->mode = HMEM_MODE_DIRECT;
	else if (is_one_of(text, "stage staged"))
		settings->mode = HMEM_MODE_STAGE;
	else
		return false;
	return true;
}

static bool parse_runtimes(char *text, struct hmem_settings *settings)
{
	return parse_set(text, runtime_spellings, HMEM_RUNTIME_COUNT, &settings->runtimes);
}

static bool parse_switch(const char *text, bool *on)
{
	*on = is_one_of(text, YES);
	return *on || is_one_of(text, NO);
}

static bool parse_hip_wait(char *text, struct hmem_settings *settings)
{
	return parse_switch(text, &settings->hip_wait);
}

static bool parse_cpu_copy(char *text, struct hmem_settings *settings)
{
	return parse_switch(text, &settings->cpu_copy);
}

static bool parse_initiator_only(char *text, struct hmem_settings *settings)
{
	return parse_switch(text, &settings->initiator_only);
}

static bool parse_peer(char *text, struct hmem_settings *settings)
{
	return parse_switch(text, &settings->peer);
}

static bool parse_peer_engines(char *text, struct hmem_settings *settings)
{
	return parse_set(text, copier_names, FI_HOOK_HMEM_PROVIDER, &settings->peer_copiers);
}

static bool parse_peer_ipc_cache(char *text, struct hmem_settings *settings)
{
	return parse_switch(text, &settings->peer_ipc_cache);
}

static bool parse_peer_threshold(char *text, struct hmem_settings *settings)
{
	settings->peer_threshold = 0;
	return is_one_of(text, "auto") || (hmem_parse_size(text, &settings->peer_threshold) &&
					   settings->peer_threshold >= HMEM_MIN_RNDV_BYTES);
}

static bool parse_cache_count(char *text, struct hmem_settings *settings)
{
	return !strpbrk(text, "bB") && hmem_parse_size(text, &settings->cache_max_count);
}

static bool parse_cache_size(char *text, struct hmem_settings *settings)
{
	return hmem_parse_size(text, &settings->cache_max_size);
}

static bool parse_bounce_size(char *text, struct hmem_settings *settings)
{
	return hmem_parse_size(text, &settings->bounce_max_size);
}

/* A file needs a slash or ".json", so that a mistyped "yes" does not become a file name. */
static bool parse_stats(char *text, struct hmem_settings *settings)
{
	const char *extension = strrchr(text, '.');

	if (is_one_of(text, YES))
		settings->report = HMEM_REPORT_TABLE;
	else if (is_one_of(text, NO))
		settings->report = HMEM_REPORT_NONE;
	else if (strchr(text, '/') || (extension && is_one_of(extension, ".json")))
		settings->report = HMEM_REPORT_JSON;
	else
		return false;
	snprintf(settings->report_path, sizeof(settings->report_path), "%s", text);
	return text[strlen(text) - 1] != '/';
}

const struct hmem_setting hmem_setting_table[] = {
	{ "MODE", parse_mode, "auto, direct or stage",
	  "How device memory moves: auto stages what the provider cannot move, direct makes that "
	  "an error, stage stages everything (default: auto)" },
	{ "RUNTIMES", parse_runtimes, "all, none, or a list of cuda, hip and ze",
	  "GPU runtimes whose memory is recognised (default: all)" },
	{ "CACHE_MAX_COUNT", parse_cache_count, "a count such as 0, 500 or 4K, or unlimited",
	  "Most registrations kept per domain (default: 4096)" },
	{ "CACHE_MAX_SIZE", parse_cache_size, SIZE_FORMS,
	  "Most device memory kept registered per domain (default: unlimited)" },
	{ "BOUNCE_MAX_SIZE", parse_bounce_size, SIZE_FORMS,
	  "Most pinned host memory per domain for staging (default: 256M)" },
	{ "STATS", parse_stats, "1, on, yes, 0, off, no, or a file name such as stats.json",
	  "Report each domain's statistics at close or exit, as a table on stderr or in a JSON "
	  "file per process (default: off)" },
	{ "HIP_WAIT", parse_hip_wait, SWITCH_FORMS,
	  "Wait for HIP's null stream before a transfer, as hipMemset and a hipMemcpy within a GPU "
	  "return before they land (default: on)" },
	{ "CPU_COPY", parse_cpu_copy, SWITCH_FORMS,
	  "Stage short messages with the CPU, through GDRCopy or AMD's large BAR where that works, "
	  "and not with the GPU's copy engine (default: on)" },
	{ "INITIATOR_ONLY", parse_initiator_only, SWITCH_FORMS,
	  "Let staged device memory be registered for remote access, on the promise that no peer "
	  "reads or writes it (default: off)" },
	{ "PEER", parse_peer, SWITCH_FORMS,
	  "Cooperate with the hook in other processes that set this too: device memory as "
	  "an RMA target, pipelined tagged messages and same-node copies (default: off)" },
	{ "PEER_ENGINES", parse_peer_engines, "all, none, or a list of ipc, xpmem and cma",
	  "Same-node copy engines that PEER may use (default: all)" },
	{ "PEER_IPC_CACHE", parse_peer_ipc_cache, SWITCH_FORMS,
	  "Keep peers' CUDA IPC handles open between transfers, which is faster, but can make the "
	  "program's own cuIpcOpenMemHandle fail (default: off)" },
	{ "PEER_THRESHOLD", parse_peer_threshold, "auto, a size of at least 256K, or unlimited",
	  "Shortest tagged message that PEER sends by rendezvous; auto is 256K, or 8M where the "
	  "provider carries the chunks with the CPU (default: auto)" },
	{ NULL, NULL, NULL, NULL }
};

const struct hmem_setting *hmem_setting_find(const char *name)
{
	for (const struct hmem_setting *setting = hmem_setting_table; setting->name; setting++)
		if (!strcasecmp(name, setting->name))
			return setting;
	return NULL;
}

const char *hmem_settings_apply(struct hmem_settings *settings, const char *name, const char *text)
{
	const struct hmem_setting *setting = hmem_setting_find(name);
	struct hmem_settings changed = *settings;
	char trimmed[PATH_MAX];
	size_t len;

	if (!setting)
		return "nothing, as there is no such setting";
	text += strspn(text, SPACES);
	for (len = strlen(text); len && strchr(SPACES, text[len - 1]);)
		len--;
	if (!len)
		return NULL;
	if (len >= sizeof(trimmed))
		return setting->forms;
	memcpy(trimmed, text, len);
	trimmed[len] = '\0';
	if (!setting->parse(trimmed, &changed))
		return setting->forms;
	*settings = changed;
	return NULL;
}

void hmem_settings_from_environment(struct hmem_settings *settings)
{
	*settings = hmem_settings_default;
	for (const struct hmem_setting *setting = hmem_setting_table; setting->name; setting++) {
		char variable[64];
		const char *text;

		snprintf(variable, sizeof(variable), HMEM_SETTING_PREFIX "%s", setting->name);
		text = getenv(variable);
		if (text)
			hmem_settings_apply(settings, setting->name, text);
	}
}
