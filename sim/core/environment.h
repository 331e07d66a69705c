/* The caller's environment variables, as far as they count as input to a run. */
#ifndef SIM_CORE_ENVIRONMENT_H
#define SIM_CORE_ENVIRONMENT_H

#include <stdbool.h>
#include <stdint.h>

/* Fills a program's environment to a fixed size. */
#define PADDING_VARIABLE "RDMASIM_PADDING"

/* An entry has the form NAME=VALUE. */
bool environment_entry_is(const char *entry, const char *name);

/* The padding, or one of the shell's own notes, which differ between two calls of one command. */
bool environment_entry_is_noise(const char *entry);

uint64_t environment_hash(void); /* of the other entries, in any order */

#endif
