/* One line at a time on standard error, with errno kept and no stdio lock taken. */
#ifndef CH_LOG_H
#define CH_LOG_H

void ch_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints unless a line with the same key has been printed in this process. */
void ch_log_once(const char *key, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints only under PAPI_CUDAHOOK_VERBOSE=1. */
void ch_log_debug(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
