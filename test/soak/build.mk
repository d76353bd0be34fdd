# The soak, through the public API alone.
check_PROGRAMS += test/soak/soak
test_soak_soak_SOURCES = %D%/board.h %D%/main.cc %D%/node.cc %D%/round.h
test_soak_soak_LDFLAGS = -no-install
test_soak_soak_LDADD = libweft.la
