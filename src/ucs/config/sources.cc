// Finds the files of settings, and turns each source into assignments.
#include "ucs/config/sources.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "ucs/sys/text.h"

namespace weft::ucs {
namespace {

std::string_view unquote(std::string_view value) {
  value = trim(value);
  const bool quoted = value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
  return quoted ? trim(value.substr(1, value.size() - 2)) : value;
}

Assignment split_assignment(std::string_view line, std::string origin) {
  const size_t equals = std::min(line.find('='), line.size());
  return {std::string(trim(line.substr(0, equals))),
          std::string(unquote(line.substr(std::min(equals + 1, line.size())))), std::move(origin)};
}

Result<Assignment> read_line(const text::TypedFile::Line& line) {
  const auto words =
      std::span(line.words).subspan(line.words.size() > 1 && to_lower(line.words[0]) == "export" ? 1 : 0);
  const auto is_another = [](const std::string& word) {
    const std::string name = to_upper(word);
    return (name.starts_with("WEFT_") || name.starts_with("UCX_")) && word.find('=') != std::string::npos;
  };
  const std::string whole = join(words, " ");
  Assignment assignment = split_assignment(whole, line.place);
  const char* fault = nullptr;
  if (std::ranges::any_of(words.subspan(1), is_another)) fault = "expected one setting on a line";
  if (whole.find('=') == std::string::npos || assignment.name.empty() || assignment.name.find(' ') != std::string::npos)
    fault = "expected WEFT_NAME=value";
  if (fault != nullptr)
    return fail(Status::kInvalid, "%s: %s, not \"%s\"", line.place.c_str(), fault, printable(whole).c_str());
  assignment.name = to_upper(assignment.name);
  assignment.is_in_file = true;
  return assignment;
}

// Every context reads it, so a pipe would not do, and opening one could wait for ever.
Result<Source> read_file(const std::string& path, bool may_be_absent) {
  struct stat about {};
  if (stat(path.c_str(), &about) != 0) {
    // After su, the home directory may still be another user's. A batch job may have no ticket for one on NFS.
    const bool is_barred = errno == EACCES || errno == EPERM || errno == EKEYEXPIRED;
    if (may_be_absent && (errno == ENOENT || errno == ENOTDIR || is_barred)) return Source{};
  } else if (!S_ISREG(about.st_mode) && path != "/dev/null") {
    return fail(Status::kInvalid, "%s: settings can be read only from a regular file", path.c_str());
  }
  return Source::of_file(text::TypedFile::read(path));
}

std::string user_file(const Source& environment) {
  const Assignment* config = environment.find("XDG_CONFIG_HOME");
  if (config != nullptr && config->value.starts_with('/')) return config->value + "/weft/weft.conf";
  const Assignment* home = environment.find("HOME");
  return home != nullptr ? home->value + "/.config/weft/weft.conf" : "";
}

}  // namespace

Result<Source> Source::of_program(const char* const* list) {
  Source source{.assignments = {}, .allows_unknown_names = false};
  for (; list != nullptr && *list != nullptr; ++list) {
    if (std::string_view(*list).find('=') == std::string_view::npos) {
      return fail(Status::kInvalid, "the setting \"%s\" must have the form WEFT_NAME=value", printable(*list).c_str());
    }
    source.assignments.push_back(split_assignment(*list, "the program"));
  }
  return source;
}

Source Source::of_environment(const char* const* list) {
  Source source;
  for (; list != nullptr && *list != nullptr; ++list)
    source.assignments.push_back(split_assignment(*list, "the environment"));
  return source;
}

Result<Source> Source::of_file(const text::TypedFile& file) {
  if (!file.error.empty()) return fail(Status::kInvalid, "%s", file.error.c_str());
  Source source;
  for (const text::TypedFile::Line& line : file.lines) {
    Assignment assignment = WEFT_TRY(read_line(line));
    if (assignment.name != kConfigFile.name) source.assignments.push_back(std::move(assignment));
  }
  return source;
}

const Assignment* Source::find(const char* name) const {
  const auto last = std::find_if(assignments.rbegin(), assignments.rend(),
                                 [&](const Assignment& each) { return name != nullptr && each.name == name; });
  return last == assignments.rend() || last->value.empty() ? nullptr : &*last;
}

Result<std::vector<Source>> gather_sources(const char* const* program, const char* const* environment,
                                           const std::string& system_file) {
  std::vector<Source> sources;
  sources.push_back(WEFT_TRY(Source::of_program(program)));
  sources.push_back(Source::of_environment(environment));
  const Assignment* choice = sources[0].find(kConfigFile.name);
  if (choice == nullptr) choice = sources[1].find(kConfigFile.name);
  const std::string named_file = choice != nullptr ? choice->value : "";
  if (to_lower(named_file) == "none") return sources;

  const std::string own_file = user_file(sources[1]);
  if (!named_file.empty()) {
    Result<Source> named = read_file(named_file, false);
    if (!named.ok()) return fail(named.status(), "%s: %s", kConfigFile.name, last_error());
    sources.push_back(std::move(*named));
  }
  for (const std::string& path : {own_file, system_file}) {
    if (path != named_file) sources.push_back(WEFT_TRY(read_file(path, true)));
  }
  return sources;
}

}  // namespace weft::ucs
