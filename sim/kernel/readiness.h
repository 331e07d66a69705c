/* The real descriptors of sockets whose readiness a plain socket pair cannot show. */
#ifndef SIM_KERNEL_READINESS_H
#define SIM_KERNEL_READINESS_H

#include "sim/kernel/file.h"

/* How a TCP socket polls before it connects or listens. It can be shown only from the start. */
enum { EVENTS_OF_NEW_STREAM = POLLOUT | POLLHUP };

/* In place of file_init(). The first polls as a new stream, and the second can show many errors. */
void file_init_stream(struct file *file, struct run *run, const struct file_ops *ops);
void file_init_datagram(struct file *file, struct run *run, const struct file_ops *ops);

/* Whether the real kernel has dropped the last descriptor of the program's end. */
bool file_end_is_closed(const struct file *file);

#endif
