/*
 * The lab's wire: a switch between the hosts' taps, in the supervisor. The same rules apply to its
 * packets as to the simulator's. netem could neither count nor select packets as rules do.
 */
#ifndef SIM_LAB_SWITCH_H
#define SIM_LAB_SWITCH_H

#include "sim/lab/network.h"

struct lab_switch *switch_new(const struct network *network);
void switch_finish(struct lab_switch *wire); /* ends the capture */

void switch_receive(struct lab_switch *wire, const struct host *from); /* its tap is readable */
void switch_set_port(struct lab_switch *wire, const struct host *host, bool up);

#endif
