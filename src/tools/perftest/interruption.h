// Puts off the end that SIGINT or SIGTERM brings, until what has been measured is saved.
#pragma once

namespace perftest {

// If that takes ten seconds, SIGALRM ends the process.
void defer_interruptions();

// Throws a Failure, once, if such a signal has come.
void check_for_interruption();

// Ends the process by that signal, if one has come.
void obey_interruption();

}  // namespace perftest
