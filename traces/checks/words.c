/* The phrases that findings are made of. */
#include <stdarg.h>

#include "traces/checks/model.h"

const char *phrase(const char *format, ...)
{
    static char texts[32][256];
    static size_t next;
    char *text = texts[next++ % COUNT(texts)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(texts[0]), format, arguments);
    va_end(arguments);
    return text;
}

const char *time_text(uint64_t ns)
{
    if (ns < MICROSECOND)
        return phrase("%" PRIu64 " ns", ns);
    if (ns < MILLISECOND)
        return phrase("%.3g us", (double)MIN(ns, 999 * MICROSECOND) / MICROSECOND);
    if (ns < SECOND)
        return phrase("%.3g ms", (double)MIN(ns, 999 * MILLISECOND) / MILLISECOND);
    return phrase("%.2f s", (double)ns / SECOND);
}

const char *counted(uint64_t count, const char *noun)
{
    size_t length = strlen(noun);

    if (count != 1 && noun[length - 1] == 'y')
        return phrase("%" PRIu64 " %.*sies", count, (int)length - 1, noun);
    return phrase("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *qp_text(const struct seen_qp *qp)
{
    return phrase("qp %u (0x%" PRIx64 ")", qp->ordinal, qp->it.id);
}

const char *peer_text(const struct seen_qp *qp)
{
    return phrase("host%u's %s", qp->it.created.host, qp_text(qp));
}

const char *work_text(const struct seen_work *work)
{
    char name[32];

    snprintf(name, sizeof(name), "%s", work->receive ? "RECEIVE" : name_of("wr", work->is.opcode));
    for (char *c = name; (c = strchr(c, '_'));)
        *c = ' ';
    return phrase("%s of %s", name, counted(work->is.length, "byte"));
}

const char *thing_text(const struct seen *thing)
{
    switch (thing->type) {
    case OBJ_QP:
        return qp_text((const struct seen_qp *)thing);
    case OBJ_MR:
        return phrase("the region with lkey 0x%" PRIx64, thing->id);
    case OBJ_CM_ID:
        return phrase("the rdma_cm id at 0x%" PRIx64, thing->id);
    case OBJ_CHANNEL:
    case OBJ_CM_CHANNEL:
        return phrase("the %s channel with descriptor %" PRIu64,
                      thing->type == OBJ_CHANNEL ? "completion" : "rdma_cm event", thing->id);
    default:
        return phrase("%s %" PRIu64, name_of("thing", thing->type), thing->id);
    }
}

const char *access_text(uint64_t access)
{
    static const char *const names[] = {"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ",
                                        "REMOTE_ATOMIC", "MW_BIND"};
    const char *text = "";

    for (size_t i = 0; i < COUNT(names); i++)
        if (access >> i & 1)
            text = phrase("%s%sIBV_ACCESS_%s", text, *text ? " | " : "", names[i]);
    return *text ? text : "no access flags";
}

const char *gid_kind_text(const struct seen_gid *gid)
{
    const char *family = strncmp(gid->text, "::ffff:", 7) == 0 ? "IPv4"
                         : strncmp(gid->text, "fe80:", 5) == 0 ? "link-local"
                                                               : "IPv6";

    return gid->version ? phrase("%s, %s RoCE v%" PRIu64, gid->text, family, gid->version)
                        : gid->text;
}
