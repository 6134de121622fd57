/* SPDX-License-Identifier: BSD-2-Clause */
#include "environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hmem/log.h"
#include "hmem/report.h"
#include "hmem/util.h"
#include "layout.h"
#include "preload/hook_list.h"
#include "preload/plugin.h"
#include "preload/search_path.h"
#include "probe.h"

static const char *value_of(const char *variable)
{
	const char *value = getenv(variable);

	return value ? value : "";
}

static void set(const char *variable, const char *value)
{
	if (setenv(variable, value, 1))
		cli_die(CLI_FAILED, "cannot set %s: %s", variable, strerror(errno));
}

/* An empty entry would stand for the current folder, so there is no needless separator. */
static void set_joined(const char *variable, const char *first, const char *separator,
		       const char *second)
{
	char *value = cli_format("%s%s%s", first, *first && *second ? separator : "", second);

	set(variable, value);
	free(value);
}

static void append(const char *variable, const char *separator, const char *item)
{
	if (!hmem_list_has(value_of(variable), separator, item))
		set_joined(variable, value_of(variable), separator, item);
}

/* Returns false if the folders are in front already. */
static bool put_in_front(const char *variable, const char *folders)
{
	const char *old = value_of(variable);
	const size_t len = strlen(folders);

	if (!strncmp(old, folders, len) && (!old[len] || old[len] == ':'))
		return false;
	set_joined(variable, folders, ":", old);
	return true;
}

bool cli_add_simulated_gpu(enum hmem_runtime_id runtime)
{
	/* Each major version of HIP has a library name of its own, so the program picks. */
	static const char *const subfolders[HMEM_RUNTIME_COUNT + 1][4] = {
		[HMEM_CUDA] = { "cuda" },
		[HMEM_HIP] = { "hip7", "hip6", "hip5" },
		[HMEM_ZE] = { "ze" }
	};
	char *folders = NULL;
	bool changed;

	for (const char *const *subfolder = subfolders[runtime]; *subfolder; subfolder++) {
		char *name = cli_format(PACKAGE_NAME "/sim/%s", *subfolder);
		char *folder = cli_installed(name);
		char *joined =
			cli_format("%s%s%s", folders ? folders : "", folders ? ":" : "", folder);

		free(name);
		free(folder);
		free(folders);
		folders = joined;
	}
	changed = folders && put_in_front("LD_LIBRARY_PATH", folders);
	free(folders);
	return changed;
}

/* Setting FI_PROVIDER_PATH ends libfabric's own two searches, so it must name their folders. */
static void keep_default_providers(void)
{
	char *libdir = cli_folder_of(cli_libfabric_path());
	char *standard = cli_format("%s/libfabric", libdir);
	char *library_path = cli_format("%s:%s", value_of("LD_LIBRARY_PATH"), libdir);
	char *rest = library_path;
	const char *folder;

	while ((folder = strsep(&rest, ":;")))
		if (hmem_holds_providers(folder))
			append("FI_PROVIDER_PATH", ":", folder);
	append("FI_PROVIDER_PATH", ":", standard);
	free(library_path);
	free(standard);
	free(libdir);
}

/* The first folder on the path that holds libfabric's own providers, or NULL. Free it. */
static char *find_core_providers(bool first_only)
{
	char *path = cli_format("%s", value_of("FI_PROVIDER_PATH"));
	char *rest = path;
	const char *folder;
	char *found = NULL;

	do {
		folder = strsep(&rest, ":");
		if (hmem_holds_core_providers(folder))
			found = cli_format("%s", folder);
	} while (rest && !found && !first_only);
	free(path);
	return found;
}

static void add_our_providers(bool simulated_nic)
{
	char *ours = cli_installed("libfabric");

	put_in_front("FI_PROVIDER_PATH", ours);
	free(ours);
	if (simulated_nic) {
		char *nic = cli_installed(PACKAGE_NAME "/sim/nic");

		append("FI_PROVIDER_PATH", ":", nic);
		free(nic);
	}
}

