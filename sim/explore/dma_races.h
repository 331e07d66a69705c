/*
 * The search's look for DMA races. Some of its runs trap the accesses to registered memory, and
 * each distinct race is listed at the end, whether or not any run failed. A race is only a warning.
 */
#ifndef SIM_EXPLORE_DMA_RACES_H
#define SIM_EXPLORE_DMA_RACES_H

#include "sim/explore/pool.h"

/* It starts zeroed. */
struct dma_races {
    struct found_race *found;
    size_t count;
    uint64_t runs; /* that have looked */
};

/* The `race_budget` for the search's run at that position, from 0. */
uint64_t dma_races_budget(const struct run_config *config, uint64_t position);

/* Also takes the budget out of the outcome's trial, so that no run that is made from it looks. */
void dma_races_add(struct dma_races *races, struct outcome *outcome);

/* Prints them, saves a trace of each, and frees them. Returns a new array for the result. */
json_t *dma_races_report(struct dma_races *races, struct pool *pool, const char *out_dir);

#endif
