/* A trace in a few lines: what each host is and ran, and how many events of each kind it has. */
#ifndef TRACES_SUMMARY_H
#define TRACES_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

#include "traces/event.h"

void summary_add(const struct event *event);
void summary_print(FILE *out, const json_t *header, const json_t *result);

#endif
