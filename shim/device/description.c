/* The first events of a trace: the command, where it was started, and the machine. */
#include <errno.h>
#include <string.h>
#include <sys/utsname.h>

#include "shim/device/trace.h"

static bool put_text(struct event *event)
{
    trace_put(event);
    return strlen(event->text) <= EVENT_MAX_TEXT;
}

void put_description(bool is_child, bool parent_recorded)
{
    static const char cut[] = "the end of an argument, a folder or a variable that is too long";
    struct utsname system;
    bool whole = true;

    trace_put(EVENT(process_exec, program_invocation_short_name, .pid = 1));
    if (is_child)
        trace_put(EVENT(forked, NULL, .parent_recorded = parent_recorded));
    for (uint64_t i = 0; settings.arguments[i]; i++)
        whole &= put_text(EVENT(argument, settings.arguments[i], .index = i));
    if (settings.folder && !settings.supervised)
        whole &= put_text(EVENT(folder, settings.folder));
    for (size_t i = 0; i < settings.variable_count; i++)
        whole &= put_text(EVENT(variable, settings.variables[i]));
    if (!whole && !settings.supervised) {
        warn("the trace cannot hold %s: it keeps %d bytes of each", cut, EVENT_MAX_TEXT);
        trace_put(EVENT(unseen, cut));
    }
    if (!uname(&system)) {
        trace_put(EVENT(machine, system.nodename));
        trace_put(EVENT(kernel, system.release));
    }
}
