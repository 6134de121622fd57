/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the files are. The callers free the paths, which are absolute. */
#ifndef HMEM_CLI_LAYOUT_H
#define HMEM_CLI_LAYOUT_H

char *cli_own_path(void);

/* A file or folder under the libdir that belongs to this copy of fi_hmem. Exits if it is absent. */
char *cli_installed(const char *name);

/* The libfabric that this process has loaded. */
char *cli_libfabric_path(void);

/* The program that execvp() would run for this name, or NULL. */
char *cli_find_program(const char *name);

/* The folder whose bin/ has the first MPI launcher on PATH, or NULL. */
char *cli_mpi_prefix(void);

/* Cuts the last part off an absolute path, in place. */
char *cli_folder_of(char *path);

#endif
