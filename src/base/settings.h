/* The settings of settings.def, read from the environment. */
#ifndef CH_SETTINGS_H
#define CH_SETTINGS_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum ch_setting {
#define TEXT(name, ...) CH_SETTING_##name,
#define NUMBER TEXT
#define CHOICE TEXT
#include "base/settings.def"
#undef TEXT
#undef NUMBER
#undef CHOICE
    CH_SETTING_COUNT
};

/* Reads them all. A bad value is an error that names it, and leaves that setting at its default.
 * Call it only while nothing is being counted. */
ch_status ch_settings_load(void);

/* Puts a text in the place of the variable, or with NULL goes back to that, and reads it. */
ch_status ch_setting_override(enum ch_setting setting, const char *text);

/* Never NULL: what was given, else the default of a text setting, else empty. */
const char *ch_setting_text(enum ch_setting setting);
int64_t ch_setting_number(enum ch_setting setting);
uint64_t ch_setting_ns(enum ch_setting milliseconds);
bool ch_setting_is(enum ch_setting setting, const char *choice);

const char *ch_setting_variable(enum ch_setting setting);

/* Three lines: the variable, its help, and its values. build-aux/settings-table reads them. */
void ch_setting_print(enum ch_setting setting, FILE *out);

#endif
