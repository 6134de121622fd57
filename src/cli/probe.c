/* SPDX-License-Identifier: BSD-2-Clause */
#include "probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fabric.h>

#include "cli.h"
#include "hmem/util.h"
#include "layout.h"
#include "preload/hook_list.h"

/* The version that the plugin reports in order to outrank the built-in hook. */
#define PLUGIN_MAJOR 32767

/* The providers of NICs, in the order in which they are preferred, and then one that needs none. */
static const char *const network_providers[] = { "cxi", "efa", "opx", "psm2", "verbs", "tcp" };

/*
 * With the hook named, the preload library would warn of the very thing that we are asking. With
 * GPUs allowed, libfabric would start one that is not the program's, and may warn of that.
 */
static void keep_libfabric_quiet(void)
{
	unsetenv("FI_HOOK");
	setenv("FI_HMEM", "system", true);
}

static void ask_for_hook(void *answer)
{
	struct fi_info *providers = NULL;
	const struct fi_info *hook;
	bool *picked = answer;

	keep_libfabric_quiet();
	if (fi_getinfo(FI_VERSION(1, 5), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers))
		return;

	/* Some releases list the built-in hook too. FI_HOOK gets the first of that name. */
	hook = providers;
	while (hook && strcmp(hook->fabric_attr->prov_name, HMEM_HOOK_PROVIDER) != 0)
		hook = hook->next;
	*picked = hook && FI_MAJOR(hook->fabric_attr->prov_version) == PLUGIN_MAJOR;
	fi_freeinfo(providers);
}

static void ask_for_network(void *answer)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *found;
	size_t i = 0;

	keep_libfabric_quiet();
	for (; hints && i < HMEM_COUNT(network_providers) - 1; i++) {
		hints->mode = ~0ULL;
		hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
					      FI_MR_PROV_KEY | FI_MR_ENDPOINT;
		hints->fabric_attr->prov_name = (char *)network_providers[i];
		if (!fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &found))
			break;
	}
	*(size_t *)answer = hints ? i : HMEM_COUNT(network_providers) - 1;
}

/* The answer comes through a pipe, as a launcher that ignores SIGCHLD leaves us no exit status. */
bool cli_ask_in_child(void (*ask)(void *answer), void *answer, size_t len)
{
	int ends[2];
	const pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	FILE *pipe;
	bool answered;

	if (child < 0)
		cli_die(CLI_FAILED, "cannot start a process: %s", strerror(errno));
	if (!child) {
		cli_death_handler = NULL;
		ask(answer);
		_exit(write(ends[1], answer, len) < 0);
	}
	close(ends[1]);
	pipe = fdopen(ends[0], "r");
	answered = pipe && fread(answer, len, 1, pipe) == 1;
	if (pipe)
		fclose(pipe);
	waitpid(child, NULL, 0);
	return answered;
}

static void ask_libfabric(void (*ask)(void *answer), void *answer, size_t len)
{
	if (!cli_ask_in_child(ask, answer, len))
		cli_die(CLI_FAILED,
			"libfabric died as it started; try FI_LOG_LEVEL=info fi_info -l");
}

bool cli_plugin_is_picked(void)
{
	bool picked = false;

	ask_libfabric(ask_for_hook, &picked, sizeof(picked));
	return picked;
}

const char *cli_network_provider(void)
{
	size_t index = 0;

	ask_libfabric(ask_for_network, &index, sizeof(index));
	return network_providers[index];
}

char *cli_explain_missing_plugin(void)
{
	char *plugin = cli_installed("libfabric/" HMEM_PLUGIN_FILE);
	char *text = dlopen(plugin, RTLD_NOW) ?
			     cli_format("libfabric passed over %s; FI_LOG_LEVEL=info may tell why",
					plugin) :
			     cli_format("the plugin does not load: %s", dlerror());

	free(plugin);
	return text;
}

void cli_require_plugin(void)
{
	if (!cli_plugin_is_picked())
		cli_die(CLI_NO_HOOK, "refusing to go on under libfabric's built-in hook: %s",
			cli_explain_missing_plugin());
}
