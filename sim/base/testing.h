/* cmocka, with the headers that it needs before it. */
#ifndef SIM_BASE_TESTING_H
#define SIM_BASE_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
