/* Finding a program, and whether the preload can get into it. */
#ifndef SIM_OS_PROGRAM_H
#define SIM_OS_PROGRAM_H

#include "traces/base/parse.h"

/* As a shell would. NULL if there is none that may be run. */
char *program_find(const char *name, struct errbuf *err);

/* A file that is missing, or is no program at all, passes: the exec will say so. */
bool program_check(const char *path, const char *shown, struct errbuf *err);

#endif
