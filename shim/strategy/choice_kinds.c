#include "shim/strategy/choice_kinds.h"

const struct choice_kind choice_kinds[CHOICES] = {
#define X(id, ...) {__VA_ARGS__},
    CHOICE_KINDS(X)
#undef X
};
