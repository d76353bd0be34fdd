// Reads a process's usage from /proc and from its descriptors.
#include "support/usage.h"

#include <dirent.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

namespace weft::test {
namespace {

int socket_option(int descriptor, int name) {
  int value = -1;
  socklen_t length = sizeof value;
  getsockopt(descriptor, SOL_SOCKET, name, &value, &length);
  return value;
}

std::vector<int> tcp_ports(bool listening) {
  std::vector<int> ports;
  for (const std::string& name : names_in("/proc/self/fd")) {
    const int descriptor = std::stoi(name);
    if (socket_option(descriptor, SO_PROTOCOL) != IPPROTO_TCP) continue;
    if (socket_option(descriptor, SO_ACCEPTCONN) != int{listening}) continue;
    sockaddr_in6 local = {};  // The port is in the same place for IPv4.
    socklen_t length = sizeof local;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &length) == 0)
      ports.push_back(ntohs(local.sin6_port));
  }
  std::sort(ports.begin(), ports.end());
  return ports;
}

}  // namespace

std::chrono::nanoseconds processor_time() {
  timespec time = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::vector<std::string> names_in(const std::string& directory) {
  DIR* entries = opendir(directory.c_str());
  if (entries == nullptr) fail("cannot list " + directory);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(entries)) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  closedir(entries);
  std::sort(names.begin(), names.end());
  return names;
}

std::string text_of_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) fail("cannot read " + path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

std::size_t occurrences(std::string_view text, std::string_view word) {
  std::size_t count = 0;
  for (std::size_t at = text.find(word); at != text.npos; at = text.find(word, at + word.size())) ++count;
  return count;
}

std::string status_of(const std::string& process, const std::string& thread, std::string_view label) {
  std::ifstream status("/proc/" + process + "/task/" + thread + "/status");
  std::string word;
  while (status >> word && word != label) continue;
  status >> word;
  return word;
}

bool is_stopped(pid_t pid) {
  const std::string process = std::to_string(pid);
  const std::vector<std::string> threads = names_in("/proc/" + process + "/task");
  return std::all_of(threads.begin(), threads.end(),
                     [&](const auto& one) { return status_of(process, one, "State:") == "T"; });
}

pid_t fork_while_other_threads_sleep() {
  const auto is_awake = [](const std::string& thread) { return status_of("self", thread, "State:") != "S"; };
  while (std::ranges::count_if(names_in("/proc/self/task"), is_awake) > 1) sched_yield();
  return fork();
}

std::string description_of(weft_worker_t* worker) {
  std::string text(kKiB, '\0');
  std::size_t length = text.size();
  while (weft_worker_describe(worker, text.data(), &length) == WEFT_ERR_TOO_LARGE) text.resize(length);
  return text.substr(0, length - 1);
}

std::vector<int> listening_ports() {
  std::vector<int> ports = tcp_ports(true);
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());  // A socket may have several descriptors.
  return ports;
}

std::vector<int> connected_ports() { return tcp_ports(false); }

}  // namespace weft::test
