/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings as libfabric parameters, which is how the plugin reads them. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "hmem/log.h"
#include "hmem/settings.h"

void hmem_settings_define(void)
{
	/* All are strings, because libfabric's size and boolean parsers accept bad input. */
	for (const struct hmem_setting *setting = hmem_setting_table; setting->name; setting++)
		fi_param_define(hmem_log_provider, setting->name, FI_PARAM_STRING, "%s. Takes %s.",
				setting->meaning, setting->forms);
}

static void warn_of_unknown_variables(void)
{
	const size_t prefix_len = strlen(HMEM_SETTING_PREFIX);

	for (char **variable = environ; variable && *variable; variable++) {
		const struct hmem_setting *setting;
		char name[64];

		if (strncmp(*variable, HMEM_SETTING_PREFIX, prefix_len) != 0)
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(*variable + prefix_len, "="),
			 *variable + prefix_len);
		setting = hmem_setting_find(name);
		if (!setting || strcmp(setting->name, name) != 0)
			hmem_complain("ignoring unknown setting " HMEM_SETTING_PREFIX
				      "%s; `fi_info -g HOOK_HMEM` lists the settings",
				      name);
	}
}

int hmem_settings_load(struct hmem_settings *settings)
{
	static atomic_bool warned;

	if (!atomic_exchange(&warned, true))
		warn_of_unknown_variables();
	*settings = hmem_settings_default;
	for (const struct hmem_setting *setting = hmem_setting_table; setting->name; setting++) {
		const char *name = setting->name;
		const char *forms;
		char *text = NULL;

		if (fi_param_get_str(hmem_log_provider, name, &text) || !text)
			continue;
		forms = hmem_settings_apply(settings, name, text);
		if (forms) {
			hmem_complain(HMEM_SETTING_PREFIX "%s=\"%.80s\" is not valid: expected %s",
				      name, text, forms);
			return -FI_EINVAL;
		}
	}
	return 0;
}
