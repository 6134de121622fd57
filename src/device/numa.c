/* SPDX-License-Identifier: BSD-2-Clause */
/* Putting host pages on a GPU's NUMA node, as a copy across sockets can be several times slower. */
#include <ctype.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime.h"

enum {
	NO_NODE = -1,
	MAX_NODES = 1024,
	BITS_PER_WORD = CHAR_BIT * sizeof(unsigned long)
};

struct pci_work {
	const struct hmem_memory *memory;
	char name[HMEM_PCI_NAME_BYTES];
};

static int ask_pci_address(void *data)
{
	struct pci_work *job = data;

	return hmem_runtimes[job->memory->runtime]->pci_address(job->memory, job->name);
}

/* The file holds -1 if the firmware names no node. */
static long read_node(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[16] = "";
	ssize_t len;

	if (fd < 0)
		return NO_NODE;
	len = read(fd, text, sizeof(text) - 1);
	close(fd);
	return len > 0 && isdigit((unsigned char)text[0]) ? strtol(text, NULL, 10) : NO_NODE;
}

static long node_of(const struct hmem_memory *memory, const char *pci_folder)
{
	struct pci_work job = { .memory = memory };
	char path[256];

	if (hmem_device_run(memory, ask_pci_address, &job))
		return NO_NODE;
	/* CUDA writes the digits in upper case, and sysfs in lower case. */
	for (char *letter = job.name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	snprintf(path, sizeof(path), "%s/%s/numa_node", pci_folder, job.name);
	return read_node(path);
}

/* A policy on the pages would override the one that numactl or the launcher has set. */
static bool has_default_policy(void)
{
	int mode = 0;

	return !syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL) && mode == MPOL_DEFAULT;
}

void hmem_device_place(const struct hmem_memory *memory, const char *pci_folder, void *host,
		       size_t len)
{
	unsigned long nodes[MAX_NODES / BITS_PER_WORD] = { 0 };
	long node;

	if (!has_default_policy())
		return;
	node = node_of(memory, pci_folder ? pci_folder : "/sys/bus/pci/devices");
	if (node < 0 || node >= MAX_NODES)
		return;
	nodes[node / BITS_PER_WORD] = 1UL << node % BITS_PER_WORD;
	/* The kernel reads one bit fewer than it is told to. */
	syscall(SYS_mbind, host, len, (unsigned long)MPOL_PREFERRED, nodes, MAX_NODES + 1UL, 0UL);
}
