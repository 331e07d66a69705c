/* TRANSITIONAL: for files of shim/sim/process, which should include the header below instead. */
#include "shim/sim/guards/guards.h"
