/* SPDX-License-Identifier: BSD-2-Clause */
#include "variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hmem_variable {
	struct hmem_variable *next;
	const char *place;
	size_t size;
	char text[];
};

struct hmem_variable *hmem_variables_save(void)
{
	struct hmem_variable *saved = NULL;

	for (char **entry = environ; entry && *entry; entry++) {
		const size_t size = strlen(*entry) + 1;
		struct hmem_variable *copy =
			strncmp(*entry, "FI_", 3) ? NULL : malloc(sizeof(*copy) + size);

		if (!copy)
			continue;
		*copy = (struct hmem_variable){ .next = saved, .place = *entry, .size = size };
		memcpy(copy->text, *entry, size);
		saved = copy;
	}
	return saved;
}

/* Only what differs is written, as putenv() may have been given a constant. */
void hmem_variables_restore(const struct hmem_variable *saved)
{
	for (; saved; saved = saved->next)
		for (char **entry = environ; entry && *entry; entry++)
			if (*entry == saved->place && memcmp(*entry, saved->text, saved->size) != 0)
				memcpy(*entry, saved->text, saved->size);
}

void hmem_variables_free(struct hmem_variable *saved)
{
	while (saved) {
		struct hmem_variable *next = saved->next;

		free(saved);
		saved = next;
	}
}
