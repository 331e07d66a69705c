/*
 * The supervisor's side of the optional features in shim/abi/features.h: memory that is not simply
 * pinned, and what the simulator says of the features that it lacks. Errors are those of Linux's
 * mlx5 driver.
 */
#ifndef SIM_RDMA_FEATURES_H
#define SIM_RDMA_FEATURES_H

#include <inttypes.h>

#include "sim/kernel/vfs.h"
#include "sim/rdma/uverbs.h"

static inline bool has_feature(const struct uverbs_command *command, enum feature feature)
{
    return command->context->nic->setup->features & feature;
}

/* What a program asks to have registered. Off the host, `start` is an offset in the source. */
struct registration {
    uint64_t start, length, iova;
    unsigned access;
};

/* uverbs.c. Tells the checks why the command fails, in a sentence, and returns -error. */
int refuse(const struct uverbs_command *command, int error, const char *format, ...) PRINTF_LIKE(3);

/* odp.c, dmabuf.c and device_memory.c. Each *_pin() returns 0 or a negative errno. */
extern const struct pager odp_pager;
int odp_pin(const struct uverbs_command *command, const struct registration *asked,
            struct pin **pin);
uverbs_handler uverbs_advise_mr;

void dmabuf_add_files(struct vfs_tree *tree);
int dmabuf_pin(const struct uverbs_command *command, int fd, const struct registration *asked,
               struct pin **pin);
bool is_dmabuf(const struct pin *pin);

int dm_pin(const struct uverbs_command *command, uint32_t handle, const struct registration *asked,
           struct pin **pin);
bool is_device_memory(const struct pin *pin);
int dm_destroy(struct device_memory *dm);
uverbs_handler uverbs_alloc_dm, uverbs_copy_dm;

/* unmodelled.c. The first looks at a command that has been carried out, or has failed. */
void note_unmodelled(const struct uverbs_command *command, uint32_t number, long error);
uverbs_handler uverbs_unmodelled;

#endif
