/*
 * The switch: a queue for each port, which takes in no more than its own speed.
 *
 * A packet waits only behind a standing queue. That is what has reached the switch and has not left
 * it, so the rest of a burst that is still on its way in delays nobody. A single sender that is no
 * faster than the receiver therefore never waits.
 *
 * When the queue is full, the receiving port's `congestion` setting decides:
 *
 * - pause: the sender's whole port stops until there is room, as with PFC or InfiniBand's credits.
 * - drop: the burst is lost.
 * - control: as with DCQCN, which slows a sender only once the damage shows. A sender loses one
 *   burst, and is paused from then on. That burst is one whose loss the next packet reveals, so it
 *   costs an RC QP one retry and no timeout.
 */
#ifndef SIM_FABRIC_SWITCH_H
#define SIM_FABRIC_SWITCH_H

#include "sim/fabric/packet.h"

/* How long a port of that speed takes for the burst, with its headers. */
uint64_t wire_time_ns(const struct packet *packet, uint64_t megabits);

/* Both are for a burst that has just been sent, to another port than its own. */
bool switch_drops(const struct packet *packet, struct port *end);
/* Queues it, and may pause its sender. Returns when it arrives; with no queue, at `arrival_ns`. */
uint64_t switch_forward(const struct packet *packet, struct port *end, uint64_t arrival_ns);

void switch_forget(struct port *port); /* frees its queue's state */

#endif
