/* The lab's shell scripts, as strings, so that the command is one file. */
    .section .rodata
    .globl image_script, guest_script
image_script:
    .incbin "sim/lab/image.sh"
    .byte 0
guest_script:
    .incbin "sim/lab/guest.sh"
    .byte 0

    .section .note.GNU-stack, "", @progbits
