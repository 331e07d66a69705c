/* TRANSITIONAL: the entry points from before `struct checks`, over one instance. */
#ifndef TRACES_CHECKS_TRANSITIONAL_H
#define TRACES_CHECKS_TRANSITIONAL_H

#include "traces/checks/drafts.h"

typedef void completion_reader(const struct completed *wr);

struct check_setup {
    bool on, simulated, whole;
    struct stacks *stacks;
    completion_reader *completed;
};

void checks_open(struct check_setup setup);
void checks_read(const struct event *event, uint64_t number);
bool checks_finish(void);
void checks_list_unfinished(completion_reader *each);
void checks_close(void);
uint32_t checks_stack_of_post(uint32_t host, uint32_t qpn, bool receive, uint64_t index);
bool checks_watch_was_cut(void);

void findings_suppress(size_t kind, const char *pattern);
bool findings_have_error(void);
const struct finding *findings_cause(void);
void findings_print(FILE *out, struct stacks *stacks, bool with_notes);
json_t *findings_json(struct stacks *stacks);
struct finding *const *findings_list(size_t *count, uint64_t *left_out);

struct finding *report(struct finding *finding);
#define draft(...) finding_draft(__VA_ARGS__)
#define explain(...) finding_explain(__VA_ARGS__)
#define mark(...) finding_relate(__VA_ARGS__)
#define suspicion rank
#define SUSPECT_FAILURE RANK_FAILURE

#endif
