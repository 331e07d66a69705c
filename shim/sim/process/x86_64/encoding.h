/* What may come before an opcode: the Intel SDM, volume 2, chapter 2. */
#ifndef SHIM_SIM_PROCESS_X86_64_ENCODING_H
#define SHIM_SIM_PROCESS_X86_64_ENCODING_H

enum {
    PREFIX_SIZE = 0x66,
    PREFIX_LOCK = 0xf0,
    PREFIX_REPNE = 0xf2,
    PREFIX_REP = 0xf3,
    REX = 0x40,
    REX_W = 8,
    REX_R = 4,
    REX_X = 2,
    REX_B = 1,
    ESCAPE = 0x0f,
};

#endif
