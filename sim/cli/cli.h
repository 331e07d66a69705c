/*
 * sim/cli: the `rdmasim` command line. It turns words into configurations, and leaves the work to
 * the layers below. It may use all of them, and none may use it.
 *
 *   options, option_parsers  one table of options, for the command line, plans and traces alike
 *   help, manual             the help and the manual page, made from that table
 *   run_setup, backends      complete a run's configuration, and refuse one that cannot work
 *   outputs                  open the output files without destroying anything by mistake
 *
 * The other files hold the subcommands declared here. Each takes the words after its name, ending
 * in NULL, and returns the exit status. Bad input ends it with one line and EXIT_TOOL_ERROR.
 */
#ifndef SIM_CLI_CLI_H
#define SIM_CLI_CLI_H

int run_main(char **words);
int explore_main(char **words);
int replay_main(char **words);
int show_main(char **words);
int export_main(char **words);
int diff_main(char **words);
int merge_main(char **words);
int scrub_main(char **words);
int check_main(char **words);
int lab_main(char **words);
int doctor_main(char **words);
int ssh_main(char **words);
int help_main(char **words);

#endif
