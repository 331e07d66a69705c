/*
 * traces/rules is the layer of fault rules. Other folders include this header, or plan.h.
 *
 *   kinds.h     the kinds of fault, and their properties
 *   language.h  the text of a rule
 *   match.h     which rules match a WR, a call or a packet
 *   plan.h      plan files, which hold rules and other options
 *
 * It is linked into the preload as well as the command. So it keeps no state, and of the layers
 * below it uses only basics.h, parse.h, event.h, names.h and opcodes.h.
 */
#ifndef TRACES_RULES_RULE_H
#define TRACES_RULES_RULE_H

#include "traces/rules/kinds.h"
#include "traces/rules/language.h"
#include "traces/rules/match.h"

#endif
