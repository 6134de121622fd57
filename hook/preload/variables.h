/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A query can damage libfabric's variables: lnx cuts up FI_LNX_PROV_LINKS where it lies in the
 * environment, and keeps a pointer to it. A retry would see only the first part.
 */
#ifndef HMEM_PRELOAD_VARIABLES_H
#define HMEM_PRELOAD_VARIABLES_H

struct hmem_variable;

/* Copies the FI_* variables. Those for which there is no memory are left out. */
struct hmem_variable *hmem_variables_save(void);

/* Mends in place those that were overwritten. What was set or unset on purpose stays so. */
void hmem_variables_restore(const struct hmem_variable *saved);

void hmem_variables_free(struct hmem_variable *saved);

#endif
