// weft_run: runs an MPI launcher in an environment in which it finds Weft.
#include <unistd.h>
#include <weft/weft.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <string>
#include <string_view>
#include <system_error>

#include "environment.h"

namespace {

// The exit statuses of env(1), which leave the lower ones to the command.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

constexpr const char* kUsage = R"(usage: weft_run [--] COMMAND [ARGUMENT...]
       weft_run --print

Runs COMMAND, unchanged, with the paths set that let Open MPI find Weft. For example:
  weft_run mpirun -n 4 --mca btl self,weft ./app

  -p, --print    print the variables that it would set, as shell commands
  -h, --help     print this help
  -v, --version  print the version
)";

std::string quoted(std::string_view text) {
  std::string result = "'";
  for (const char letter : text) result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return result + "'";
}

int print_variables() {
  for (const auto& [name, value] : weft::run::variables()) {
    std::printf("export %s=%s\n", name.c_str(), quoted(value).c_str());
  }
  return EXIT_SUCCESS;
}

// The command takes over this process, so signals and the exit status need no relay.
int execute(char** command) {
  for (const auto& [name, value] : weft::run::variables()) {
    if (setenv(name.c_str(), value.c_str(), 1) != 0) throw std::system_error(errno, std::generic_category(), name);
  }
  execvp(command[0], command);
  const int error = errno;
  std::fprintf(stderr, "weft_run: cannot run %s: %s\n", quoted(command[0]).c_str(), std::strerror(error));
  return error == ENOENT ? kNotFound : kCannotRun;
}

int refuse(const std::string& reason) {
  std::fprintf(stderr, "weft_run: %s\n%s", reason.c_str(), kUsage);
  return kOwnFailure;
}

int run(char** arguments) {
  const std::string_view first = arguments[0] != nullptr ? arguments[0] : "";
  if (first == "-h" || first == "--help") {
    std::fputs(kUsage, stdout);
    return EXIT_SUCCESS;
  }
  if (first == "-v" || first == "--version") {
    std::printf("weft_run %d.%d.%d\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
    return EXIT_SUCCESS;
  }
  if (first == "-p" || first == "--print") {
    return arguments[1] == nullptr ? print_variables() : refuse("--print runs no command");
  }
  if (first == "--") {
    ++arguments;
  } else if (first.starts_with('-')) {
    return refuse("unknown option " + quoted(first) + ": the launcher's options go after its name");
  }
  return arguments[0] != nullptr ? execute(arguments) : refuse("no command given");
}

}  // namespace

int main(int /*argc*/, char** argv) {
  try {
    return run(argv + 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft_run: %s\n", error.what());
    return kOwnFailure;
  }
}
