include hook/peer/copy/Makefile.inc
