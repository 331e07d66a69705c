/*
 * Programs that run both natively and simulated, and must print the same. Each has a table of
 * cases. With no argument it lists them, and with a name it runs that one. A case prints nothing
 * that Linux is free to vary, such as an ephemeral port or an exact time.
 */
#ifndef DIFFERENTIAL_H
#define DIFFERENTIAL_H

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

#define MUST(good) ((good) ? (void)0 : err(1, "%s", #good))
#define SHOW(call) show(#call, (long)(call))
#define SHOW_TEXT(text) printf("%s: \"%s\"\n", #text, text)

enum { PORT = 7100, SETTLE_US = 20000, PATIENT_MS = 20000 };

static inline long show(const char *call, long result)
{
    if (result == -1)
        printf("%s: %s\n", call, strerrorname_np(errno));
    else
        printf("%s: %ld\n", call, result);
    return result;
}

static inline struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
}

static inline int tcp(void)
{
    return socket(AF_INET, SOCK_STREAM, 0);
}

static inline int udp(void)
{
    return socket(AF_INET, SOCK_DGRAM, 0);
}

static inline int bind_to(int fd, int port)
{
    struct sockaddr_in address = loopback(port);

    return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

static inline int connect_to(int fd, int port)
{
    struct sockaddr_in address = loopback(port);

    return connect(fd, (struct sockaddr *)&address, sizeof(address));
}

static inline int set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

static inline int get(int fd, int level, int name)
{
    int value;

    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)}) ?: value;
}

static inline int with(int fd, int name)
{
    MUST(!set(fd, SOL_SOCKET, name, 1));
    return fd;
}

static inline int listening(int fd, int port)
{
    MUST(!bind_to(fd, port) && !listen(fd, 8));
    return fd;
}

struct pair {
    int client, server;
};

/* This closes the listener. */
static inline struct pair connected(int listener, int port)
{
    struct pair pair = {.client = tcp()};

    MUST(!connect_to(pair.client, port) && (pair.server = accept(listener, NULL, NULL)) >= 0);
    close(listener);
    return pair;
}

static inline struct pair pair_on(int port)
{
    return connected(listening(tcp(), port), port);
}

/* Lets a real kernel finish what is under way. */
static inline void settle(void)
{
    usleep(SETTLE_US);
}

static inline int ready(int fd, short events, int timeout_ms)
{
    struct pollfd entry = {fd, events};

    MUST(poll(&entry, 1, timeout_ms) >= 0);
    return entry.revents;
}

static inline int exit_code(pid_t child)
{
    int status;

    MUST(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static inline long now_ms(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static inline int run_differential(const struct test_case *cases, size_t count, const char *name)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN);
    return run_case(cases, count, name);
}

#endif
