/* `rdmasim diff`: shows where two traces first differ. */
#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/replay/difference.h"
#include "sim/replay/trace_files.h"

int diff_main(char **words)
{
    struct options options = default_options(FOR_DIFF);
    size_t count;
    char **paths = read_paths(&options, words, &count);

    if (count != 2)
        die("give two traces: rdmasim diff GOOD BAD");
    require_regular_files(paths, count, "diff");

    bool differ = print_difference(
        stdout, (struct diff_side[]){{paths[0], paths, 1}, {paths[1], paths + 1, 1}},
        DIFF_EVERYTHING);

    if (!differ)
        puts("The traces have the same events.");
    free(paths);
    return differ ? EXIT_PROGRAMS_FAILED : EXIT_PASS;
}
