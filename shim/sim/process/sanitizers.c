/* Records a sanitizer's report as an event, in case the process's parent ignores its death. */
#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/process.h"

static void on_report(void)
{
    record_here(EVENT(sanitizer_report, NULL));
}

static void set_death_callback(void *setter)
{
    ((void (*)(void (*)(void)))setter)(on_report);
}

/* Each sanitizer's runtime has its own callback, which can be set before that runtime starts. */
void sanitizers_listen(void)
{
    every_symbol("__sanitizer_set_death_callback", set_death_callback);
}
