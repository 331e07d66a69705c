#include "traces/rules/kinds.h"

const struct fault_kind fault_kinds[FAULTS] = {
#define X(id, ...) [FAULT_##id] = {__VA_ARGS__},
    FAULT_KINDS(X)
#undef X
};

const char *const backend_names[BACKENDS] = {
    [BACKEND_SIM] = "sim",
    [BACKEND_RXE] = "rxe",
    [BACKEND_DEVICE] = "device",
    [BACKEND_BARE] = "preload",
};
