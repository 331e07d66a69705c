/* Saves a plan. Whatever its values and comments hold, each stays one line, and reads back the
 * same. */
#ifndef SIM_EXPLORE_PLAN_FILE_H
#define SIM_EXPLORE_PLAN_FILE_H

#include "sim/explore/trial.h"

/*
 * Writes the configuration's plan and then the trial. A choice, and an option that takes one value,
 * is written only as it was last given. `comments` is an array of strings, or NULL.
 */
void plan_file_write(const struct trial *trial, const struct run_config *config,
                     const json_t *comments, const char *path);

#endif
