/* A QEMU guest that has Soft-RoCE and this machine's files, and no network card. */
#ifndef SIM_LAB_GUEST_H
#define SIM_LAB_GUEST_H

#include "traces/base/base.h"

#define QEMU "qemu-system-x86_64"
#define LAB_VARIABLE "RDMASIM_LAB"

extern const char image_script[], guest_script[];

/* image.c */
char *image_folder(void); /* where the image is kept, whether or not it has been made */
char *image_prepare(void);
bool image_has(const char *folder, const char *file);
bool image_suits_kvm(const char *folder);

/* guest.c */
bool guest_shares(const char *folder); /* given as a real path */
bool tool_is_there(const char *name);  /* on PATH, or in an sbin folder */
bool lab_is_here(void); /* this is the guest, or the user has offered this machine's kernel */

/* Runs a command in a new guest, with this process's streams. Returns its exit status. */
int guest_run(char *const *argv, uint64_t limit_ns);

#endif
