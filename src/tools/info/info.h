// The reports of weft_info, and the formatting that they share.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/weft.hpp>

#include "text/text.h"

namespace weft::info {

// Each transport and device: what it can do, or why it is not used.
void print_devices(const Context& context);

// Each setting as a line that a shell or weft.conf can read back; `with_help` puts its description above it, as
// comments.
void print_settings(const Context& context, bool with_help);

struct Fact {
  std::string name;
  std::string text;
  std::optional<std::uint64_t> number = std::nullopt;  // of a size, in bytes, or of a count
};

// What the machine and this process's limits mean for communication.
[[nodiscard]] std::vector<Fact> system_facts();
void print_system();

enum class Verdict { kOk, kNote, kWarning, kFailure };

// What the check has found. With `prints`, each finding is shown as it is made.
class Findings {
 public:
  struct Finding {
    Verdict verdict;
    std::string section;
    std::string subject;
    std::string text;
    std::string mend;
  };

  explicit Findings(bool prints) : prints_(prints) {}

  void begin_section(std::string_view name);
  void add(Verdict verdict, std::string_view subject, std::string_view text, std::string_view mend = "");
  void finish() const;

  [[nodiscard]] const std::vector<Finding>& all() const { return all_; }
  [[nodiscard]] long count(Verdict verdict) const;
  [[nodiscard]] bool has_failure() const { return count(Verdict::kFailure) != 0; }

 private:
  bool prints_;
  std::string section_;
  std::vector<Finding> all_;
};

// Tries each device, for at most `time_limit`, and finds what would hurt a job.
void run_check(std::chrono::seconds time_limit, Findings& findings);

// The reports that the options' letters name, as one object. The context is null if none of them needs it.
void print_json(std::string_view letters, const Findings& findings, const Context* context);

// Of the worker's interface on that device, if it has one.
[[nodiscard]] std::optional<weft_interface_attr_t> capabilities_of(const weft_device_attr_t& device,
                                                                   const Worker& worker);

// The names of the operations in a set of WEFT_OP_ bits.
[[nodiscard]] std::vector<std::string> operation_names(std::uint32_t bits);

[[nodiscard]] weft_cache_attr_t query_cache(const Context& context);

// The first line of a file, or nothing if it cannot be read.
[[nodiscard]] std::string first_line(const std::string& path);

// The value of the first line "key: value" in a file, or nothing.
[[nodiscard]] std::string value_in(const char* path, std::string_view key);

// Yama's setting, or nothing where it is not in force.
[[nodiscard]] std::string ptrace_scope();

[[nodiscard]] std::uint64_t physical_memory();

// An indented line of "name: value", with the values of all such lines in one column.
void print_field(std::string_view name, std::string_view value);

// Breaks `text` between words. The first line starts with `first_prefix`, and the others with `prefix`.
void print_wrapped(std::string_view first_prefix, std::string_view prefix, std::string_view text);

}  // namespace weft::info
