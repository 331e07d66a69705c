/*
 * AddressSanitizer's options for the sanitized supervisor.
 *
 * The supervisor makes the TSC unreadable, for the programs to inherit. So the allocator must not
 * read the clock, which it does to release memory, and the symbolizer cannot start: the tests
 * resolve a report's addresses. The supervisor leaves its memory to exit(), so leaks are not bugs.
 * The exit status is one that rdmasim itself never gives.
 */

/* NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the sanitizer chose the name */
const char *__asan_default_options(void)
{
    return "allocator_release_to_os_interval_ms=-1:symbolize=0:detect_leaks=0:handle_abort=1:"
           "exitcode=66";
}
