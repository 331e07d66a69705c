#!/usr/bin/env bash
# usage: old_glibc.sh FOLDER COMPILER...
#
# Fills FOLDER with empty stand-ins for glibc's libraries, which have only the symbols and versions
# of glibc 2.17. What is linked against them runs there, and a use of anything newer fails to link.
#
# The compiler's own glibc says when each version of a symbol was added. Some were in libpthread or
# libdl then, so those are stood in for too: the loader finds a version in whichever library has it.
set -euo pipefail

folder=$1
shift
mkdir -p "$folder"

# stand_in LIBRARY COMPILER...
stand_in() {
    local name=$1
    shift
    readelf -W --dyn-syms "$("$@" -print-file-name="$name")" |
        sed -nE 's/.* ([0-9]+|0x[0-9a-f]+) (FUNC|IFUNC|OBJECT) .* [0-9]+ ([^ ]+[^@])@@?GLIBC_2\.([0-9.]+)$/\4 \3 \2/p' |
        sort -V |
        awk -v map="$folder/$name.map" '
            int($1) <= 17 { version[$2] = $1; type[$2] = $3 == "OBJECT" ? "object" : "function" }
            END {
                for (symbol in version) {
                    printf ".globl %s\n.type %s, %%%s\n%s: .quad 0\n.size %s, 8\n", symbol, symbol,
                        type[symbol], symbol, symbol
                    list[version[symbol]] = list[version[symbol]] " " symbol ";"
                }
                for (each in list)
                    printf "GLIBC_2.%s {%s };\n", each, list[each] >map
            }' >"$folder/$name.s"
    "$@" -shared -nostdlib -o "$folder/$name" "$folder/$name.s" \
        "-Wl,-soname,$name,--version-script=$folder/$name.map"
}

loader=$(readelf -d "$("$@" -print-file-name=libc.so.6)" | sed -n 's/.*NEEDED.*\[\(ld.*\)\]/\1/p')
stand_in "$loader" "$@"
stand_in libc.so.6 "$@"
for name in libpthread.so.0 libdl.so.2; do
    "$@" -shared -nostdlib -o "$folder/$name" -xc /dev/null -Wl,-soname,$name
done
echo "INPUT($folder/libc.so.6 $folder/libpthread.so.0 $folder/libdl.so.2 $folder/$loader" \
    "$("$@" -print-file-name=libc_nonshared.a))" >"$folder/libc.so"
