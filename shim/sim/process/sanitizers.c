/* Hearing of a sanitizer's report, even in a process whose parent makes nothing of its death. */
#include "shim/base/symbols.h"
#include "shim/sim/process/process.h"
#include "shim/verbs/verbs.h"

static void on_report(void)
{
    record_here(EVENT(sanitizer_report, NULL));
}

static void ask_to_hear(void *setter)
{
    ((void (*)(void (*)(void)))setter)(on_report);
}

/* Each runtime has a callback of its own, and takes it before it has started. */
void sanitizers_listen(void)
{
    every_symbol("__sanitizer_set_death_callback", ask_to_hear);
}
