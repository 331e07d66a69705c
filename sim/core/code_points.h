/*
 * Scheduling points that are instructions. Such a point is named by its file and its offset there,
 * as in `libring+0x1a2b`, so the name holds wherever the file is loaded.
 *
 * Each gets a number above those of the calls when it is first met. The numbers belong to one
 * process and its forks, and never reach a trace or a plan.
 */
#ifndef SIM_CORE_CODE_POINTS_H
#define SIM_CORE_CODE_POINTS_H

#include "shim/strategy/points.h"
#include "traces/base/parse.h"

enum { MAX_STEM_LENGTH = 32 };

struct code_point {
    char stem[MAX_STEM_LENGTH + 1];
    uint32_t offset;
    char *name;
};

/* A file's name up to its first dot, with _ for each character that a plan could not hold. */
void code_stem(const char *path, char stem[MAX_STEM_LENGTH + 1]);

uint32_t code_point_number(const char *stem, uint32_t offset);
bool code_point_read(const char *text, uint32_t *number, struct errbuf *err);
const struct code_point *code_point_of(uint64_t number); /* NULL: it is a call's, or nothing's */

#endif
