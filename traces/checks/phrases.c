#include "traces/checks/phrases.h"

#include <stdarg.h>

const char *format_text(char *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, TEXT_BYTES, format, arguments);
    va_end(arguments);
    return text;
}

const char *format_time(char *text, uint64_t ns)
{
    /* The MIN keeps %.3g from rounding up to 1e+03. */
    if (ns < MICROSECOND)
        return format_text(text, "%" PRIu64 " ns", ns);
    if (ns < MILLISECOND)
        return format_text(text, "%.3g us", (double)MIN(ns, 999 * MICROSECOND) / MICROSECOND);
    if (ns < SECOND)
        return format_text(text, "%.3g ms", (double)MIN(ns, 999 * MILLISECOND) / MILLISECOND);
    return format_text(text, "%.2f s", (double)ns / SECOND);
}

const char *format_count(char *text, uint64_t count, const char *noun)
{
    size_t length = strlen(noun);

    if (count != 1 && noun[length - 1] == 'y')
        return format_text(text, "%" PRIu64 " %.*sies", count, (int)length - 1, noun);
    return format_text(text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *format_qp(char *text, const struct model_qp *qp)
{
    return format_text(text, "qp %u (0x%" PRIx64 ")", qp->ordinal, qp->base.id);
}

const char *format_peer(char *text, const struct model_qp *qp)
{
    return format_text(text, "host%u's %s", qp->base.created.host, qp_text(qp));
}

const char *format_wr(char *text, const struct model_wr *wr)
{
    char name[32];

    snprintf(name, sizeof(name), "%s", wr->receive ? "RECEIVE" : name_of("wr", wr->attr.opcode));
    for (char *c = name; (c = strchr(c, '_'));)
        *c = ' ';
    return format_text(text, "%s of %s", name, counted(wr->attr.length, "byte"));
}

const char *format_object(char *text, const struct model_object *object)
{
    switch (object->type) {
    case OBJ_QP:
        return format_qp(text, (const struct model_qp *)object);
    case OBJ_MR:
        return format_text(text, "the region with lkey 0x%" PRIx64, object->id);
    case OBJ_CM_ID:
        return format_text(text, "the rdma_cm id at 0x%" PRIx64, object->id);
    case OBJ_CHANNEL:
    case OBJ_CM_CHANNEL:
        return format_text(text, "the %s channel with descriptor %" PRIu64,
                           object->type == OBJ_CHANNEL ? "completion" : "rdma_cm event",
                           object->id);
    default:
        return format_text(text, "%s %" PRIu64, name_of("thing", object->type), object->id);
    }
}

const char *format_thread(char *text, const struct checks *checks, struct event_location at)
{
    const char *name = model_thread_name(checks, at.host, at.thread);

    return name ? format_text(text, "%u (%s)", at.thread, name)
                : format_text(text, "%u", at.thread);
}

const char *format_access(char *text, uint64_t access)
{
    static const char *const names[] = {"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ",
                                        "REMOTE_ATOMIC", "MW_BIND"};
    size_t length = 0;

    for (size_t i = 0; i < COUNT(names); i++)
        if (access >> i & 1)
            length += (size_t)snprintf(text + length, TEXT_BYTES - length, "%sIBV_ACCESS_%s",
                                       length ? " | " : "", names[i]);
    return length ? text : "no access flags";
}

const char *format_gid(char *text, const struct model_gid *gid)
{
    const char *family = gid_is_ipv4(gid->text)         ? "IPv4"
                         : gid_is_link_local(gid->text) ? "link-local"
                                                        : "IPv6";

    return gid->version
               ? format_text(text, "%s, %s RoCE v%" PRIu64, gid->text, family, gid->version)
               : gid->text;
}
