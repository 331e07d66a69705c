#include "shim/sim/runtimes/hotspot.h"

#include "shim/base/symbols.h"
#include "shim/sim/runtimes/callers.h"

enum need { ALWAYS, INLINE_DATA, SEPARATE_DATA, OPTIONAL, NEEDS };

static struct hotspot layout;

static const struct wanted {
    uintptr_t *member;
    enum need need;
    const char *names;
} wanted_fields[] = {
#define X(member, need, names) {&layout.member, need, names},
    HOTSPOT_FIELDS(X)
#undef X
};

/* What follows `prefix` in `text`; or NULL. */
static const char *after(const char *text, const char *prefix)
{
    while (text && *prefix)
        text = *text == *prefix++ ? text + 1 : NULL;
    return text;
}

static void learn(const char *type, const char *field, uintptr_t value)
{
    for (size_t i = 0; i < COUNT(wanted_fields); i++) {
        for (const char *name = wanted_fields[i].names; *name; name += *name == ' ') {
            const char *end =
                field ? after(after(after(name, type), "::"), field) : after(name, type);

            if (end && (!*end || *end == ' '))
                *wanted_fields[i].member = value;
            while (*name && *name != ' ')
                name++;
        }
    }
}

static uintptr_t exported(const char *name)
{
    const uintptr_t *variable = loaded_symbol(name);

    return variable ? *variable : 0;
}

static void learn_fields(uintptr_t entry)
{
    uintptr_t stride = exported("gHotSpotVMStructEntryArrayStride"),
              type = exported("gHotSpotVMStructEntryTypeNameOffset"),
              field = exported("gHotSpotVMStructEntryFieldNameOffset"),
              is_static = exported("gHotSpotVMStructEntryIsStaticOffset"),
              offset = exported("gHotSpotVMStructEntryOffsetOffset"),
              address = exported("gHotSpotVMStructEntryAddressOffset");

    for (; stride && LOAD_POINTER(entry + type); entry += stride)
        learn(LOAD(const char *, entry + type), LOAD(const char *, entry + field),
              LOAD_POINTER(entry + (LOAD(int32_t, entry + is_static) ? address : offset)));
}

static void learn_sizes(uintptr_t entry)
{
    uintptr_t stride = exported("gHotSpotVMTypeEntryArrayStride"),
              type = exported("gHotSpotVMTypeEntryTypeNameOffset"),
              size = exported("gHotSpotVMTypeEntrySizeOffset");

    for (; entry && stride && LOAD_POINTER(entry + type); entry += stride)
        learn(LOAD(const char *, entry + type), NULL, LOAD_POINTER(entry + size));
}

const struct hotspot *hotspot_layout(void)
{
    static uintptr_t learnt_from;
    uintptr_t fields = exported("gHotSpotVMStructs");
    bool lacks[NEEDS] = {0};

    if (!fields || fields == learnt_from)
        return fields ? &layout : NULL;
    for (size_t i = 0; i < COUNT(wanted_fields); i++)
        *wanted_fields[i].member = HOTSPOT_MISSING;
    learn_fields(fields);
    learn_sizes(exported("gHotSpotVMTypes"));
    for (size_t i = 0; i < COUNT(wanted_fields); i++)
        lacks[wanted_fields[i].need] |= *wanted_fields[i].member == HOTSPOT_MISSING;
    layout.has_inline_data = !lacks[INLINE_DATA];
    layout.has_separate_data = !lacks[SEPARATE_DATA];
    layout.known = !lacks[ALWAYS] && (layout.has_inline_data || layout.has_separate_data);
    /* The library's constructors fill in some of the tables, and may not have run yet. */
    if (layout.known)
        learnt_from = fields;
    return &layout;
}
