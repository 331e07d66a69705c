/* cmocka, with the headers that it needs before it. */
#ifndef TRACES_BASE_TESTING_H
#define TRACES_BASE_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
