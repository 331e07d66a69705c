/* A test program's table of cases, of which its command line names one. */
#ifndef CASES_H
#define CASES_H

#include <err.h>
#include <stdio.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct test_case {
    const char *name;
    void (*run)(void);
};

/* clang-format off */
#define CASE(name) {#name, name}
/* clang-format on */

static inline const struct test_case *find_case(const struct test_case *cases, size_t count,
                                                const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (!strcmp(name, cases[i].name))
            return &cases[i];
    errx(2, "there is no case '%s'", name ?: "");
}

/* With no name, it lists the cases. */
static inline int run_case(const struct test_case *cases, size_t count, const char *name)
{
    if (name)
        find_case(cases, count, name)->run();
    for (size_t i = 0; !name && i < count; i++)
        puts(cases[i].name);
    return 0;
}

#endif
