/* SPDX-License-Identifier: BSD-2-Clause */
/* The STATS setting: each domain is reported when it closes, or at exit if it never does. */
#ifndef HMEM_HOOK_OBJECT_REPORT_H
#define HMEM_HOOK_OBJECT_REPORT_H

#include "xfer/domain.h"

/* Adds a new domain to those that are reported at exit, if STATS is on. */
void hmem_report_opened(struct hmem_domain *domain);

/* Reports the final statistics of a domain, if STATS is on and it has not been reported yet. */
void hmem_report_closed(struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats);

/* Returns whether this process has opened a domain that has statistics to report. */
bool hmem_report_has_domains(void);

#endif
