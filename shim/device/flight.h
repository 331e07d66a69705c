/*
 * The flight recorder: a trace of bounded size, which keeps the latest events.
 *
 * Its room has two halves, which are written alternately. Each half begins with a copy of the
 * events that set up the objects that were alive then, and a `gap` event that counts the rest. So
 * the older half can be overwritten at any time. A half's generation is 0 until that copy is
 * complete.
 */
#ifndef SHIM_DEVICE_FLIGHT_H
#define SHIM_DEVICE_FLIGHT_H

#include "traces/event.h"

struct flight;

/* `room` must be zeroed. There is no flight_free(): a trace is written until its process ends. */
struct flight *flight_new(uint8_t *room, uint64_t bytes);
bool flight_put(struct flight *flight,
                const struct event *event); /* false: the stacks no longer fit */

#endif
