/* SPDX-License-Identifier: BSD-2-Clause */
#include "search_path.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "hook_list.h"

bool hmem_path_is_default(void)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	const char *made = getenv(HMEM_DEFAULT_PATH_VARIABLE);

	return path && made && !strcmp(path, made);
}

static bool holds(const char *folder, const char *pattern)
{
	DIR *dir = opendir(folder);
	const struct dirent *entry;
	bool found = false;

	if (!dir)
		return false;
	while (!found && (entry = readdir(dir)))
		found = !fnmatch(pattern, entry->d_name, FNM_EXTMATCH);
	closedir(dir);
	return found;
}

bool hmem_holds_providers(const char *folder)
{
	return holds(folder, "lib*-fi.so");
}

bool hmem_holds_core_providers(const char *folder)
{
	return holds(folder, "lib@(cxi|efa|mlx|psmx2|rxm|shm|sockets|tcp|verbs*)-fi.so");
}

/* Copies the entry at `*path` and steps past it. Returns false at the end. */
static bool next_entry(const char **path, char entry[PATH_MAX])
{
	size_t len;

	*path += strspn(*path, ":");
	len = strcspn(*path, ":");
	snprintf(entry, PATH_MAX, "%.*s", (int)len, *path);
	*path += len;
	return len > 0;
}

/* Names the first such file on the path. A libfabric that knows no "+" sees a missing folder. */
static void name_plugin(FILE *out, const char *path, const char *file)
{
	char entry[PATH_MAX];
	char named[2 * PATH_MAX];

	for (const char *rest = path; next_entry(&rest, entry);) {
		snprintf(named, sizeof(named), "+%s/%s", entry, file);
		if (entry[0] != '/' || access(named + 1, R_OK))
			continue;
		if (!hmem_list_has(path, ":", named))
			fprintf(out, ":%s", named);
		return;
	}
}

static void print_path(FILE *out, const char *path, const char *first)
{
	const bool in_order = path[0] == '@';
	char entry[PATH_MAX];

	path += in_order;
	fprintf(out, "%s%s", in_order ? "@" : "", first);
	for (const char *rest = path; next_entry(&rest, entry);)
		if (strcmp(entry, first) != 0 && !hmem_list_has(rest, ":", entry))
			fprintf(out, ":%s", entry);
	name_plugin(out, path, HMEM_PLUGIN_FILE);
	name_plugin(out, path, "libsimnic-fi.so");
}

bool hmem_path_lead_with(const char *folder)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	char *changed = NULL;
	size_t len;
	FILE *out = open_memstream(&changed, &len);
	bool done;

	if (!out)
		return false;
	print_path(out, path ? path : "", folder);
	done = !fclose(out) && !setenv("FI_PROVIDER_PATH", changed, 1);
	free(changed);
	return done;
}
