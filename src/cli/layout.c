/* SPDX-License-Identifier: BSD-2-Clause */
/* Everything is found relative to the executable, so an installation can be staged or moved. */
#include "layout.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rdma/fabric.h>

#include "cli.h"
#include "hmem/util.h"
#include "preload/hook_list.h"

char *cli_own_path(void)
{
	char *path = realpath("/proc/self/exe", NULL);

	if (!path)
		cli_die(CLI_NO_HOOK, "cannot find my own path in /proc: %s", strerror(errno));
	return path;
}

char *cli_folder_of(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
	return path;
}

/* Steps over slashes and gives the length of the name that follows. */
static size_t next_name(const char **path)
{
	*path += strspn(*path, "/");
	return strcspn(*path, "/");
}

/* Takes from `bindir` the way that leads from the configured bindir to the configured libdir. */
static char *follow_configured_layout(const char *bindir)
{
	const char *from = HMEM_BINDIR;
	const char *to = HMEM_LIBDIR;
	char *base = cli_format("%s", bindir);
	char *libdir;
	size_t len;

	while ((len = next_name(&from)) && len == next_name(&to) && !strncmp(from, to, len)) {
		from += len;
		to += len;
	}
	for (; (len = next_name(&from)); from += len)
		cli_folder_of(base);
	libdir = cli_format("%s/%s", base, to);
	free(base);
	return libdir;
}

static bool is_configured_bindir(const char *bindir)
{
	char resolved[PATH_MAX];

	return realpath(HMEM_BINDIR, resolved) && !strcmp(resolved, bindir);
}

static bool holds_plugin(const char *libdir)
{
	char *plugin = cli_format("%s/libfabric/" HMEM_PLUGIN_FILE, libdir);
	const bool found = !access(plugin, R_OK);

	free(plugin);
	return found;
}

/* Never the configured libdir for a copy that lives elsewhere: that may hold another release. */
static void find_libdir(char *libdir)
{
	char *bindir = cli_folder_of(cli_own_path());
	char *installed = is_configured_bindir(bindir) ? cli_format("%s", HMEM_LIBDIR) :
							 follow_configured_layout(bindir);
	char *build_tree = cli_format("%s/../lib", bindir);
	const char *choice = holds_plugin(installed) ? installed : build_tree;

	if (!holds_plugin(choice) || !realpath(choice, libdir))
		cli_die(CLI_NO_HOOK,
			"cannot find %s/libfabric/" HMEM_PLUGIN_FILE ", and libfabric's built-in "
			"hmem hook is no substitute; install hmem-hook again",
			installed);
	if (strpbrk(libdir, ":;"))
		cli_die(CLI_NO_HOOK, "%s cannot go on a search path, as it has a ':' or ';'",
			libdir);
	free(build_tree);
	free(installed);
	free(bindir);
}

char *cli_installed(const char *name)
{
	static char libdir[PATH_MAX];
	char *path;

	if (!libdir[0])
		find_libdir(libdir);
	path = cli_format("%s/%s", libdir, name);
	if (access(path, R_OK))
		cli_die(CLI_NO_HOOK, "cannot read %s: %s; install hmem-hook again", path,
			strerror(errno));
	return path;
}

char *cli_libfabric_path(void)
{
	char resolved[PATH_MAX];
	Dl_info where;

	/* Not the function's own address, which can be that of a stub in the executable. */
	if (!dladdr(dlsym(RTLD_NEXT, "fi_version"), &where) || !realpath(where.dli_fname, resolved))
		cli_die(CLI_NO_HOOK,
			"libfabric is not a shared library here, so it loads no plugins");
	return cli_format("%s", resolved);
}

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

char *cli_find_program(const char *name)
{
	const char *folders = getenv("PATH");
	char *found = NULL;

	if (strchr(name, '/'))
		return is_program(name) ? realpath(name, NULL) : NULL;
	for (size_t len; folders && !found; folders = folders[len] ? folders + len + 1 : NULL) {
		char *path;

		len = strcspn(folders, ":");
		path = cli_format("%.*s/%s", len ? (int)len : 1, len ? folders : ".", name);
		found = is_program(path) ? realpath(path, NULL) : NULL;
		free(path);
	}
	return found;
}

char *cli_mpi_prefix(void)
{
	char *launcher = cli_find_program("mpirun");

	if (!launcher)
		launcher = cli_find_program("mpiexec");
	return launcher ? cli_folder_of(cli_folder_of(launcher)) : NULL;
}
