/* What the readers of each runtime share: the frames found so far, and loads from its memory. */
#ifndef SHIM_SIM_RUNTIMES_CALLERS_H
#define SHIM_SIM_RUNTIMES_CALLERS_H

#include <string.h>

#include "traces/event.h"

enum { MAX_RUNTIME_DEPTH = 256 }; /* ends the walk of a corrupt stack */

/* A string in the runtime's memory. */
struct runtime_text {
    uintptr_t start;
    size_t length; /* in characters */
    size_t width;  /* the bytes of each code point; 0: it is UTF-8 already */
};

struct runtime_frame {
    struct runtime_text scope, function, file; /* `scope` is a class, and may be empty */
    int line;                                  /* 0: unknown */
    bool in_library;                           /* the runtime's own, so it is left out */
};

struct callers {
    uint64_t *frames;
    uint32_t count;
    char *text;
    size_t length;
    bool full;
    struct runtime_frame outermost; /* it stands for a thread that has only library frames */
};

void callers_add(struct callers *callers, const struct runtime_frame *frame);
void callers_note(struct callers *callers, const char *note); /* says why some are missing */

bool text_has_at(struct runtime_text text, size_t index, const char *ascii);
bool text_contains(struct runtime_text text, const char *ascii);
struct runtime_text text_after_last_slash(struct runtime_text text);

/* The caller is in try_access(), so a bad address only ends the walk. */
#define LOAD(type, address) (*(const __typeof__(type) *)(address))
#define LOAD_POINTER(address) LOAD(uintptr_t, address)

/* Each `find` says whether the process has that runtime, and must come before the other. */
bool java_find(void);
void java_callers(struct callers *callers);
bool python_find(void);
void python_callers(struct callers *callers);
void go_callers(struct callers *callers);

#endif
