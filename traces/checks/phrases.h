/*
 * The phrases that findings are made of. Each macro gives a text that lasts until the end of the
 * enclosing block, so it must not be returned. A function that builds a phrase takes a TEXT_BUFFER.
 */
#ifndef TRACES_CHECKS_PHRASES_H
#define TRACES_CHECKS_PHRASES_H

#include "traces/checks/verbs.h"

/* A phrase is part of one line, and is cut at this size. */
enum { TEXT_BYTES = 256 };

#define TEXT_BUFFER ((char[TEXT_BYTES]){0})

#define phrase(...) format_text(TEXT_BUFFER, __VA_ARGS__)
#define counted(count, noun) format_count(TEXT_BUFFER, count, noun)    /* "2 entries" */
#define time_text(ns) format_time(TEXT_BUFFER, ns)                     /* "1.5 ms" */
#define qp_text(qp) format_qp(TEXT_BUFFER, qp)                         /* "qp 2 (0x212)" */
#define peer_text(qp) format_peer(TEXT_BUFFER, qp)                     /* "host1's qp 2 (0x212)" */
#define wr_text(wr) format_wr(TEXT_BUFFER, wr)                         /* "RDMA WRITE of 8 bytes" */
#define object_text(object) format_object(TEXT_BUFFER, object)         /* "CQ 3" */
#define thread_text(checks, at) format_thread(TEXT_BUFFER, checks, at) /* "3 (poller)" */
#define access_text(access) format_access(TEXT_BUFFER, access)         /* "IBV_ACCESS_MW_BIND" */
#define gid_kind_text(gid) format_gid(TEXT_BUFFER, gid) /* with its IP and RoCE versions */

const char *format_text(char *text, const char *format, ...) PRINTF_LIKE(2);
const char *format_count(char *text, uint64_t count, const char *noun);
const char *format_time(char *text, uint64_t ns);
const char *format_qp(char *text, const struct model_qp *qp);
const char *format_peer(char *text, const struct model_qp *qp);
const char *format_wr(char *text, const struct model_wr *wr);
const char *format_object(char *text, const struct model_object *object);
const char *format_thread(char *text, const struct checks *checks, struct event_location at);
const char *format_access(char *text, uint64_t access);
const char *format_gid(char *text, const struct model_gid *gid);

#endif
