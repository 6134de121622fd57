# Prints how many cases of a cmocka program's output passed, failed and were skipped.
/^\[ RUN      \]/ { running = 1 }
running && /\[       OK \]/ { passed++; running = 0 }
running && /\[  (FAILED|ERROR )  \] [^-]/ { failed++; running = 0 }
running && /\[  SKIPPED \]/ { skipped++; running = 0 }
END { print passed + 0, failed + 0, skipped + 0 }
