# page.c has the assembler include these files, which the compiler's list of dependencies misses.
$(call objects,host/report/page.c): $(wildcard host/report/page/*)