static void add_providers(bool simulated_nic)
{
	/* A leading "@" asks libfabric to prefer what it finds first, and must stay in front. */
	const bool in_order = value_of("FI_PROVIDER_PATH")[0] == '@';
	const bool is_unset = !value_of("FI_PROVIDER_PATH")[in_order];
	const bool is_default = is_unset || hmem_path_is_default();
	char *core;

	set_joined("FI_PROVIDER_PATH", "", "", value_of("FI_PROVIDER_PATH") + in_order);
	if (is_unset)
		keep_default_providers();
	core = find_core_providers(!is_unset);
	add_our_providers(simulated_nic);
	if (core && !hmem_path_lead_with(core))
		cli_die(CLI_FAILED, "cannot set FI_PROVIDER_PATH: %s", strerror(errno));
	free(core);
	if (in_order)
		set_joined("FI_PROVIDER_PATH", "@", "", value_of("FI_PROVIDER_PATH"));
	if (is_default)
		set(HMEM_DEFAULT_PATH_VARIABLE, value_of("FI_PROVIDER_PATH"));
}

/* The plugin would refuse a bad value too, but once for each rank and long after the start. */
static void vet_settings(void)
{
	const size_t prefix_len = strlen(HMEM_SETTING_PREFIX);

	for (char **variable = environ; *variable; variable++) {
		struct hmem_settings trial = hmem_settings_default;
		const char *value = strchr(*variable, '=');
		const char *forms;
		char name[64];

		if (!value || strncmp(*variable, HMEM_SETTING_PREFIX, prefix_len) != 0)
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)(value - *variable), *variable);

		/* Every setting takes an empty value. The plugin warns of names that are none. */
		if (hmem_settings_apply(&trial, name + prefix_len, "") ||
		    strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
			continue;
		forms = hmem_settings_apply(&trial, name + prefix_len, value + 1);
		if (forms)
			cli_die(CLI_USAGE, "%s=\"%.80s\" is not valid: expected %s", name,
				value + 1, forms);
	}
}

/* A launcher passes on no such descriptor, and the program may come to use its number. */
static void vet_statistics_descriptor(void)
{
	const struct hmem_settings settings = cli_settings();

	if (!strncmp(settings.report_path, "/dev/fd/", strlen("/dev/fd/")) &&
	    access(settings.report_path, F_OK))
		cli_die(CLI_USAGE, "%s is not open in this process; name a file for the statistics",
			settings.report_path);
}

/* Without this, rxm takes the buffers of a program with no FI_MR_LOCAL for host memory. */
static void let_rxm_go_direct(void)
{
	const struct hmem_settings settings = cli_settings();

	if (settings.mode != HMEM_MODE_STAGE && settings.runtimes &&
	    !getenv("FI_OFI_RXM_DETECT_HMEM_IFACE"))
		set("FI_OFI_RXM_DETECT_HMEM_IFACE", "1");
}

void cli_add_hook(const struct cli_options *options)
{
	add_providers(options->simulate != HMEM_RUNTIME_COUNT);

	/* Last, so nearest the program: libfabric's own hooks expect their own kind below them. */
	if (!hmem_hook_is_named())
		append("FI_HOOK", ";", "hmem");
	if (options->mode)
		set(HMEM_SETTING_PREFIX "MODE", options->mode);
	if (options->stats)
		set(HMEM_SETTING_PREFIX "STATS", options->stats);
	if (options->peer)
		set(HMEM_SETTING_PREFIX "PEER", "1");
	vet_settings();
	vet_statistics_descriptor();
	let_rxm_go_direct();
}

struct hmem_settings cli_settings(void)
{
	struct hmem_settings settings;

	hmem_settings_from_environment(&settings);
	return settings;
}

static void preload(const char *file)
{
	char *name = cli_format(PACKAGE_NAME "/%s", file);
	char *path = cli_installed(name);

	/* LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not. */
	if (strchr(path, ' ')) {
		append("LD_LIBRARY_PATH", ":", cli_folder_of(path));
		append("LD_PRELOAD", ":", file);
	} else {
		append("LD_PRELOAD", ":", path);
	}
	free(path);
	free(name);
}

void cli_add_preload(void)
{
	preload("libhmem-preload.so");

	/* AddressSanitizer refuses to start behind any preload, even one that leaves libc alone. */
	append("ASAN_OPTIONS", ":", "verify_asan_link_order=0");
}

