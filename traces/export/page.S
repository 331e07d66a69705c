/* The page as a string, so that the command is one file. */
    .section .rodata
    .globl page_html
page_html:
    .incbin "traces/export/page.html"
    .byte 0

    .section .note.GNU-stack, "", @progbits
