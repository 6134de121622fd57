/* SPDX-License-Identifier: BSD-2-Clause */
#include "probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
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

static int ask_for_hook(void)
{
	struct fi_info *providers = NULL;
	const struct fi_info *hook;
	bool picked;

	if (fi_getinfo(FI_VERSION(1, 5), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers))
		return false;

	/* Some releases list the built-in hook too. FI_HOOK gets the first of that name. */
	hook = providers;
	while (hook && strcmp(hook->fabric_attr->prov_name, HMEM_HOOK_PROVIDER) != 0)
		hook = hook->next;
	picked = hook && FI_MAJOR(hook->fabric_attr->prov_version) == PLUGIN_MAJOR;
	fi_freeinfo(providers);
	return picked;
}

static int ask_for_network(void)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *found;
	size_t i = 0;

	for (; hints && i < HMEM_COUNT(network_providers) - 1; i++) {
		hints->mode = ~0ULL;
		hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
					      FI_MR_PROV_KEY | FI_MR_ENDPOINT;
		hints->fabric_attr->prov_name = (char *)network_providers[i];
		if (!fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &found))
			break;
	}
	return hints ? (int)i : (int)HMEM_COUNT(network_providers) - 1;
}

/* The answer comes through a pipe, as a launcher that ignores SIGCHLD leaves us no exit status. */
static int ask_in_child(int (*ask)(void))
{
	int answer = 0;
	int ends[2];
	const pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (child < 0)
		cli_die(CLI_FAILED, "cannot start a process: %s", strerror(errno));
	if (!child) {
		/* The preload library would warn of the very thing that we are asking. */
		unsetenv("FI_HOOK");
		answer = ask();
		_exit(write(ends[1], &answer, sizeof(answer)) < 0);
	}
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &answer, sizeof(answer))) <= 0)
		cli_die(CLI_FAILED,
			"libfabric died as it started; try FI_LOG_LEVEL=info fi_info -l");
	close(ends[0]);
	waitpid(child, NULL, 0);
	return answer;
}

bool cli_plugin_is_picked(void)
{
	return ask_in_child(ask_for_hook);
}

const char *cli_network_provider(void)
{
	return network_providers[ask_in_child(ask_for_network)];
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
