/* Races on registered memory. The simulator finds them (sim/rdma/races.h), and this words them. */
#ifndef TRACES_CHECKS_DMA_RACE_H
#define TRACES_CHECKS_DMA_RACE_H

#include "traces/checks/state.h"

event_reader on_dma_race;

#endif
