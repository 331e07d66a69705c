/* The texts of `packet_lost` events that the checks tell apart. Traces store them. */
#ifndef TRACES_LOSSES_H
#define TRACES_LOSSES_H

#define LOST_TO_BACKLOG "the listener's backlog was full"

#endif
