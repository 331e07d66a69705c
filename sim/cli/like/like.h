/*
 * --like: hosts from what a bug report holds, which is the output of ibv_devinfo, show_gids, ibstat
 * or ibstatus, or a trace.
 *
 *   text.c      a file's bytes as plain lines, without what mail, Markdown and terminals add
 *   paste.c     what those lines say about each device
 *   machines.c  which devices belong to one machine
 *   settings.c  a machine as settings
 *   identities.c  addresses for the hosts that are like the same machine
 *   like.c      which host gets which machine, and traces
 *
 * The result is only settings, which go into the plan. So a run repeats without the file.
 */
#ifndef SIM_CLI_LIKE_LIKE_H
#define SIM_CLI_LIKE_LIKE_H

#include "sim/cli/option_parsers.h"

option_parser add_like;

/* Once the hosts are known: reads the files, and puts their settings before the user's own. */
void like_expand(struct options *options);

#endif
