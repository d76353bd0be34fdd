/* Counts how often each thread gives its core away. Include it first. */
#ifndef YIELDS_H
#define YIELDS_H

#define _GNU_SOURCE
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

/* NOLINTBEGIN(misc-definitions-in-headers): each program is one file */
static __thread long yields;

/* It takes the place of libc's, for the libraries too. */
int sched_yield(void) {
  ++yields;
  return (int)syscall(SYS_sched_yield);
}
/* NOLINTEND(misc-definitions-in-headers) */

#endif
