/* The subcommands of `cudahook`. Each gets its own name as argv[0], handles --help, and returns the
 * exit status. The settings have been loaded. */
#ifndef CH_COMMAND_H
#define CH_COMMAND_H

enum { CH_EXIT_USAGE = 2 };

int ch_command_diff(int argc, char **argv);
int ch_command_doctor(int argc, char **argv);
int ch_command_export(int argc, char **argv);
int ch_command_list(int argc, char **argv);
int ch_command_plan(int argc, char **argv);
int ch_command_report(int argc, char **argv);
int ch_command_run(int argc, char **argv);

#endif
