# page.c has the assembler include these files, which the compiler's list of dependencies misses.
$(call objects,host/results/report/page.c): $(wildcard plugins/trialbox/formats/html/*)