void cli_expect_statistics(void)
{
	char *pid = cli_format("%d", getpid());

	if (cli_settings().report != HMEM_REPORT_NONE)
		set(HMEM_STATS_PID_VARIABLE, pid);
	free(pid);
}

/* Returns the rest of a list of libraries, from the first that is named like an MPI. */
static const char *from_first_mpi(const char *list)
{
	for (list += strspn(list, " :"); *list; list += strspn(list, " :")) {
		const size_t len = strcspn(list, " :");
		const char *slash = memrchr(list, '/', len);

		if (!strncmp(slash ? slash + 1 : list, "libmpi", strlen("libmpi")))
			break;
		list += len;
	}
	return list;
}

/*
 * A preloaded PMPI tool should see the program's calls before the layer does, and a preloaded MPI
 * must see them after it.
 */
void cli_add_mpi_layer(void)
{
	char *before = cli_format("%s", value_of("LD_PRELOAD"));
	char *after = cli_format("%s", from_first_mpi(before));
	size_t len = strlen(before) - strlen(after);

	while (len && strchr(" :", before[len - 1]))
		len--;
	before[len] = '\0';
	set("LD_PRELOAD", before);
	preload("libhmem-mpi.so");
	set_joined("LD_PRELOAD", value_of("LD_PRELOAD"), ":", after);
	free(after);
	free(before);
}

/* Sets the variable unless the user has, and adds it to the list of those set or those kept. */
static void offer(const char *variable, const char *value, FILE *were_set, FILE *were_kept)
{
	const bool is_users = *value_of(variable);

	if (!is_users)
		set(variable, value);
	fprintf(is_users ? were_kept : were_set, " %s=%s", variable, value_of(variable));
}

void cli_select_mpi_ofi(const char *requested)
{
	const char *chosen = *value_of("FI_PROVIDER") ? value_of("FI_PROVIDER") :
			     *requested		      ? requested :
							cli_network_provider();
	/* Open MPI takes the full name of a provider that is reliable only with rxm above it. */
	const bool needs_rxm = !strcasecmp(chosen, "tcp") || !strcasecmp(chosen, "verbs");
	char *full_name = cli_format("%s%s", chosen, needs_rxm ? ";ofi_rxm" : "");
	char set_text[HMEM_LOG_LINE_BYTES] = "";
	char kept_text[HMEM_LOG_LINE_BYTES] = "";
	FILE *were_set = fmemopen(set_text, sizeof(set_text), "w");
	FILE *were_kept = fmemopen(kept_text, sizeof(kept_text), "w");

	if (!were_set || !were_kept)
		cli_die(CLI_FAILED, "out of memory");
	offer("FI_PROVIDER", chosen, were_set, were_kept);
	offer("OMPI_MCA_pml", "cm", were_set, were_kept);
	offer("OMPI_MCA_mtl", "ofi", were_set, were_kept);
	/* Open MPI takes a list of providers to include or one to exclude, but not both. */
	if (*chosen != '^' && !*value_of("OMPI_MCA_opal_common_ofi_provider_exclude"))
		offer("OMPI_MCA_opal_common_ofi_provider_include", full_name, were_set, were_kept);
	offer("MPIR_CVAR_CH4_NETMOD", "ofi", were_set, were_kept);
	fclose(were_set);
	fclose(were_kept);
	if (hmem_launcher_rank() <= 0)
		hmem_complain("--mpi-ofi has set%s%s%s", *set_text ? set_text : " nothing",
			      *kept_text ? ", and kept your" : "", kept_text);
	free(full_name);
}

void cli_prefer_interface(const struct cli_options *options, const char *interface)
{
	static const char *const variables[] = { "FI_TCP_IFACE", "FI_NET_IFACE", "FI_SOCKETS_IFACE",
						 "FI_UDP_IFACE" };

	for (size_t i = 0; !options->domain && i < HMEM_COUNT(variables); i++)
		if (!*value_of(variables[i]))
			set(variables[i], interface);
}

void cli_restart(char **argv)
{
	execv(cli_own_path(), argv);
	cli_die(CLI_FAILED, "cannot restart with the simulator: %s", strerror(errno));
}
