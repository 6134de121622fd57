# Reads the output of `fi_hmem info`, and prints how many real GPUs the first runtime with any has.
!count && /^[a-z]+ +[0-9]+ GPU/ { count = $2 }
END { print count + 0 }
