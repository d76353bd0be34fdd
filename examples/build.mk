# The examples. `make check` compiles them with the project's warnings; the tests also build them as a user would.
check_PROGRAMS += examples/echo examples/hash_table examples/hello examples/one_sided examples/tickets
examples_echo_SOURCES = examples/echo.cc
examples_echo_LDADD = libweft.la
examples_hash_table_SOURCES = examples/hash_table.c
examples_hash_table_LDADD = libweft.la
examples_hello_SOURCES = examples/hello.c
examples_hello_LDADD = libweft.la
examples_one_sided_SOURCES = examples/one_sided.c
examples_one_sided_LDADD = libweft.la
examples_tickets_SOURCES = examples/tickets.cc
examples_tickets_LDADD = libweft.la
