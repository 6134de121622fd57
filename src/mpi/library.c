/* SPDX-License-Identifier: BSD-2-Clause */
#include "library.h"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

#include "hmem/device.h"
#include "hmem/log.h"
#include "hmem/symbols.h"

/* The layer does not define this function, so any library that has it is an MPI or a tool. */
#define MARK_OF_MPI "MPI_Init"

struct mpi_library mpi_library;
struct mpi_abi mpi_abi;
struct mpi_functions pmpi;
struct hmem_settings mpi_settings;

/* This is the handle by which dlsym() sees the MPI library and the tools in front of it. */
static void *_Atomic scope;
static const void *library_base;

struct nth_library {
	unsigned skip;
	char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *info, size_t size, void *data)
{
	struct nth_library *nth = data;

	if (!info->dlpi_name[0] || nth->skip-- > 0)
		return 0;
	snprintf(nth->path, sizeof(nth->path), "%s", info->dlpi_name);
	return 1;
}

/* An MPI that came with RTLD_LOCAL is visible only through a library that depends on it. */
static void *find_local_scope(void)
{
	struct nth_library nth;

	for (unsigned i = 0; nth.skip = i, dl_iterate_phdr(copy_path, &nth); i++) {
		void *library = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);

		if (!library)
			dlerror();
		else if (hmem_symbol_find(library, MARK_OF_MPI))
			return library;
		else
			dlclose(library);
	}
	return NULL;
}

mpi_any_function mpi_library_symbol(const char *name)
{
	return (mpi_any_function)hmem_symbol_find(scope, name);
}

static const void *base_of(mpi_any_function function)
{
	Dl_info info;

	return dladdr((const void *)function, &info) ? info.dli_fbase : NULL;
}

bool mpi_library_holds(mpi_any_function function)
{
	return base_of(function) == library_base;
}

/* MPICH has this function under its own ABI too, where it reports a version of -1. */
static bool has_standard_abi(void)
{
	int (*get_version)(int *major, int *minor) =
		(int (*)(int *, int *))mpi_library_symbol("PMPI_Abi_get_version");
	int major = 0;
	int minor;

	return get_version && !get_version(&major, &minor) && major == 1;
}

/* A program that uses one of Open MPI's variables may have its own copy, which then counts. */
static mpi_handle open_mpi_handle(const char *name)
{
	const void *address = hmem_symbol_find(RTLD_DEFAULT, name);

	return (mpi_handle)(address ? address : hmem_symbol_find(scope, name));
}

#define SET_CONSTANT(name, meaning, open_mpi, mpich, standard) \
	mpi_abi.name = (const int[]){ open_mpi, mpich, standard }[family];
#define SET_HANDLE(name, meaning, open_mpi, mpich, standard) \
	mpi_abi.name = (const mpi_handle[]){ open_mpi_handle(#open_mpi), mpich, standard }[family];

static void use_abi(enum mpi_family family)
{
	mpi_abi.family = family;
	ABI_CONSTANTS(SET_CONSTANT)
	ABI_HANDLES(SET_HANDLE)
}

static bool choose_abi(void)
{
	if (has_standard_abi())
		use_abi(ABI_STANDARD);
	else if (mpi_library_symbol("ompi_mpi_comm_world"))
		use_abi(ABI_OPEN_MPI);
	else if (mpi_library_symbol("MPIR_Dup_fn"))
		use_abi(ABI_MPICH);
	else
		return false;
	return true;
}

#define SYMBOL(name, required, parameters) { "PMPI_" #name, &pmpi.name, required },

static bool find_functions(void)
{
	static const struct hmem_symbol symbols[] = { ABI_FUNCTIONS(SYMBOL) };

	return !hmem_symbols_resolve(scope, symbols, HMEM_COUNT(symbols));
}

/* Keeps the description up to its first comma or line break, with single spaces. */
static void read_name(void)
{
	static char text[ABI_MAX_VERSION_LEN];
	size_t used = 0;
	int unused;

	pmpi.Get_version(&mpi_library.version, &unused);
	pmpi.Get_library_version(text, &unused);
	text[strcspn(text, ",\n")] = '\0';
	for (const char *c = text; *c && used < sizeof(mpi_library.name) - 1; c++)
		if (isgraph((unsigned char)*c))
			mpi_library.name[used++] = *c;
		else if (isgraph((unsigned char)c[1]))
			mpi_library.name[used++] = ' ';
}

/* The layer would then get only the calls that MPI lacks, and never see them complete. */
static bool is_in_front_of_layer(void)
{
	const void *first = hmem_symbol_find(RTLD_DEFAULT, "PMPI_Wait");

	return library_base && mpi_library_holds((mpi_any_function)first);
}

static void identify(void)
{
	library_base = base_of(mpi_library_symbol("P" MARK_OF_MPI));
	hmem_settings_from_environment(&mpi_settings);
	hmem_device_init();
	hmem_device_configure(&mpi_settings);
	if (is_in_front_of_layer()) {
		hmem_complain("MPI is loaded ahead of the MPI layer, so its calls may crash on "
			      "device memory; put MPI after libhmem-mpi.so in LD_PRELOAD");
	} else if (choose_abi() && find_functions()) {
		read_name();
		mpi_library.recognised = true;
	} else {
		hmem_complain(
			"this MPI does not have the ABI of Open MPI, of MPICH or of MPI 5, so "
			"its calls are left alone and may crash on device memory; "
			"`fi_hmem run --no-mpi` silences this");
	}
}

bool mpi_library_find(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!scope) {
		void *found =
			hmem_symbol_find(RTLD_NEXT, MARK_OF_MPI) ? RTLD_NEXT : find_local_scope();

		if (!found)
			return false;
		scope = found;
	}
	pthread_once(&once, identify);
	return true;
}
