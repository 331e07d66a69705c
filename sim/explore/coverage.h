/* What a search covered, and which of the programs' fault handling it never reached. */
#ifndef SIM_EXPLORE_COVERAGE_H
#define SIM_EXPLORE_COVERAGE_H

#include "sim/explore/corpus.h"

/* It starts zeroed. */
struct search_coverage {
    struct call_site *sites;
    size_t site_count;
    struct map site_numbers;   /* from 1 */
    uint64_t choices[CHOICES]; /* the non-default ones, over all runs */
    uint64_t aimed_runs, fault_runs;
};

/* Only the sites of a run that has their names can be listed as unreached. */
void search_coverage_add(struct search_coverage *coverage, const struct trial *trial,
                         const struct feedback *feedback);

/* Prints it, and returns it as the JSON result has it. `classes` are the enabled fault classes. */
json_t *search_coverage_report(const struct search_coverage *coverage, const struct corpus *corpus,
                               uint64_t runs, unsigned classes);

void search_coverage_free(struct search_coverage *coverage);

#endif
