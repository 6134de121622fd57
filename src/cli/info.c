/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem info. */
#include "survey.h"

static int judge(const struct cli_options *options, const struct cli_survey *survey)
{
	if (survey->problem)
		return CLI_NO_HOOK;
	if (!survey->providers)
		cli_die_of_no_provider(options);
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		if (!facts->problem)
			return CLI_OK;
	return CLI_FAILED;
}

int cli_info(const struct cli_options *options)
{
	struct cli_survey survey;
	int status;

	cli_survey_take(options, &survey);
	if (options->json)
		cli_survey_print_json(&survey);
	else
		cli_survey_print(&survey);
	status = judge(options, &survey);
	cli_survey_free(&survey);
	return status;
}
