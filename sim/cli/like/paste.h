/* What pasted output says about devices, and how that becomes settings. See like.h. */
#ifndef SIM_CLI_LIKE_PASTE_H
#define SIM_CLI_LIKE_PASTE_H

#include "sim/fabric/settings.h"
#include "traces/base/map.h"

enum tool { TOOL_NONE, TOOL_DEVINFO, TOOL_SHOW_GIDS, TOOL_IBSTAT, TOOL_IBSTATUS };

struct origin {
    const char *path;
    unsigned line;
};

/* One value. Its key is a setting's, or one of the words below. */
struct fact {
    unsigned port; /* 0: it is about the device */
    const char *key;
    char *value;
    struct origin origin;
};

#define FACT_TRANSPORT "transport"
#define FACT_LANES "lanes"
#define FACT_LANE_SPEED "lane_speed"
#define FACT_PORT_GID "port_gid"

struct pasted_gid {
    unsigned port, index;
    unsigned version; /* of RoCE; 0: not shown */
    struct in6_addr address;
    char netdev[NETDEV_NAME_BYTES];
    struct origin origin;
};

/* What one tool printed about one device; or, in a machine, what all of them did. */
struct pasted_device {
    char *name;     /* NULL: it was cut off */
    char *machine;  /* the host name in the last prompt, or NULL */
    unsigned tools; /* a bit for each enum tool */
    bool follows;   /* it is part of the same output as the one before */
    unsigned ports; /* the highest number that it mentions */
    struct origin origin;
    struct fact *facts;
    struct pasted_gid *gids;
    size_t fact_count, gid_count;
};

/* A machine, or all that some files hold. */
struct device_list {
    struct pasted_device *rows;
    size_t count;
};

/* text.c. Returns a new string of ASCII with '\n' line ends, or dies. "-" is standard input. */
char *text_read(const char *path);

/* paste.c. It appends, says what it passed over, and dies if the file shows no device. */
void paste_read(const char *path, struct device_list *devices);
const struct fact *fact_of(const struct pasted_device *device, unsigned port, const char *key);
void like_note(struct origin origin, const char *format, ...) PRINTF_LIKE(2);

/* machines.c. It takes over the devices, and returns a new array. */
struct device_list *machines_from(struct device_list *devices, size_t *count);
void machine_free(struct device_list *machine);

/* The settings so far, and the values that only one port or device of a run can have. */
struct like_settings {
    const char *profile; /* that the user chose, or NULL */
    char **lines;        /* [hostN.][deviceN.][portN.]KEY=VALUE */
    size_t count;
    struct map reserved, taken; /* what any paste shows; what a host has been given */
};

/* How a host gets a machine. */
struct like_target {
    uint32_t host;
    bool is_copy; /* an earlier host has had this machine, so its notes have been given */
    bool for_all; /* every host gets it, so only addresses and the like need the host's number */
};

/* settings.c */
void like_reserve(struct like_settings *out, const struct device_list *machine);
void like_add_machine(struct like_settings *out, const struct device_list *machine,
                      struct like_target target);

/* identities.c. A value that is taken gives way to the next that is free. Returns a new string. */
void identity_reserve(struct like_settings *out, const char *key, const char *value);
char *identity_take(struct like_settings *out, const char *key, const char *values, uint32_t host);

#endif
