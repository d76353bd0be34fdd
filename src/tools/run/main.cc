// weft_run: runs an MPI launcher in an environment in which it finds Weft.
#include <unistd.h>
#include <weft/weft.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "environment.h"
#include "text/text.h"

namespace {

using weft::text::quoted;

// The exit statuses of env(1), which leave the lower ones to the command.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

constexpr const char* kUsage = R"(usage: weft_run [--mpi NAME] [--] COMMAND [ARGUMENT...]
       weft_run [--mpi NAME] --print [COMMAND [ARGUMENT...]]

Runs COMMAND, unchanged, with the variables set that make its MPI use Weft. For example:
  weft_run mpiexec -n 4 ./app
Variables that you have set stay as they are. WEFT_REPORT=yes shows what Weft carried.

  -m, --mpi NAME  mpich      MPICH and its derivatives, through libfabric
                  ompi5      Open MPI 5, through libfabric
                  ompi4      Open MPI 4, through the BTL
                  ompi4-ofi  Open MPI 4, through libfabric
                  The default is the MPI of the launcher in COMMAND, or else of the mpiexec in PATH.
  -p, --print     print the variables that it would set, as shell commands, and run nothing
  -h, --help      print this help
  -v, --version   print the version
)";

int print_variables(const std::vector<weft::run::Variable>& variables) {
  for (const auto& [name, value] : variables) {
    std::printf("export %s=%s\n", name.c_str(), quoted(value).c_str());
  }
  return EXIT_SUCCESS;
}

// The command takes over this process, so signals and the exit status need no relay.
int execute(const std::vector<weft::run::Variable>& variables, char** command) {
  for (const auto& [name, value] : variables) {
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
  std::optional<weft::run::Mpi> mpi;
  bool prints = false;
  while (*arguments != nullptr && **arguments == '-') {
    const std::string_view option = *arguments++;
    if (option == "--") break;
    if (option == "-h" || option == "--help") {
      std::fputs(kUsage, stdout);
      return EXIT_SUCCESS;
    }
    if (option == "-v" || option == "--version") {
      std::printf("weft_run %d.%d.%d\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
      return EXIT_SUCCESS;
    }
    if (option == "-p" || option == "--print") {
      prints = true;
    } else if (option == "-m" || option == "--mpi") {
      mpi = weft::run::mpi_named(*arguments != nullptr ? *arguments++ : "");
    } else if (option.starts_with("--mpi=")) {
      mpi = weft::run::mpi_named(option.substr(option.find('=') + 1));
    } else {
      return refuse("unknown option " + quoted(option) + ": the launcher's options go after its name");
    }
  }
  if (!prints && *arguments == nullptr) return refuse("no command given");
  const auto variables = weft::run::variables(mpi ? *mpi : weft::run::mpi_of(arguments), arguments);
  return prints ? print_variables(variables) : execute(variables, arguments);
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
