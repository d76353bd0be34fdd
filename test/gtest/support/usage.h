// What a test's process is using, as the kernel and the library tell it.
#pragma once

#include <sys/types.h>

#include "support/basics.h"

namespace weft::test {

// Of all the process's threads. Unlike the wall clock, it does not depend on what else the machine runs.
std::chrono::nanoseconds processor_time();

// The names in a directory, sorted.
std::vector<std::string> names_in(const std::string& directory);
std::string text_of_file(const std::string& path);
std::size_t occurrences(std::string_view text, std::string_view word);

// The word after `label` in a thread's status file.
std::string status_of(const std::string& process, const std::string& thread, std::string_view label);
bool is_stopped(pid_t pid);

// For a child that will allocate: GCC's AddressSanitizer leaves it any lock that another thread holds at the fork.
pid_t fork_while_other_threads_sleep();

std::string description_of(weft_worker_t* worker);

// The local port of each TCP socket that listens, or else of each that is connected.
std::vector<int> listening_ports();
std::vector<int> connected_ports();

}  // namespace weft::test
